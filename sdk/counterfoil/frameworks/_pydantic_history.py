"""Keeps a replayed run of Pydantic AI's from adding itself to its own message history again.

The application loads and saves the history itself. If the task is replayed after the save, the run
is given a history that already has it. Each message says which run made it, and a run's id is the
same on replay, so the run can start from where it did before. What its result then gives depends
on how the application saves:

- Plain code saves again. So `new_messages()` is empty, and `all_messages()` keeps any later turns.
- A tool or a step does not run again, but must be given the same arguments. So the guard records
  that the messages went into such a call, and then they stay exactly as they were.
"""

from base64 import b64encode
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pydantic_ai import messages as pa
from pydantic_ai.result import StreamedRunResult
from pydantic_ai.run import AgentRun, AgentRunResult

from counterfoil._runtime.context import Branch
from counterfoil._variables import setting
from counterfoil.frameworks import _runs
from counterfoil.frameworks._conversations import ConversationTurn
from counterfoil.frameworks._patches import wraps_method
from counterfoil.protocol import Request

_is_reading: ContextVar[bool] = ContextVar("counterfoil_is_reading", default=False)
"""True while Pydantic AI works one answer out from another, and needs the run's true messages."""


@dataclass
class _Run:
    turn: ConversationTurn
    later: list[pa.ModelMessage] | None = None
    """The turns after this one, if the history already had it and plain code saves it."""


class _Runs(dict[str, _Run]):
    """The runs of one execution, by id, until their messages go into a recorded call."""

    def note_call(self, request: Request) -> None:
        is_marker = "+" in request.address
        if is_marker or not self or not _holds(request.arguments, "part_kind"):
            return
        for id in list(self):
            if _holds(request.arguments, id) and (run := self.pop(id, None)):
                run.turn.record({"given": True}, "given")


class _AlreadySaved(list[pa.ModelMessage]):
    """No messages to append. Code may still look at one by index, or start another run on them."""

    def __init__(self, messages: list[pa.ModelMessage]) -> None:
        self.messages = messages

    def __getitem__(self, index: Any) -> Any:
        return self.messages[index] if isinstance(index, int) else super().__getitem__(index)


def before_run(
    branch: Branch, history: Sequence[pa.ModelMessage] | None, run_id: str
) -> Sequence[pa.ModelMessage] | None:
    """Return the history as it was when this run first began."""
    execution, fresh = branch.execution, _Runs()
    if (runs := execution.framework_state.setdefault(_Runs, fresh)) is fresh:
        execution.before_call.append(runs.note_call)
    run = runs[run_id] = _Run(ConversationTurn(branch, "pydantic-ai", run_id, writes=False))
    if isinstance(history, _AlreadySaved):
        history = [*history.messages, *history]
    if not history:
        return history
    messages = _without_repeats(history)
    own = [index for index, message in enumerate(messages) if message.run_id == run_id]
    if not own:
        return messages
    if not run.turn.recall("given"):
        run.later = messages[own[-1] + 1 :]
    return messages[: own[0]]


def _without_repeats(history: Sequence[pa.ModelMessage]) -> list[pa.ModelMessage]:
    """Code that gives `new_messages()` to a tool, and also appends them itself, appends again."""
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


def _later_turns(result: Any) -> list[pa.ModelMessage] | None:
    branch = _runs.agent_code()
    runs = branch and not _is_reading.get() and branch.execution.framework_state.get(_Runs)
    return run.later if runs and (run := runs.get(result.run_id)) else None


for _kind in (AgentRun, AgentRunResult, StreamedRunResult):

    @wraps_method(_kind, "all_messages")
    def _all_messages(messages: Any, result: Any, **options: Any) -> Any:
        """Saving these must not drop a turn that came after this one."""
        own, later = messages(result, **options), _later_turns(result)
        return [*own, *later] if later else own

    @wraps_method(_kind, "new_messages")
    def _new_messages(messages: Any, result: Any, **options: Any) -> Any:
        with setting(_is_reading, True):
            own = messages(result, **options)
        return own if _later_turns(result) is None else _AlreadySaved(own)


_read_response = vars(AgentRunResult)["response"].fget


def _response(result: Any) -> Any:
    with setting(_is_reading, True):
        return _read_response(result)


AgentRunResult.response = property(_response)  # type: ignore[assignment,method-assign]
