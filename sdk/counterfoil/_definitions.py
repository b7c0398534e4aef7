"""Agents and steps: the user's functions, wrapped so that their calls are recorded."""

import functools
import hashlib
import inspect
import json
import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Generic, Literal, ParamSpec, TypeVar, cast

from counterfoil import _codec, _errors, _options, _outcomes
from counterfoil._arguments import NamedCall, by_name
from counterfoil._context import Branch, Call, current_branch, inside, place
from counterfoil._errors import DefinitionError, InvalidInput, NotExecuted, UnreadableValue
from counterfoil._options import Duration, Retry, as_retry
from counterfoil._protocol import (
    Backend,
    Described,
    NoteCall,
    Outcome,
    Raise,
    Raised,
    Report,
    Return,
    Returned,
    Run,
    SleepCall,
    StepCall,
    ToolCall,
    Work,
)
from counterfoil._schema import Schema

P = ParamSpec("P")
R = TypeVar("R")

NAME = re.compile(r"\w[\w.-]{0,99}")


def plain_function(function: Callable[..., Any], owner: str) -> NamedCall:
    lazy = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(is_lazy(function) for is_lazy in lazy):
        raise DefinitionError(
            f"{owner} is async or a generator, so it would return before doing its work. "
            "Write a plain function; it may use asyncio.run() inside."
        )
    return NamedCall(function)


class Definition(Generic[P, R]):
    kind: ClassVar[Literal["agent", "step", "tool"]]

    def __init__(self, function: Callable[P, R], name: str | None, timeout: Duration) -> None:
        if not callable(function):
            raise DefinitionError(
                f"@cf.{self.kind} takes its options by name, as in name={function!r}."
            )
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]
        self.name = str(getattr(function, "__name__", "") if name is None else name)
        if not NAME.fullmatch(self.name):
            raise DefinitionError(
                f"{self.name!r} cannot name a {self.kind}. Give name= up to 100 letters, digits, "
                "dots, dashes or underscores."
            )
        self.title = f"{self.kind.capitalize()} {self.name}"
        self.timeout = _options.seconds(f"{self.title}: timeout", timeout)
        self.function = plain_function(function, self.title)
        self.schema = Schema(self.title, self.function, strict=self.kind == "agent")

    def document(self) -> dict[str, Any]:
        """What a server must know of this definition without running it."""
        return {"kind": self.kind, "name": self.name, **self.schema.document()}

    @functools.cached_property
    def version(self) -> str:
        return hashlib.sha256(json.dumps(self.document(), sort_keys=True).encode()).hexdigest()[:16]


class Agent(Definition[P, R]):
    kind = "agent"

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return cast(R, self.function.function(*args, **kwargs))

    def run(self, backend: Backend, stored_input: bytes) -> Returned | Described | Raised:
        """Run from the top. Recorded calls return their values; `Suspended` passes through."""
        try:
            arguments = self.schema.read_arguments(_codec.decode(stored_input))
            with inside(Branch(backend)):
                return _outcomes.returned(self.function(arguments))
        except _errors.Suspended:
            raise
        except BaseException as error:
            return _outcomes.raised(error)


class Recorded(Definition[P, R]):
    """What steps and tools share: ask the backend, run when told to, report, and repeat."""

    kind: ClassVar[Literal["step", "tool"]]

    def _settle(self, backend: Backend, request: StepCall | ToolCall) -> Return | Raise:
        directive = backend.ask(request)
        while isinstance(directive, Work):
            directive = backend.report(request, directive, self._work(backend.task, directive))
        return directive

    def _work(self, task: str, work: Work) -> Report:
        assert isinstance(work, Run)
        return self._run(task, work)

    def _run(self, task: str, run: Run) -> Outcome:
        try:
            with inside(Call(self.kind, self.name, task, run.key, run.attempt)):
                value = self.function(_codec.decode(run.arguments))
            if inspect.iscoroutine(value):
                value.close()
                raise DefinitionError(f"{self.title} returned a coroutine, which never ran.")
        except NotExecuted as error:
            return _outcomes.not_sent(error) if self.kind == "tool" else _outcomes.raised(error)
        except BaseException as error:
            return _outcomes.raised(error)
        return _outcomes.returned(value)

    def _deliver(self, backend: Backend, address: str, answer: Return | Raise) -> R:
        if isinstance(answer, Raise):
            raise _error(answer)
        return cast(R, self._read(backend, address, answer.value, answer.typed_by_person))

    def _read(self, backend: Backend, address: str, stored: bytes, typed: bool = False) -> Any:
        try:
            return self._result(stored, typed)
        except (UnreadableValue, InvalidInput) as error:
            backend.cannot_read(address, str(error))

    def _result(self, stored: bytes, typed_by_person: bool) -> Any:
        value = _codec.decode(stored)
        return self.schema.read_result(value) if typed_by_person else value

    def _encode(self, named: Mapping[str, Any]) -> bytes:
        try:
            return _codec.encode(named)
        except _errors.UnstorableValue as error:
            raise _errors.UnstorableValue(f"{self.title} did not run. {error}") from None


def _error(directive: Raise) -> _errors.Error:
    if directive.code == _errors.StepFailed.code:
        return _errors.StepFailed(directive.message, type=directive.type)
    kinds = {kind.code: kind for kind in _errors.RECORDED}
    return kinds[directive.code](directive.message)


class Step(Recorded[P, R]):
    kind = "step"

    def __init__(
        self, function: Callable[P, R], *, name: str | None, timeout: Duration, retry: Retry | int
    ) -> None:
        super().__init__(function, name, timeout)
        self.retry = as_retry(retry)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        branch = place.get()
        if not isinstance(branch, Branch):  # A step is safe to repeat, so it may run unrecorded.
            return cast(R, self.function.function(*args, **kwargs))
        arguments = self._encode(by_name(self.function.signature.bind(*args, **kwargs)))
        request = StepCall(branch.next_address(), self.name, arguments, self.timeout, self.retry)
        return self._deliver(branch.backend, request.address, self._settle(branch.backend, request))


def sleep(seconds: Duration) -> None:
    """Wait on a durable timer. A long wait holds no process and outlives any restart."""
    branch = current_branch("cf.sleep")
    duration = _options.seconds("cf.sleep()", seconds, allow_zero=True)
    branch.backend.ask(SleepCall(branch.next_address(), duration))


def note(text: str) -> None:
    """Record a plan or a reason. Approvers see it beside the next tool call, marked unverified."""
    branch = current_branch("cf.note")
    if not isinstance(text, str):
        raise DefinitionError(f"cf.note() takes text, not {_codec.describe(text)}.")
    branch.note = branch.next_note_address()
    branch.backend.ask(NoteCall(branch.note, _codec.encode(text)))
