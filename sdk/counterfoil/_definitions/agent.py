"""An agent: a function that runs as a task, and the hooks that are registered on it."""

import contextlib
import functools
import inspect
import time
from collections.abc import Callable
from typing import Any, cast

from counterfoil import _options, codec
from counterfoil._definitions.agent_run import AgentRun, Continue, Turn, unpack
from counterfoil._definitions.base import Definition, Hook, Names, P, R, checked_name
from counterfoil._definitions.state import Named, StateReader
from counterfoil._errors import DefinitionError, Suspended
from counterfoil._options import Budget, Duration, as_list
from counterfoil._results import outcomes, redaction
from counterfoil._runtime import lifecycle
from counterfoil._runtime.context import Branch, Execution, inside, place
from counterfoil._signatures import methods
from counterfoil._source import fingerprints
from counterfoil._tracing import nesting
from counterfoil.codec import attributes
from counterfoil.protocol import Backend, Continued, Ending, IncompatibleState, Returned, SavedState


class Agent(Definition[P, R]):
    kind = "agent"

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None,
        timeout: Duration,
        version: int,
        budget: Budget | None,
        concurrency: int | None,
        secret: Names,
        subscribe: Names,
        compensate_on_failure: bool,
    ) -> None:
        super().__init__(function, name, timeout, secret)
        self.state_version = _options.count(f"{self.title}: version", version)
        if not isinstance(budget, Budget | None):
            raise DefinitionError(f"{self.title}: budget takes cf.Budget(), not {budget!r}.")
        self.budget = budget or Budget()
        self.concurrency = concurrency
        if concurrency is not None:
            _options.count(f"{self.title}: concurrency", concurrency)
        self.topics = sorted({checked_name(topic, "a topic") for topic in as_list(subscribe)})
        self.compensate_on_failure = bool(compensate_on_failure)
        self._migrate: Callable[[dict[str, Any], int], Any] | None = None
        self._turn_checks: list[Callable[[Turn], Any]] = []
        self._result_checks: list[Callable[[Any], Any]] = []
        self._defined_at = time.time()

    @property
    def fingerprint(self) -> str | None:
        return fingerprints.of_function(self.function.function, self._defined_at)

    @functools.cached_property
    def secret(self) -> frozenset[str]:
        """The declared secrets, and any argument with a `SecretStr`, whose input is plain JSON."""
        return self._secret | self.schema.validators.secret

    def document(self) -> dict[str, Any]:
        if self.receiver and not self.takes_class:
            owner = self._owner()
            try:
                inspect.signature(owner).bind()
            except TypeError as error:
                raise DefinitionError(
                    f"{self.title} is a method, so each of its tasks makes a {owner.__name__}() of "
                    f"its own, but that fails: {error}. Give the arguments defaults, or make the "
                    "agent a function that makes the instance."
                ) from None
        return super().document() | {
            "state_version": self.state_version,
            "budget": _options.budget_limits(self.budget),
            "concurrency": self.concurrency,
            "topics": self.topics,
        }

    def migrate(self, function: Hook) -> Hook:
        """Register `(state, version) -> state`, which takes an older state up by one version."""
        if self._migrate:
            raise DefinitionError(f"{self.title} already has a migrate hook. Keep one.")
        self._migrate = self._hook(function)
        return function

    def check_turn(self, function: Hook) -> Hook:
        """Register a check of each `Turn`. Unless it returns True, the task fails."""
        if inspect.iscoroutinefunction(methods.unwrapped(function)):
            raise DefinitionError(f"{self.title}: a check runs on every replay. Make it plain.")
        self._turn_checks.append(self._hook(function))
        return function

    def check_result(self, function: Hook) -> Hook:
        """Register a check of the result. Unless it returns True, the task fails."""
        self._result_checks.append(self._hook(function))
        return function

    def _hook(self, hook: Any) -> Any:
        takes_instance = methods.receiver_of(hook) == "self" and not isinstance(hook, classmethod)
        if takes_instance and (self.takes_class or not self.receiver):
            raise DefinitionError(
                f"{self.title} is not called on an instance, so {hook.__name__} cannot take self. "
                "Make it a classmethod or a staticmethod."
            )
        return hook

    def _owner(self) -> type:
        """Return the class in which this method is defined."""
        if (owner := methods.owner_of(self.function.function)) is None:
            raise DefinitionError(f"{self.title}: define its class at the top level of a module.")
        return owner

    def name_for_task(self) -> str:
        """The name to start a task by. A task cannot carry an instance's state or a subclass."""
        for bound in self._bound_to:
            owner = self._owner()
            is_default = bound is owner or (type(bound) is owner and not attributes.read(bound))
            if not is_default:
                raise DefinitionError(
                    f"A task of {self.name} always runs on {owner.__name__} itself, so it would "
                    f"lose the state of this one. Start {self.__qualname__}, "  # type: ignore[attr-defined]
                    "and pass that state as input."
                )
        return self.name

    def run(self, backend: Backend, saved: SavedState) -> Ending:
        """Run from the top. Recorded calls return their values; `Suspended` passes through."""
        with nesting.under_task(backend.task, backend.is_behind):
            ending = self._run(backend, saved)
        return redaction.scrubbed(ending, saved.state, self.secret)

    def _run(self, backend: Backend, saved: SavedState) -> Ending:
        execution = lifecycle.start(backend, saved.continuation, self.__module__)
        try:
            with inside(branch := Branch(execution)), contextlib.ExitStack() as at_end:
                at_end.callback(lifecycle.close, execution)
                at_end.enter_context(execution.at_end)
                receiver: Named = {}
                if self.receiver:
                    owner = self._owner()
                    receiver[self.receiver] = owner if self.takes_class else owner()
                run = self._start(receiver)
                try:
                    run.arguments = run.reader.at_start(branch, saved)
                except Exception as error:
                    return IncompatibleState(outcomes.raised(error))
                execution.after_reply = run.reply_check(execution)
                value = self.function(run.receiver | run.arguments)
                if inspect.iscoroutine(value):
                    value = lifecycle.run(execution, value)
            execution.check_awaited()
            return self._ending(execution, run, saved, value)
        except Suspended:
            raise
        except BaseException as error:
            return outcomes.raised(error)

    def _start(self, receiver: Named) -> AgentRun:
        bind = functools.partial(methods.bind, receiver=next(iter(receiver.values()), None))
        migrate = self._migrate and bind(self._migrate)
        return AgentRun(
            self.function,
            receiver,
            StateReader(self.schema, self.secret, self.state_version, migrate),
            turn_checks=list(map(bind, self._turn_checks)),
            result_checks=list(map(bind, self._result_checks)),
        )

    def _ending(
        self, execution: Execution, run: AgentRun, saved: SavedState, value: object
    ) -> Ending:
        if isinstance(value, Continue):
            state = codec.encode(run.reader.to_save(value.input, run.arguments))
            run.check_state(execution, saved.continuation + 1, value)
            return Continued(SavedState(state, self.state_version, saved.continuation + 1))
        result, left = unpack(execution, value)
        run.check_result(execution, result)
        return Returned(codec.encode(result), not_done=codec.encode(left) if left else None)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run it to its end within the caller's task. Outside any task, it is a plain function."""
        given = (*self._bound_to, *args)
        if place.get() is None:
            return cast(R, self.function.function(*given, **kwargs))
        named = self.function.by_name(given, kwargs)
        run = self._start({self.receiver: named.pop(self.receiver)} if self.receiver else {})
        run.arguments = named
        return cast(R, run.call_as_function())
