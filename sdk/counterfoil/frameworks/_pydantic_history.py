"""Keeps a replayed run of Pydantic AI's from adding itself to its own message history again.

The application loads and saves the history itself. If the task is replayed after the save, the run
is given a history that already has it. Each message says which run made it, and a run's id is the
same on replay, so the run can start from where it did before. Three things then keep the store as
an unbroken run would leave it:

- Plain code saves again. So `new_messages()` is empty, and `all_messages()` keeps any later turns.
- A tool or a step must be given the same arguments. `new_messages()` and its JSON are still stored
  whole (see `_pydantic_saving`). If the code gave a call a copy of its own, nothing is changed.
- A step that loaded the history would give a replay the old one, and hide that the run was saved.
  So if no recorded call got the messages, that step runs again.
"""

import functools
from base64 import b64encode
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import messages as pa
from pydantic_ai.result import StreamedRunResult
from pydantic_ai.run import AgentRun, AgentRunResult

from counterfoil import codec
from counterfoil._definitions import step
from counterfoil._runtime.context import Branch, Execution
from counterfoil._variables import setting
from counterfoil.frameworks import _runs
from counterfoil.frameworks._conversations import ConversationTurn
from counterfoil.frameworks._patches import wraps_method
from counterfoil.frameworks._pydantic_saving import Handout, NewMessages, hand_out
from counterfoil.protocol import Request

_NOTHING = [codec.encode(each) for each in (None, "", b"", b"[]")]

_is_reading: ContextVar[bool] = ContextVar("counterfoil_is_reading", default=False)
"""True while Pydantic AI works one answer out from another, and needs the run's true messages."""


@dataclass
class _Run:
    turn: ConversationTurn
    loads: list[ConversationTurn]
    """One for each step that may have loaded its history."""
    handout: Handout = field(default_factory=Handout)
    later: list[pa.ModelMessage] = field(default_factory=list)
    """The turns after this one, if the history already had it."""
    facts: set[str] = field(default_factory=set)

    def note(self, fact: str, turns: Sequence[ConversationTurn], value: object = True) -> None:
        """Record something that a replay must know before the code gets to this point again."""
        if fact not in self.facts:
            self.facts.add(fact)
            for turn in turns:
                turn.record({fact: value}, fact)


class _Runs(dict[str, _Run]):
    """The runs of one execution, by id."""

    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self.with_messages: list[ConversationTurn] = []
        self.with_nothing: list[ConversationTurn] = []
        """Steps since the last run: those that returned messages, and the last empty one."""

    def note_call(self, request: Request) -> None:
        is_marker = "+" in request.address
        if is_marker or not self or not _holds(request.arguments, "part_kind"):
            return
        for id, run in list(self.items()):
            if not _holds(request.arguments, id):
                continue
            forms, run.handout.stored, rest = run.handout.stored, [], request.arguments
            for stored in map(codec.encode, forms):
                rest = rest.replace(stored, b"null", 1)
            run.note("given", [run.turn, *run.loads])
            if _holds(rest, id):
                run.note("copied", [run.turn])
            if run.handout.stored_list:
                run.note("given as a list", [run.turn])
            if self._execution.provenance.has_replayed_a_model:
                for value in codec.decode(request.arguments).values():
                    if _holds(stored := codec.encode(value), id):
                        self._execution.provenance.vouch_for(request, codec.plain(stored))


def _runs_of(branch: Branch) -> _Runs:
    execution = branch.execution
    runs: _Runs = execution.framework_state.setdefault(_Runs, fresh := _Runs(execution))
    if runs is fresh:
        execution.before_call.append(runs.note_call)
    return runs


def _after_step(branch: Branch, address: str, result: bytes) -> step.Merge | None:
    has_messages = _holds(result, "part_kind")
    if not (has_messages or result in _NOTHING or b"[]" in result):
        return None
    runs, load = _runs_of(branch), ConversationTurn(branch, "pydantic-ai", address, writes=False)
    if has_messages:
        runs.with_messages.append(load)
    else:
        runs.with_nothing = [load]
    read = branch.execution.scheduler.is_behind() and load.recall("read")
    if not read or load.recall("given"):
        return None
    return functools.partial(_with_the_run, read["read"], codec.decode(result))


step.result_watchers.append(_after_step)


def _with_the_run(run_id: str, recorded: Any, loaded: Any) -> Any:
    """The step's recorded result, except for any part of it that now has this run."""
    if type(recorded) is type(loaded) is tuple and len(recorded) == len(loaded):
        return tuple(_with_the_run(run_id, *pair) for pair in zip(recorded, loaded, strict=True))
    if type(recorded) is type(loaded) is dict and recorded.keys() == loaded.keys():
        return {key: _with_the_run(run_id, recorded[key], loaded[key]) for key in recorded}
    return loaded if _holds(codec.encode(loaded), run_id) else recorded


def before_run(
    branch: Branch, history: Sequence[pa.ModelMessage] | None, run_id: str
) -> Sequence[pa.ModelMessage] | None:
    """Return the history as it was when this run first began."""
    runs = _runs_of(branch)
    turn = ConversationTurn(branch, "pydantic-ai", run_id, writes=False)
    run = runs[run_id] = _Run(turn, runs.with_messages or ([] if history else runs.with_nothing))
    runs.with_messages, runs.with_nothing = [], []
    if isinstance(history, NewMessages):
        history = history.everything()
    if not history:
        return history
    messages = _without_repeats(history)
    own = [index for index, message in enumerate(messages) if message.run_id == run_id]
    if not own:
        return messages
    if not turn.recall("copied"):
        run.later, run.handout.hides_dump = messages[own[-1] + 1 :], True
        # If only its JSON was saved by a recorded call, the code may read the list for other ends.
        run.handout.hides_list = bool(not turn.recall("given") or turn.recall("given as a list"))
    return messages[: own[0]]


def _without_repeats(history: Sequence[pa.ModelMessage]) -> list[pa.ModelMessage]:
    """Code that gives a tool its own copy of the messages, and also appends them, repeats them."""
    firsts: dict[str, pa.ModelMessage] = {}
    kept, repeating = [], None
    for message in history:
        if run := message.run_id:
            first = firsts.setdefault(run, message)
            if first is not message and first == message:
                repeating = run
        if not (run and run == repeating):
            kept.append(message)
    return kept


def _holds(arguments: bytes, text: str) -> bool:
    """Bytes are stored in base64, where a text has one of three forms, depending on its offset."""
    plain = text.encode()
    tails = (plain[offset:] for offset in range(3))
    forms = [plain, *(b64encode(tail[: len(tail) // 3 * 3]) for tail in tails if tail[2:])]
    return any(form in arguments for form in forms)


def _run_being_read(result: Any) -> _Run | None:
    """The run of this result, if it is the agent's own code that asks for its messages."""
    branch = _runs.agent_code()
    runs = branch and not _is_reading.get() and branch.execution.framework_state.get(_Runs)
    run: _Run | None = runs.get(result.run_id) if runs else None
    if run:
        run.note("read", run.loads, result.run_id)
    return run


for _kind in (AgentRun, AgentRunResult, StreamedRunResult):

    @wraps_method(_kind, "all_messages")
    def _all_messages(messages: Any, result: Any, **options: Any) -> Any:
        """Saving these must not drop a turn that came after this one."""
        own, run = messages(result, **options), _run_being_read(result)
        return [*own, *run.later] if run and run.later else own

    @wraps_method(_kind, "new_messages")
    def _new_messages(messages: Any, result: Any, **options: Any) -> Any:
        with setting(_is_reading, True):
            own = messages(result, **options)
        run = _run_being_read(result)
        return hand_out(run.handout, own) if run else own


_read_response = vars(AgentRunResult)["response"].fget


def _response(result: Any) -> Any:
    with setting(_is_reading, True):
        return _read_response(result)


AgentRunResult.response = property(_response)  # type: ignore[assignment,method-assign]
