"""Makes one call from a branch, and turns its answer into a value or an error."""

import sys
from collections.abc import Callable, Coroutine, Generator
from typing import Any, NamedTuple

from counterfoil import _errors, codec
from counterfoil._runtime import loop
from counterfoil._runtime.context import FROM_A_THREAD, Branch, Execution, current_branch
from counterfoil._runtime.pending import Perform
from counterfoil.protocol import (
    Answer,
    Assignment,
    Operation,
    Raise,
    Report,
    Request,
    Returned,
    Run,
    StepCall,
    has_effect,
)

Then = Callable[[Answer], Any]


class Deferred(NamedTuple):
    """What `then` returns for an async call whose value takes more awaiting."""

    coroutine: Coroutine[Any, Any, Any]


class Awaited(Coroutine[Any, Any, Any]):
    """A coroutine that tells its agent if it is dropped unawaited, which Python only warns of."""

    def __init__(
        self, execution: Execution, what: str, coroutine: Coroutine[Any, Any, Any]
    ) -> None:
        self._execution, self._coroutine = execution, coroutine
        self._unused: str | None = what

    def _use(self) -> Coroutine[Any, Any, Any]:
        self._unused = None
        return self._coroutine

    def __await__(self) -> Generator[Any, None, Any]:
        return self._use().__await__()

    def send(self, value: Any) -> Any:
        return self._use().send(value)

    def throw(self, *error: Any) -> Any:
        return self._use().throw(*error)

    def close(self) -> None:
        self._use().close()

    def __del__(self) -> None:
        if self._unused:
            self._execution.forgotten = self._unused
            self._coroutine.close()


def make(
    branch: Branch, what: str, request: Request, perform: Perform, then: Then, *, later: bool
) -> Any:
    """Make a call, and return `then` of its answer. With `later`, return an awaitable of that."""
    scheduler = branch.execution.scheduler
    if branch.unmanaged:
        return _from_unmanaged_thread(branch, what, request, perform, later=later)
    for watch in branch.execution.before_call:
        watch(request)
    provenance = branch.execution.provenance
    if branch.is_asked_for and provenance.has_replayed_a_model:
        provenance.vouch_for(request, codec.plain(request.arguments))
    request = provenance.marked(request)
    if has_effect(request):
        _errors.mark_handled(sys.exception() or branch.handling)
    if not later:
        return then(scheduler.call(request, perform, any_thread=branch.any_thread))

    async def call() -> Any:
        value = then(await scheduler.call_async(request, perform, any_thread=branch.any_thread))
        return await value.coroutine if isinstance(value, Deferred) else value

    return Awaited(branch.execution, what, call())


def _from_unmanaged_thread(
    branch: Branch, what: str, request: Request, perform: Perform, *, later: bool
) -> Any:
    """Refuse the call, unless it is a step in the history of a task begun by the first release.

    That release ran such steps unrecorded, and the task can only get past them the same way.
    """
    if not (isinstance(request, StepCall) and branch.execution.scheduler.is_behind()):
        raise branch.execution.refuse(f"{what}: this call {FROM_A_THREAD}")

    def run() -> Any:
        outcome = perform(Run(request.arguments, "", 1))
        if isinstance(outcome, Returned):
            return codec.decode(outcome.value)
        raise _errors.StepFailed(f"{what} failed.", type=getattr(outcome, "type", ""))

    async def run_later() -> Any:
        return run()

    return run_later() if later else run()


def operate(
    name: str,
    arguments: dict[str, Any],
    options: dict[str, Any] | None = None,
    *,
    side: str | None = None,
    waits: bool = False,
    then: Callable[[Any], Any] = lambda value: value,
) -> Any:
    """Have the backend do something. Replay compares `arguments`, and never `options`.

    With `side`, it gets a side address of that kind.
    One that `waits` must be awaited in async code, so that other branches can go on meanwhile.
    """
    branch = current_branch(what := f"cf.{name}")
    stored = encode(what, arguments), encode(what, options or {})
    address = branch.side_address(side) if side else branch.next_address()
    request = Operation(address, name, *stored)
    later = waits and loop.running() is not None
    return make(
        branch, what, request, no_work, lambda a: then(value_of(branch, address, a)), later=later
    )


def no_work(work: Assignment) -> Report:
    raise TypeError("An operation runs none of the agent's code.")


def encode(what: str, arguments: object) -> bytes:
    try:
        return codec.encode(arguments)
    except _errors.UnstorableValue as error:
        raise _errors.UnstorableValue(f"{what} did not run. {error}") from None


def value_of(
    branch: Branch, address: str, answer: Answer, typed: Callable[[Any], Any] | None = None
) -> Any:
    """Return the answer's value or raise its error. `typed` validates what a person wrote."""
    if isinstance(answer, Raise):
        error = _errors.recorded(answer.code, answer.message, answer.type)
        error.address = address
        raise error
    return read(branch, address, answer.value, typed if answer.typed_by_person else None)


def read(
    branch: Branch, address: str, stored: bytes, typed: Callable[[Any], Any] | None = None
) -> Any:
    try:
        value = codec.decode(stored)
        return typed(value) if typed else value
    except (_errors.UnreadableValue, _errors.InvalidInput) as error:
        branch.execution.scheduler.cannot_read(address, str(error))
