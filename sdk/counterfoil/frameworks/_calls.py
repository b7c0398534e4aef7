"""Makes one tool call for a framework, and words what came of it for the model."""

import copy
import inspect
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, cast

from pydantic import BaseModel, ValidationError

from counterfoil import _errors, codec
from counterfoil._definitions import decorators
from counterfoil._definitions.base import Recorded
from counterfoil._definitions.tool import Tool
from counterfoil._runtime.context import Branch, current_call, inside
from counterfoil._runtime.loop import complete
from counterfoil.frameworks import _escapes, _runs, _turns, _validation
from counterfoil.frameworks._turns import Asked, Json

Define = Callable[[Callable[..., Any]], Recorded[..., Any]]


class ToolError(Exception):
    """A tool reported its failure as a result, as an MCP server does with `isError`."""


class Unacceptable(Exception):
    """Validation refused the arguments with these words, and not with a `ValidationError`."""


def succeeded(value: Any) -> Any:
    """The value, unless it is an MCP result, or a framework's form of one, that reports failure."""
    fields = (
        value if isinstance(value, dict) else vars(value) if isinstance(value, BaseModel) else {}
    )
    is_result = "content" in fields or "result" in fields
    if is_result and (fields.get("isError") is True or fields.get("is_error") is True):
        raise ToolError(text_of(fields.get("content", fields.get("result"))))
    return value


def text_of(content: Any) -> str:
    """The words in a result's blocks of content."""
    if isinstance(content, list):
        return "\n".join(map(text_of, content))
    if isinstance(content, dict):
        return str(content.get("text", content))
    return str(getattr(content, "text", getattr(content, "content", content)))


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

    def __init__(
        self,
        asked: Asked,
        define: Define | None,
        *,
        is_one_call: bool,
        secret: frozenset[str] = frozenset(),
        model: type[BaseModel] | None = None,
    ) -> None:
        self._asked, self._define, self._is_one_call = asked, define, is_one_call
        self._secret, self._model = secret, model
        self.check_edit: Callable[[Json], Any] | None = None
        """Raises if the arguments, as an approver has edited them, are not acceptable."""

    def validate(self, given: Json, validate: Callable[[], Json]) -> Json:
        """The arguments as `validate` first made them of those given, or its `ValidationError`."""

        def attempt(**_: Any) -> Json:
            with self._validating() as outcome:
                outcome["arguments"] = carry()
            return outcome

        carry, outcome = _turns.carrying(validate), {}
        if not self._asked.is_old:
            with self._recording_validation(attempt, given) as step:
                outcome = step(**given)
        return _validated(outcome, given) if len(outcome) > 1 else validate()

    async def validate_async(self, given: Json, validate: Callable[[], Any]) -> Json:
        async def attempt(**_: Any) -> Json:
            with self._validating() as outcome:
                outcome["arguments"] = await carry()
            return outcome

        carry, outcome = _turns.carrying_async(validate), {}
        if not self._asked.is_old:
            with self._recording_validation(attempt, given) as step:
                outcome = await step(**given)
        return _validated(outcome, given) if len(outcome) > 1 else cast(Json, await validate())

    @contextmanager
    def _validating(self) -> Iterator[Json]:
        """The outcome names its tool, so that the ledger withholds the secret arguments in it."""
        outcome: Json = {"name": self._asked.name}
        try:
            yield outcome
        except ValidationError as error:
            outcome["error"] = _validation.faults(error)
        except Unacceptable as error:
            outcome["refusal"] = str(error)
        except Exception:
            # It may mean something to the framework, and cannot be stored. The caller validates
            # again, to have it raised where the framework expects it.
            pass

    @contextmanager
    def _recording_validation(self, attempt: Callable[..., Any], given: Json) -> Iterator[Any]:
        """The step has a branch to itself, so the tool call's address is the same without it."""
        own = self._asked.branch
        name = re.sub(r"[^\w.-]", "_", f"validate.{self._asked.name}")[:100]
        step = decorators.step(name=name, secret=self._secret)(attempt)
        # A framework that makes one call twice gets the same answer, from the same address.
        if given not in self._asked.validated:
            self._asked.validated.append(copy.deepcopy(given))
        number = self._asked.validated.index(given)
        branch = Branch(
            own.execution, own.named(f"{own.name}/validation/{number}").name, any_thread=True
        )
        with inside(branch), suppress(_errors.ResultNotStored, _errors.UnstorableValue):
            yield step

    def run(self, arguments: Json, invoke: Callable[[Json], Any]) -> Told:
        def call(**sent: Any) -> Any:
            if self._define is None:
                return carry(sent)
            with _escapes.running(current_call().name):
                return succeeded(complete(carry(sent)))

        if earlier := self._earlier(arguments):
            return earlier
        with self._telling(arguments) as told:
            carry = _turns.carrying(invoke)
            told.value = self._call(arguments, call)
        return told

    async def run_async(self, arguments: Json, invoke: Callable[[Json], Any]) -> Told:
        async def call(**sent: Any) -> Any:
            if self._define is None:
                return await _awaited(await invoke(sent))
            with _escapes.running(current_call().name):
                return succeeded(await _awaited(await carry(sent)))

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
        if isinstance(recorded, Tool) and (self._model or self.check_edit):
            _validation.check_edits(recorded, self._model, self.check_edit)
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
        asked.running, token = True, _runs.within.set(asked.branch.name)
        try:
            with inside(asked.branch):
                yield told
        except (_errors.Error, _errors.ResultNotStored) as error:
            if not (self._is_one_call and _tell(told, error)):
                raise
        finally:
            asked.running = False
            _runs.within.reset(token)
        if self._is_one_call:
            if (last := asked.branch.last_call) and last.edited:
                told.edit = _edit(arguments, last.arguments, self._secret)
            asked.ended.append((arguments, told))


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _validated(outcome: Json, given: Json) -> Json:
    if "refusal" in outcome:
        raise Unacceptable(outcome["refusal"])
    if "error" in outcome:
        raise _validation.error(outcome["error"], given)
    return cast(Json, outcome["arguments"])


def _tell(told: Told, error: BaseException) -> bool:
    match error:
        case _errors.ChangesRequested():
            told.refusal = f"This call did not run. An approver asked for changes: {error}"
        case _errors.Rejected():
            told.refusal = f"This call was rejected, and did not run. The reason: {error}"
        case _errors.NotExecuted() | _errors.KeyConflict() | _errors.UnstorableValue():
            told.refusal = f"This call had no effect. {error}"
        case _errors.ResultNotStored():
            told.value = str(error)
        case _errors.StepFailed(type=ToolError.__name__):
            told.refusal = str(error)
        case _:
            return False
    return True


def _edit(asked: Json, sent: Json, secret: frozenset[str]) -> str:
    changed = {k: v for k, v in sent.items() if k not in secret and (k, v) not in asked.items()}
    shown = json.dumps(codec.plain(codec.encode(changed)), ensure_ascii=False, default=str)
    return f"An approver changed these arguments before the call ran: {shown}"
