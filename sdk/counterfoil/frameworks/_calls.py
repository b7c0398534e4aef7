"""Makes one tool call for a framework, and turns its outcome into a reply for the model."""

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
from counterfoil._variables import setting
from counterfoil.frameworks import _bypass, _runs, _turns, _validation
from counterfoil.frameworks._turns import Json, RequestedCall

Define = Callable[[Callable[..., Any]], Recorded[..., Any]]


class ToolError(Exception):
    """A tool reported its failure as a result, as an MCP server does with `isError`."""


class ArgumentsRefused(Exception):
    """The framework refused the arguments with a message, and not with a `ValidationError`."""


def succeeded(value: Any) -> Any:
    """Return the value, or raise `ToolError` if it is an MCP result that reports a failure."""
    fields = vars(value) if isinstance(value, BaseModel) else value
    is_result = isinstance(fields, dict) and ("content" in fields or "result" in fields)
    if is_result and (fields.get("isError") is True or fields.get("is_error") is True):
        raise ToolError(text_of(fields.get("content", fields.get("result"))))
    return value


def text_of(content: Any) -> str:
    """Return the text in a result's content blocks."""
    if isinstance(content, list):
        return "\n".join(map(text_of, content))
    if isinstance(content, dict):
        return str(content.get("text", content))
    return str(getattr(content, "text", getattr(content, "content", content)))


@dataclass
class ToolReply:
    """What the model is told about a call. A call in doubt waits, and has no reply yet."""

    value: Any = None
    refusal: str | None = None
    edit: str | None = None

    def with_edit(self, *special: type) -> Any:
        """Return the value with a note of any edit, unless it is of a `special` framework type."""
        if self.edit is None or isinstance(self.value, special):
            return self.value
        return {"result": self.value, "note": self.edit}


@dataclass
class ToolUse:
    """One call of a tool. Its methods take an `invoke` that calls the tool's bare function.

    The framework's own wrapper is left out, since it would turn an exception into a result.
    """

    requested: RequestedCall
    define: Define | None
    """Makes the step or tool that records the call. If None, the function is called directly."""
    is_recorded: bool = True
    """False for an inline tool, which is the agent's own code and may make any number of calls."""
    secret: frozenset[str] = frozenset()
    model: type[BaseModel] | None = None
    reads_only: bool = False
    check_edit: Callable[[Json], Any] | None = None
    """Raises if the arguments, as an approver has edited them, are not acceptable."""

    def validate(self, given: Json, validate: Callable[[], Json]) -> Json:
        """Run `validate` in a recorded step, so that replay gets the same arguments or error."""

        def attempt(**_: Any) -> Json:
            with self._validating() as outcome:
                outcome["arguments"] = bound()
            return outcome

        bound, outcome = _turns.bind_context(validate), {}
        if not self.requested.is_old:
            with self._recording_validation(attempt, given) as step:
                outcome = step(**given)
        return _validated(outcome, given) if len(outcome) > 1 else validate()

    async def validate_async(self, given: Json, validate: Callable[[], Any]) -> Json:
        async def attempt(**_: Any) -> Json:
            with self._validating() as outcome:
                outcome["arguments"] = await bound()
            return outcome

        bound, outcome = _turns.bind_context_async(validate), {}
        if not self.requested.is_old:
            with self._recording_validation(attempt, given) as step:
                outcome = await step(**given)
        return _validated(outcome, given) if len(outcome) > 1 else cast(Json, await validate())

    @contextmanager
    def _validating(self) -> Iterator[Json]:
        """Yield a validation step's result, to which the arguments or a refusal are then added.

        It starts with only the tool's name, by which the ledger knows the secret arguments in it.
        """
        outcome: Json = {"name": self.requested.name}
        try:
            yield outcome
        except ValidationError as error:
            outcome["error"] = _validation.dump_error(error)
        except ArgumentsRefused as error:
            outcome["refusal"] = str(error)
        except Exception:
            # Any other error cannot be stored, but may mean something to the framework. The caller
            # validates again, so that it is raised where the framework expects it.
            pass

    @contextmanager
    def _recording_validation(self, attempt: Callable[..., Any], given: Json) -> Iterator[Any]:
        """Yield the step, on a branch of its own so that the tool call keeps its address."""
        own = self.requested.branch
        name = re.sub(r"[^\w.-]", "_", f"validate.{self.requested.name}")[:100]
        step = decorators.step(name=name, secret=self.secret)(attempt)
        # A framework that makes one call twice gets the same answer, from the same address.
        if given not in self.requested.validated:
            self.requested.validated.append(copy.deepcopy(given))
        number = self.requested.validated.index(given)
        hashed = own.named(f"{own.name}/validation/{number}").name
        branch = Branch(own.execution, hashed, any_thread=True)
        with inside(branch), suppress(_errors.ResultNotStored, _errors.UnstorableValue):
            yield step

    def run(self, arguments: Json, invoke: Callable[[Json], Any]) -> ToolReply:
        def call(**sent: Any) -> Any:
            if self.define is None:
                return bound(sent)
            with _bypass.running(current_call().name):
                return succeeded(complete(bound(sent)))

        if earlier := self._earlier(arguments):
            return earlier
        with self._replying(arguments) as reply:
            bound = _turns.bind_context(invoke)
            reply.value = self._call(arguments, call)
        return reply

    async def run_async(self, arguments: Json, invoke: Callable[[Json], Any]) -> ToolReply:
        async def call(**sent: Any) -> Any:
            if self.define is None:
                return await _awaited(await invoke(sent))
            with _bypass.running(current_call().name):
                return succeeded(await _awaited(await bound(sent)))

        if earlier := self._earlier(arguments):
            return earlier
        with self._replying(arguments) as reply:
            bound = _turns.bind_context_async(invoke)
            reply.value = await self._call(arguments, call)
        return reply

    def _call(self, arguments: Json, function: Callable[..., Any]) -> Any:
        if self.define is None:
            return function(**arguments)
        recorded = self.define(function)
        if isinstance(recorded, Tool) and (self.model or self.check_edit):
            _validation.check_edits(recorded, self.model, self.check_edit)
        return cast(Callable[..., Any], recorded)(**arguments)

    def _earlier(self, arguments: Json) -> ToolReply | None:
        """Return the reply that this call already had, if the framework is retrying it."""
        if self.requested.running:
            raise _errors.MisplacedCall(
                f"The call of {self.requested.name} was started again while it was still running. "
                "Take away the framework's own timeout or retry round it."
            )
        return next((reply for given, reply in self.requested.ended if given == arguments), None)

    @contextmanager
    def _replying(self, arguments: Json) -> Iterator[ToolReply]:
        """Run the call on its own branch. Errors that the model should hear of become its reply."""
        requested, reply = self.requested, ToolReply()
        requested.running, requested.branch.is_asked_for = True, self.is_recorded
        try:
            with setting(_runs.parent_call, requested.branch.name), inside(requested.branch):
                yield reply
        except (_errors.Error, _errors.ResultNotStored) as error:
            if not self.is_recorded:
                raise
            match error:
                case _errors.ChangesRequested():
                    reply.refusal = f"This call did not run. An approver asked for changes: {error}"
                case _errors.Rejected():
                    reply.refusal = f"This call was rejected, and did not run. The reason: {error}"
                case _errors.NotExecuted() | _errors.KeyConflict() | _errors.UnstorableValue():
                    reply.refusal = f"This call had no effect. {error}"
                case _errors.ResultNotStored():
                    reply.value = str(error)
                case _errors.StepFailed(type=ToolError.__name__):
                    reply.refusal = str(error)
                case _:
                    raise
        finally:
            requested.running = False
        if self.is_recorded:
            if (last := requested.branch.last_call) and last.edited:
                reply.edit = _edit_note(arguments, last.arguments, self.secret)
            requested.ended.append((arguments, reply))


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _validated(outcome: Json, given: Json) -> Json:
    if "refusal" in outcome:
        raise ArgumentsRefused(outcome["refusal"])
    if "error" in outcome:
        raise _validation.load_error(outcome["error"], given)
    return cast(Json, outcome["arguments"])


def _edit_note(requested: Json, sent: Json, secret: frozenset[str]) -> str:
    changed = {k: v for k, v in sent.items() if k not in secret and (k, v) not in requested.items()}
    shown = json.dumps(codec.plain(codec.encode(changed)), ensure_ascii=False, default=str)
    return f"An approver changed these arguments before the call ran: {shown}"
