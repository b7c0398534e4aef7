"""What agents, steps and tools share: a name, a signature, and a way to be run and reported."""

import contextlib
import functools
import hashlib
import inspect
import json
import time
from collections.abc import Callable, Iterable, Iterator
from types import MethodType
from typing import Any, ClassVar, Generic, Literal, ParamSpec, TypeVar

from counterfoil import _options, codec
from counterfoil._definitions.refusals import ErrorTests, Refusals
from counterfoil._errors import DefinitionError
from counterfoil._options import NAME_PATTERN, Duration, Retry
from counterfoil._results import outcomes, redaction
from counterfoil._runtime.context import Call, inside
from counterfoil._runtime.loop import complete
from counterfoil._signatures import methods
from counterfoil._signatures.arguments import NamedCall
from counterfoil._signatures.schemas import Schema
from counterfoil._source import origins
from counterfoil._tracing import nesting
from counterfoil.protocol import Outcome, Run

P = ParamSpec("P")
R = TypeVar("R")
Hook = TypeVar("Hook", bound=Callable[..., Any])
Names = str | Iterable[str]


def checked_name(name: object, what: str) -> str:
    if not (isinstance(name, str) and NAME_PATTERN.fullmatch(name)):
        raise DefinitionError(
            f"{name!r} cannot name {what}. Use up to 100 letters, digits, dots, dashes or "
            "underscores."
        )
    return name


def version_of(document: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:16]


def plain_function(function: Callable[..., Any], owner: str) -> NamedCall:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise DefinitionError(
            f"{owner} is a generator, so it would return before doing its work. "
            "Collect what it yields, and return that."
        )
    return NamedCall(function)


def run_check(check: Callable[..., Any], value: object) -> str | None:
    """Run a check, and return what is wrong. Only True passes, so a forgotten `return` fails."""
    try:
        answer = complete(check(value))
    except AssertionError as error:
        return outcomes.raised(error).message or "An assertion in the check failed."
    if isinstance(answer, bool):
        return None if answer else "The check returned False."
    return f"The check returned {codec.describe(answer)}. It must return True or False."


@contextlib.contextmanager
def running(call: Call) -> Iterator[None]:
    """Run the user's code for this call inside this block."""
    number = call.attempt if call.kind == "step" else 0
    with inside(call), nesting.under_call(call.task, call.key, number):
        yield


class Definition(Generic[P, R]):
    # Looking a method up on an instance gives a definition with the same `__dict__`, so only
    # what it is bound to needs a place outside that.
    __slots__ = ("__dict__", "__weakref__", "_bound_to")

    kind: ClassVar[Literal["agent", "step", "tool"]]

    def __init__(
        self, function: Callable[P, R], name: str | None, timeout: Duration, secret: Names
    ) -> None:
        if not callable(methods.unwrapped(function)):
            raise DefinitionError(
                f"@cf.{self.kind} takes its options by name, as in name={function!r}."
            )
        self._bound_to: tuple[Any, ...] = ()
        self.receiver = methods.receiver_of(function)  # The name of a method's first parameter.
        self.takes_class = isinstance(function, classmethod) or self.receiver == "cls"
        self._is_static = isinstance(function, staticmethod) or inspect.ismethod(function)
        function = methods.unwrapped(function)
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]
        own_name = getattr(function, "__name__", "") if name is None else name
        self.name = checked_name(own_name, f"this {self.kind}; give it name=")
        self.title = f"{self.kind.capitalize()} {self.name}"
        self.timeout = _options.seconds(f"{self.title}: timeout", timeout)
        self.function = plain_function(function, self.title)
        self._secret = frozenset(_options.as_list(secret))
        self.function.must_supply(self._secret, f"The secret= of {self.kind} {self.name}")
        if self.kind != "agent":
            redaction.declare(self.name, self._secret)
        self.is_async = any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))
        strict = self.kind == "agent"
        self.schema = Schema(self.title, self.function, strict=strict, receiver=self.receiver)

    @property
    def secret(self) -> frozenset[str]:
        return self._secret

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """Bind a method to its instance or its class, as Python does for a function."""
        if self._bound_to or (instance is None and not self.takes_class):
            return self
        if self.receiver is None:
            return self._unless_ambiguous(instance)
        bound = object.__new__(type(self))
        bound.__dict__ = self.__dict__
        bound._bound_to = ((owner or type(instance)) if self.takes_class else instance,)
        return bound

    def _unless_ambiguous(self, instance: object) -> Any:
        """Refuse a method whose first parameter is not `self`, since it would get the instance."""
        home = methods.class_name_of(self.function.function)
        classes = instance.__mro__ if isinstance(instance, type) else type(instance).__mro__
        if self._is_static or not self.function.names:
            return self
        if all(cls.__qualname__ != home for cls in classes):
            return self  # It was defined elsewhere, and is only kept on the class.

        def refuse(*args: Any, **kwargs: Any) -> None:
            raise DefinitionError(
                f"{self.title} was called as a method, so it did not run. Name its first parameter "
                f"self or cls, not {self.function.names[0]}, or mark it @staticmethod."
            )

        return refuse

    @property
    def __signature__(self) -> inspect.Signature:
        """Omit `self` for a bound method. For anything else, `inspect` follows `__wrapped__`."""
        if not self._bound_to:
            raise AttributeError("__signature__")
        return inspect.signature(MethodType(self.function.function, self))

    def document(self) -> dict[str, Any]:
        """What a server must know of this definition without running it."""
        about = {"kind": self.kind, "name": self.name, "secret": sorted(self.secret)}
        return about | self.schema.document

    @functools.cached_property
    def version(self) -> str:
        return version_of(self.document())

    @functools.cached_property
    def origin(self) -> tuple[str, ...]:
        return origins.of(self.function.function, self.version)


class Recorded(Definition[P, R]):
    """A step or a tool: run when the backend says so, with the arguments that it gives."""

    kind: ClassVar[Literal["step", "tool"]]
    idempotent_for: float | None = None

    def __init__(
        self,
        function: Callable[P, R],
        name: str | None,
        timeout: Duration,
        secret: Names,
        retry: Retry | int,
        refusals: ErrorTests,
        retryable: ErrorTests,
    ) -> None:
        super().__init__(function, name, timeout, secret)
        self.retry = retry if isinstance(retry, Retry) else Retry(retry)
        self._refusals = Refusals(self.title, refusals, retryable)

    def _run(self, task: str, run: Run, read: Callable[[bytes], dict[str, Any]]) -> Outcome:
        limits = time.monotonic() + self.timeout, self.retry, self.idempotent_for is not None
        call = Call(self.kind, self.name, task, run.key, run.attempt, *limits)
        try:
            with running(call):
                value = complete(self.function(read(run.arguments)))
        except BaseException as error:
            return self._raised(error)
        return self._returned(value)

    def _returned(self, value: object) -> Outcome:
        return outcomes.returned(value)

    def _raised(self, error: BaseException) -> Outcome:
        raise NotImplementedError
