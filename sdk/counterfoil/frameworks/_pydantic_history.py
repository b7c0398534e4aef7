"""Keeps a replayed run of Pydantic AI's from adding itself to its own message history again.

The application loads and saves the history itself. If it does that in plain code, and the task is
replayed after the save, the run is given a history that already has it. Each message says which
run made it, and a run's id is the same on replay, so the run can start from where it did before.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from pydantic_ai import messages as pa
from pydantic_ai.result import StreamedRunResult
from pydantic_ai.run import AgentRunResult

from counterfoil._variables import setting
from counterfoil.frameworks import _runs
from counterfoil.frameworks._patches import wraps_method

_is_reading: ContextVar[bool] = ContextVar("counterfoil_is_reading", default=False)


class _SavedRuns(dict[str, list[pa.ModelMessage]]):
    """For each run that its history already had, the messages of the turns after it."""


def before_run(history: Sequence[pa.ModelMessage], run_id: str) -> list[pa.ModelMessage]:
    """The history as it was when this run first began."""
    branch, messages = _runs.agent_code(), _without_repeats(history)
    own = [index for index, message in enumerate(messages) if message.run_id == run_id]
    if not (branch and own):
        return messages
    saved = branch.execution.framework_state.setdefault(_SavedRuns, _SavedRuns())
    saved[run_id] = messages[own[-1] + 1 :]
    return messages[: own[0]]


def _without_repeats(history: Sequence[pa.ModelMessage]) -> list[pa.ModelMessage]:
    """Code that appends `new_messages()` to its store does so again on replay."""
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


def _later_turns(result: Any) -> list[pa.ModelMessage] | None:
    branch = _runs.agent_code()
    saved = branch and not _is_reading.get() and branch.execution.framework_state.get(_SavedRuns)
    return saved.get(result.run_id) if saved else None


for _kind in (AgentRunResult, StreamedRunResult):

    @wraps_method(_kind, "all_messages")
    def _all_messages(messages: Any, result: Any, **options: Any) -> Any:
        """Saving these must not drop a turn that came after this one."""
        own, later = messages(result, **options), _later_turns(result)
        return [*own, *later] if later else own

    @wraps_method(_kind, "new_messages")
    def _new_messages(messages: Any, result: Any, **options: Any) -> Any:
        with setting(_is_reading, True):
            return messages(result, **options)

    @wraps_method(_kind, "new_messages_json")
    def _new_messages_json(messages: Any, result: Any, **options: Any) -> Any:
        """These are for appending to a store, which already has them."""
        return messages(result, **options) if _later_turns(result) is None else b"[]"


_read_response = vars(AgentRunResult)["response"].fget


def _response(result: Any) -> Any:
    with setting(_is_reading, True):
        return _read_response(result)


AgentRunResult.response = property(_response)  # type: ignore[assignment,method-assign]
