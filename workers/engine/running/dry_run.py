"""Replays a task under new code to see whether it would diverge. No call is made or recorded."""

import contextlib
from collections.abc import Collection
from typing import Any, NoReturn
from uuid import UUID

from counterfoil import Suspended, codec
from counterfoil import protocol as p
from counterfoil.hosting import Agent
from ledger.format.events import Damaged
from workers.engine.operations import markers
from workers.engine.replay import wait_times
from workers.engine.replay.history import History
from workers.engine.replay.matching import Diverged
from workers.engine.running import blocks


def check(task: UUID, agent: Agent[..., Any]) -> str | None:
    """Why the task would be blocked under this code, if it would."""
    history = History(task)
    try:
        history.load()
        backend = _DryRun(history)
        instead = "stopped before making this call."
        with contextlib.suppress(Suspended):
            ending = agent.run(backend, history.saved())
            if isinstance(ending, p.IncompatibleState):
                return f"The code cannot take the task's saved state. {ending.error.message}"
            if isinstance(ending, p.Raised):
                instead = f"raised {ending.type} before making this call: {ending.message}"
        if backend.fault:
            raise backend.fault
        history.replay.check_all_visited(instead)
    except Diverged as error:
        return blocks.forecast(task, error, agent.fingerprint)
    except Damaged as damage:
        return str(damage)
    return None


class _DryRun:
    """A `Backend` that gives the recorded answers, and makes every other call wait."""

    def __init__(self, history: History) -> None:
        self.task = str(history.task)
        self.fault: Diverged | Damaged | None = None
        self._history = history
        self._over = False

    def _stop(self, fault: Diverged | Damaged | None = None) -> NoReturn:
        self._over, self.fault = True, self.fault or fault
        raise Suspended

    def recall(self, request: p.Request) -> p.Answer | None:
        if self._over:
            self._stop()
        replay = self._history.replay
        try:
            replay.visit(request)
            answer = self._history.answer(request.address)
        except (Diverged, Damaged) as fault:
            self._stop(fault)
        if answer is None and markers.is_marker(request) and request.name != "timer":
            value = not replay.is_behind() if request.name == "patched" else None
            return p.Return(codec.encode(value))
        return answer

    def ask(self, request: p.Request) -> p.Parked:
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
