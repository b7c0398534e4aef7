"""Makes one tool call for a framework, and words what came of it for the model."""

import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

from counterfoil import _codec, _errors
from counterfoil._definitions import Recorded
from counterfoil._run.context import inside
from counterfoil.frameworks import _turns
from counterfoil.frameworks._turns import Asked, Json

Define = Callable[[Callable[..., Any]], Recorded[..., Any]]


@dataclass
class Told:
    """What the model is to hear. A call in doubt waits, and so never comes to this."""

    value: Any = None
    refusal: str | None = None
    edit: str | None = None

    def with_edit(self, *special: type) -> Any:
        """The value, and any edit. `special` types mean something to the framework as they are."""
        if self.edit is None or isinstance(self.value, special):
            return self.value
        return {"result": self.value, "note": self.edit}


class ToolUse:
    """`define` makes the step or tool that records it. With none, it runs as the agent's own code.

    `invoke` calls the bare function, so that no framework can turn its exception into a result.
    """

    def __init__(self, asked: Asked, define: Define | None, *, is_one_call: bool) -> None:
        self._asked, self._define, self._is_one_call = asked, define, is_one_call
        self._secret: frozenset[str] = frozenset()

    def run(self, arguments: Json, invoke: Callable[[Json], Any]) -> Told:
        if earlier := self._earlier(arguments):
            return earlier
        with self._telling(arguments) as told:
            carry = _turns.carrying(invoke)
            told.value = self._call(arguments, lambda **sent: carry(sent))
        return told

    async def run_async(self, arguments: Json, invoke: Callable[[Json], Any]) -> Told:
        async def call(**sent: Any) -> Any:
            value = await (carry if self._define else invoke)(sent)
            return await value if inspect.isawaitable(value) else value

        if earlier := self._earlier(arguments):
            return earlier
        with self._telling(arguments) as told:
            carry = _turns.carrying_async(invoke)
            told.value = await self._call(arguments, call)
        return told

    def _call(self, arguments: Json, function: Callable[..., Any]) -> Any:
        if self._define is None:
            return function(**arguments)
        recorded = self._define(function)
        self._secret = recorded.secret
        return cast(Callable[..., Any], recorded)(**arguments)

    def _earlier(self, arguments: Json) -> Told | None:
        """A framework that retries a call which has ended gets the same answer."""
        if self._asked.running:
            raise _errors.MisplacedCall(
                f"The call of {self._asked.name} was started again while it was still running. "
                "Take away the framework's own timeout or retry round it."
            )
        return next((told for given, told in self._asked.ended if given == arguments), None)

    @contextmanager
    def _telling(self, arguments: Json) -> Iterator[Told]:
        asked, told = self._asked, Told()
        asked.running, token = True, _turns.within.set(asked.branch.name)
        try:
            with inside(asked.branch):
                yield told
        except _errors.Error as error:
            if not (self._is_one_call and _tell(told, error)):
                raise
        finally:
            asked.running = False
            _turns.within.reset(token)
        if self._is_one_call:
            if (last := asked.branch.last_call) and last.edited:
                told.edit = _edit(arguments, last.arguments, self._secret)
            asked.ended.append((arguments, told))


def _tell(told: Told, error: _errors.Error) -> bool:
    match error:
        case _errors.ChangesRequested():
            told.refusal = f"This call did not run. An approver asked for changes: {error}"
        case _errors.Rejected():
            told.refusal = f"This call was rejected, and did not run. The reason: {error}"
        case _errors.NotExecuted() | _errors.KeyConflict() | _errors.UnstorableValue():
            told.refusal = f"This call had no effect. {error}"
        case _errors.ResultNotStored():
            told.value = str(error)
        case _:
            return False
    return True


def _edit(asked: Json, sent: Json, secret: frozenset[str]) -> str:
    changed = {k: v for k, v in sent.items() if k not in secret and (k, v) not in asked.items()}
    shown = json.dumps(_codec.plain(_codec.encode(changed)), ensure_ascii=False, default=str)
    return f"An approver changed these arguments before the call ran: {shown}"
