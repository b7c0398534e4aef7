"""What agents, steps and tools share: a name, a signature, and a way to be run and reported."""

import functools
import hashlib
import inspect
import json
import re
import time
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Generic, Literal, ParamSpec, TypeVar

from counterfoil import _codec, _options, _outcomes
from counterfoil._arguments import NamedCall
from counterfoil._errors import DefinitionError, NotExecuted
from counterfoil._options import Duration, Retry
from counterfoil._protocol import Outcome, Run
from counterfoil._run.context import Call, inside
from counterfoil._run.loop import complete
from counterfoil._schema import Schema

P = ParamSpec("P")
R = TypeVar("R")
Names = str | Iterable[str]

NAME = re.compile(r"\w[\w.-]{0,99}")


def checked_name(name: object, what: str) -> str:
    if not (isinstance(name, str) and NAME.fullmatch(name)):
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


class Definition(Generic[P, R]):
    kind: ClassVar[Literal["agent", "step", "tool"]]

    def __init__(
        self, function: Callable[P, R], name: str | None, timeout: Duration, secret: Names
    ) -> None:
        if not callable(function):
            raise DefinitionError(
                f"@cf.{self.kind} takes its options by name, as in name={function!r}."
            )
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]
        own_name = getattr(function, "__name__", "") if name is None else name
        self.name = checked_name(own_name, f"this {self.kind}; give it name=")
        self.title = f"{self.kind.capitalize()} {self.name}"
        self.timeout = _options.seconds(f"{self.title}: timeout", timeout)
        self.function = plain_function(function, self.title)
        self.secret = frozenset([secret] if isinstance(secret, str) else secret)
        self.function.must_supply(self.secret, f"The secret= of {self.kind} {self.name}")
        self.is_async = any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))
        self.schema = Schema(self.title, self.function, strict=self.kind == "agent")

    def document(self) -> dict[str, Any]:
        """What a server must know of this definition without running it."""
        about = {"kind": self.kind, "name": self.name, "secret": sorted(self.secret)}
        return about | self.schema.document()

    @functools.cached_property
    def version(self) -> str:
        return version_of(self.document())


class Recorded(Definition[P, R]):
    """A step or a tool: run when the backend says so, with the arguments that it gives."""

    kind: ClassVar[Literal["step", "tool"]]
    retry: Retry
    idempotent_for: float | None = None

    def _run(self, task: str, run: Run) -> Outcome:
        limits = time.monotonic() + self.timeout, self.retry, self.idempotent_for is not None
        try:
            with inside(Call(self.kind, self.name, task, run.key, run.attempt, *limits)):
                value = complete(self.function(_codec.decode(run.arguments)))
        except NotExecuted as error:
            return _outcomes.not_sent(error) if self.kind == "tool" else _outcomes.raised(error)
        except BaseException as error:
            return _outcomes.raised(error)
        return self._returned(value)

    def _returned(self, value: object) -> Outcome:
        return _outcomes.returned(value)
