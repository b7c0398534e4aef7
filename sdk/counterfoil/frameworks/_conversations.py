"""Makes a turn in a stored conversation replay, and leave what an unbroken run would leave.

A framework reads a conversation from the application's store, and adds to it as it goes. On replay
it would read its own half-finished turn, and add it a second time. So a guard does three things:

1. It waits until earlier tasks have ended their turns in the conversation.
2. It records what the turn began from, and gives every replay the same.
3. It holds the turn's writes back until the run ends, and records that it has made them.

The records have side addresses. So a deploy may add or remove a store, and a conversation whose id
differs on each replay is just a new one each time.
"""

import asyncio
import inspect
import json
from collections import Counter
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from counterfoil._results import redaction
from counterfoil._runtime.context import Branch, hashed_name, inside, place
from counterfoil.frameworks import _runs

Json = dict[str, Any]
T = TypeVar("T")

_PATCH = "counterfoil.conversations"


class _Counts(Counter[str]):
    """How many turns one execution has begun in each conversation."""


class ConversationTurn:
    """One use of a conversation, such as an agent's run."""

    def __init__(
        self, branch: Branch, store: str, id: object, *, writes: bool, in_memory: bool = False
    ) -> None:
        """A store that is `in_memory` ends with its process, so no other task is waited for."""
        self._branch, self.in_memory = branch, in_memory
        self._conversation = hashed_name(json.dumps([store, str(id)]))
        # Stores in memory often share one id, and only their runs tell them apart.
        name = f"{self._conversation} {writes} {_runs.run_name(branch) if in_memory else ''}"
        counts = branch.execution.framework_state.setdefault(_Counts, _Counts())
        counts[name] += 1
        self._name = f"{name} {counts[name]}"
        self.task = branch.execution.scheduler.backend.task
        self.may_write = True
        """False in `counterfoil replay`, and in a task that has already ended."""

    def recall(self, *label: object) -> Json | None:
        found = self._operate("get", label)
        self.may_write = found is not None and self.may_write
        return dict(found["value"]) if found else None

    def record(self, value: Json, *label: object) -> None:
        secrets = [list(pair) for pair in sorted(redaction.declared)]
        self._operate("set", label, {"value": value}, {"tool_secrets": secrets})

    async def join(self, *, is_async: bool) -> None:
        if self.in_memory or not self.may_write:
            return
        options = {"conversation": self._conversation}
        joined = self._operate("join", ["join"], None, options, later=is_async)
        if is_async:
            await joined

    def leave(self) -> None:
        if self.may_write and not self.in_memory:
            self._operate("leave", ["leave"], None, {"conversation": self._conversation})

    def is_from_old_release(self) -> bool:
        """Whether this is a replay of a turn that Counterfoil 0.1 wrote straight to the store."""
        is_patched = _runs.is_patched(self._branch, _PATCH)
        return not (is_patched or self.in_memory) and self._branch.execution.scheduler.is_behind()

    def is_unfinished(self, error: BaseException | None) -> bool:
        """Whether the run was stopped from outside. Nothing of it is saved then.

        A run that fails by itself is saved as far as it got, as it is without a guard.
        """
        if error is None:
            return False
        return self._branch.execution.scheduler.stopped or isinstance(
            error, asyncio.CancelledError | KeyboardInterrupt | SystemExit
        )

    async def use_store(self, method: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """Call the store on a branch of its own.

        A replay skips some calls, whose threads and tasks must not renumber the agent's.
        """
        apart = _runs.side_branch(self._branch, f"{self._name} store")
        with inside(apart if _runs.agent_code() else place.get()):
            result = method(*args, **options)
            return await result if inspect.isawaitable(result) else result

    def _operate(
        self,
        name: str,
        label: object,
        arguments: Json | None = None,
        options: Json | None = None,
        *,
        later: bool = False,
    ) -> Any:
        named = json.dumps([self._name, label], default=str, sort_keys=True)
        branch = _runs.side_branch(self._branch, named)
        return _runs.operate(branch, f"conversation.{name}", arguments, options, later=later)


def run_now(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never waits, so that sync and async callers can share their code."""
    try:
        coroutine.send(None)
    except StopIteration as ended:
        result: T = ended.value
        return result
    raise RuntimeError("A store's synchronous method returned something that must be awaited.")
