"""One run of an agent's function: the ways that it can end, and the checks on it.

A task's own agent is run afresh at each continuation. One that is called as a function goes through
its continuations here, as part of its caller's history.
"""

import contextlib
import inspect
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal

from counterfoil._definitions import validated
from counterfoil._definitions.base import run_check
from counterfoil._definitions.state import Named, StateReader
from counterfoil._definitions.step import reply_checks
from counterfoil._errors import Error
from counterfoil._runtime.context import Branch, Execution, inside, place
from counterfoil._signatures.arguments import NamedCall
from counterfoil.protocol import Raised

Check = Callable[[Any], Any]


class Continue:
    """Return this to save the state, and be called again with it. Replay then starts here."""

    def __init__(self, /, **input: Any) -> None:
        self.input = input


@dataclass(frozen=True)
class Partial:
    """Return this to complete the task, and say what was left undone."""

    result: Any
    not_done: str | list[str]


def left_undone(partial: Partial) -> list[str]:
    said = partial.not_done
    return [said] if isinstance(said, str) else list(map(str, said))


def unpack(execution: Execution, value: object) -> tuple[Any, list[str]]:
    """A task's result, and all that it and the agents that it called as functions left undone."""
    called = execution.not_done
    if not isinstance(value, Partial):
        return value, list(called)
    own = left_undone(value)
    return value.result, [item for item in called if item not in own] + own


@dataclass(frozen=True)
class Turn:
    """A model's reply, numbered from the last continuation, or a state about to be saved."""

    kind: Literal["reply", "state"]
    number: int
    value: Any


@dataclass
class AgentRun:
    function: NamedCall
    receiver: Named  # A method's `self` or `cls`, by name.
    reader: StateReader
    turn_checks: list[Check]
    result_checks: list[Check]
    arguments: Named = field(default_factory=dict)
    _continuations: int = 0

    def reply_check(self, execution: Execution) -> Callable[[str, object], None]:
        """Return a function that checks each model reply, given its address and value."""
        numbers = count(1)

        def check(address: str, reply: object) -> None:
            _check(execution, self.turn_checks, Turn("reply", next(numbers), reply), address)

        return check

    def check_state(self, execution: Execution | None, number: int, state: Continue) -> None:
        _check(execution, self.turn_checks, Turn("state", number, state.input))

    def check_result(self, execution: Execution | None, result: object) -> None:
        _check(execution, self.result_checks, result)

    def call_as_function(self) -> Any:
        """Run through every continuation, and return the result or a coroutine for it."""
        while True:
            value = self._call()
            if inspect.isawaitable(value):
                return self._finish_async(value)
            if not self._continues(value):
                return value

    async def _finish_async(self, pending: Awaitable[Any]) -> Any:
        value: Any = pending
        while True:
            if inspect.isawaitable(value):
                with self._checking_replies():
                    value = await value
            if not self._continues(value):
                return value
            value = self._call()

    def _call(self) -> Any:
        with self._checking_replies():
            return self.function(self.receiver | self.arguments)

    @contextlib.contextmanager
    def _checking_replies(self) -> Iterator[None]:
        branch, outer = place.get(), reply_checks.get()
        own = (self.reply_check(branch.execution),) if isinstance(branch, Branch) else ()
        reply_checks.set((*own, *outer))
        try:
            yield
        finally:
            reply_checks.set(outer)

    def _continues(self, value: object) -> bool:
        """Check what a called agent returned. If it continues, take up its new arguments."""
        branch = place.get()
        execution = branch.execution if isinstance(branch, Branch) else None
        if not isinstance(value, Continue):
            self.check_result(execution, value.result if isinstance(value, Partial) else value)
            if execution and isinstance(value, Partial):
                execution.not_done.extend(left_undone(value))
            return False
        if isinstance(branch, Branch):
            public = {k: v for k, v in value.input.items() if k not in self.reader.secret}
            slot = validated.look_up(branch, "continued", validated.fingerprint(public))
            is_first = not self._continuations
            if is_first and slot.is_past and not slot.follows_another:
                # The first release gave the Continue to the caller, and this history went on from
                # there. To tell it from newer ones, a first continuation is always recorded.
                return False
            self.arguments = self.reader.for_call(slot, value.input, self.arguments, mark=is_first)
        else:  # Inside a step or a tool, where nothing is recorded.
            self.arguments = self.reader.to_save(value.input, self.arguments)
        self._continuations += 1
        self.check_state(execution, self._continuations, value)
        return True


def _check(
    execution: Execution | None, checks: list[Check], value: object, *addresses: str
) -> None:
    """Run checks. A failure goes straight to the backend, so the agent cannot catch it."""
    for check in checks:
        try:
            with inside(None):
                finding = run_check(check, value)
        except Exception as error:
            finding = f"The check raised {type(error).__name__}: {error}"
        if finding:
            message = f"Check {getattr(check, '__name__', 'check')} failed. {finding}"
            if execution is None:
                raise Error(message)
            execution.scheduler.fail(Raised("CheckFailed", message, "", addresses))
