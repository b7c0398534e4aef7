"""Replays a task under new code to see whether it would diverge. No call is made or recorded."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NoReturn
from uuid import UUID

from counterfoil import Suspended, codec
from counterfoil import protocol as p
from counterfoil.hosting import Agent
from ledger.format.events import Damaged
from workers.engine import drift
from workers.engine.operations import markers
from workers.engine.replay import wait_times
from workers.engine.replay.differences import Change
from workers.engine.replay.history import History
from workers.engine.replay.matching import Diverged
from workers.engine.replay.recorded_calls import CallSignature
from workers.engine.running import blocks


@dataclass
class Forecast:
    blocked: str | None = None
    """Why the task would be blocked under this code, if it would."""
    unchecked: str | None = None
    """Why that could not be found out."""
    drifts: dict[str, list[Change]] = field(default_factory=dict)
    """Each change of a prompt, by the address of the first model call that has it."""
    is_from_outside: bool = False
    """Whether one of those changes is not written in the code."""


def check(task: UUID, agent: Agent[..., Any]) -> Forecast:
    history, forecast = History(task), Forecast()
    try:
        history.load()
        backend = _DryRun(history, forecast, agent.fingerprint)
        instead = None
        with contextlib.suppress(Suspended):
            ending = agent.run(backend, history.saved())
            if isinstance(ending, p.IncompatibleState):
                why = f"The code cannot take the task's saved state. {ending.error.message}"
                return Forecast(why)
            if isinstance(ending, p.Raised):
                instead = f"raised {ending.type} before making this call: {ending.message}"
        if backend.fault:
            raise backend.fault
        if forecast.unchecked:
            return forecast
        if instead is None and backend.unrecorded:
            instead = f"called {backend.unrecorded}, which is not on record, and never made it."
        history.replay.check_all_visited(instead or "stopped before making this call.")
    except Diverged as error:
        forecast.blocked = blocks.forecast(task, error, agent.fingerprint)
    except Damaged as damage:
        forecast.blocked = str(damage)
    return forecast


class _DryRun:
    """A `Backend` that gives the recorded answers, and makes every other call wait."""

    def __init__(self, history: History, forecast: Forecast, code: str | None) -> None:
        self.task, self._code = str(history.task), code
        self.fault: Diverged | Damaged | None = None
        self.unrecorded: CallSignature | None = None
        """The first call that the code made and the task has not."""
        self._history, self._forecast, self._drifts = history, forecast, forecast.drifts
        self._over = False

    def _stop(self, fault: Diverged | Damaged | None = None) -> NoReturn:
        self._over, self.fault = True, self.fault or fault
        raise Suspended

    def recall(self, request: p.Request) -> p.Answer | None:
        if self._over:
            self._stop()
        if isinstance(request, p.Operation) and request.name == "wait_for_server":
            down = codec.plain(request.arguments)
            self._forecast.unchecked = f"MCP server {down['server']} is down ({down['error']})"
            self._stop()
        replay = self._history.replay
        try:
            if drifted := replay.visit(request):
                found = drift.changes(self._history, drifted, request)
                if drift.edits(found) not in map(drift.edits, self._drifts.values()):
                    self._drifts[request.address] = found
                    if drift.is_from_outside(self._history, drifted, request, self._code):
                        self._forecast.is_from_outside = True
            listed = drift.model_calls(self._history, request)
            answer = listed or self._history.answer(request.address)
        except (Diverged, Damaged) as fault:
            self._stop(fault)
        if answer is None and markers.is_marker(request) and request.name != "timer":
            value = not replay.is_behind() if request.name == "patched" else None
            return p.Return(codec.encode(value))
        return answer

    def ask(self, request: p.Request) -> p.Parked:
        if request.address not in self._history.replay.records and not markers.is_marker(request):
            self.unrecorded = self.unrecorded or CallSignature.of(request)
        return p.Parked(on_replay=self._history.replay.is_behind())

    def report(self, request: p.Request, work: p.Assignment, outcome: p.Report) -> None:
        raise TypeError("A dry run gives out no work.")

    def wait(self, addresses: Collection[str]) -> float:
        self._stop()

    def refresh(self) -> None:
        pass

    def is_behind(self) -> bool:
        return self._history.replay.is_behind()

    def newly_answered(self) -> Collection[str]:
        return ()

    def ready_times(self, requests: Collection[p.Request]) -> dict[str, float]:
        return wait_times.times(self._history, requests)

    def abandon(self, request: p.Request) -> bool:
        self.recall(request)
        intent = self._history.current().intents.get(self._history.call_id(request.address))
        return bool(intent and intent.attempts)

    def fail(self, error: p.Raised) -> NoReturn:
        self._stop()

    def cannot_read(self, address: str, why: str) -> NoReturn:
        record = self._history.replay.records.get(address)
        self._stop(Diverged(address, record, f"cannot use its result. {why}"))
