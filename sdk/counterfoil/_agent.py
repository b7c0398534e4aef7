"""An agent: a function that runs as a task, the ways that it can end, and the checks on it."""

import contextlib
import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal, TypeVar, cast

from counterfoil import _codec, _fingerprint, _hooks, _options, _outcomes, _secrets
from counterfoil._definitions import Definition, Names, P, R, checked_name
from counterfoil._errors import DefinitionError, Error, Suspended
from counterfoil._options import Budget, Duration
from counterfoil._protocol import Backend, Continued, Ending, Raised, Returned, Saved, Unfit
from counterfoil._run.context import Branch, Pass, inside
from counterfoil._run.loop import complete
from counterfoil._run.scheduler import Scheduler

Hook = TypeVar("Hook", bound=Callable[..., Any])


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


@dataclass(frozen=True)
class Turn:
    """A model's reply, numbered from the last continuation, or a state about to be saved."""

    kind: Literal["reply", "state"]
    number: int
    value: Any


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
        topics = [subscribe] if isinstance(subscribe, str) else subscribe
        self.topics = sorted({checked_name(topic, "a topic") for topic in topics})
        self.compensate_on_failure = bool(compensate_on_failure)
        self._migrate: Callable[[dict[str, Any], int], Any] | None = None
        self._turn_checks: list[Callable[[Turn], Any]] = []
        self._result_checks: list[Callable[[Any], Any]] = []
        self._defined_at = time.time()

    @property
    def fingerprint(self) -> str | None:
        return _fingerprint.of_function(self.function.function, self._defined_at)

    def document(self) -> dict[str, Any]:
        return super().document() | {
            "state_version": self.state_version,
            "budget": _options.stored(self.budget),
            "concurrency": self.concurrency,
            "topics": self.topics,
        }

    def migrate(self, function: Hook) -> Hook:
        """Register `(state, version) -> state`, which takes an older state up by one version."""
        if self._migrate:
            raise DefinitionError(f"{self.title} already has a migrate hook. Keep one.")
        self._migrate = function
        return function

    def check_turn(self, function: Hook) -> Hook:
        """Register a check of each `Turn`. Unless it returns True, the task fails."""
        if inspect.iscoroutinefunction(function):
            raise DefinitionError(f"{self.title}: a check runs on every replay. Make it plain.")
        self._turn_checks.append(function)
        return function

    def check_result(self, function: Hook) -> Hook:
        """Register a check of the result. Unless it returns True, the task fails."""
        self._result_checks.append(function)
        return function

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return cast(R, self.function.function(*args, **kwargs))

    def run(self, backend: Backend, saved: Saved) -> Ending:
        """Run from the top. Recorded calls return their values; `Suspended` passes through."""
        return _secrets.scrubbed(self._run(backend, saved), saved.state, self.secret)

    def _run(self, backend: Backend, saved: Saved) -> Ending:
        try:
            arguments = self._arguments(saved)
        except Exception as error:
            return Unfit(_outcomes.raised(error))
        replies = count(1)

        def after_reply(address: str, reply: object) -> None:
            turn = Turn("reply", next(replies), reply)
            self._check(scheduler, self._turn_checks, turn, address)

        shared = Pass(scheduler := Scheduler(backend), saved.continuation, after_reply)
        try:
            with inside(Branch(shared)), contextlib.closing(scheduler):
                value = self.function(arguments)
                if inspect.iscoroutine(value):
                    value = scheduler.run(value)
            shared.check_awaited()
            return self._ending(scheduler, saved, value)
        except Suspended:
            raise
        except BaseException as error:
            return _outcomes.raised(error)

    def _arguments(self, saved: Saved) -> dict[str, Any]:
        state = _codec.decode(saved.state)
        if saved.version > self.state_version:
            raise Error(f"Its state is of version {saved.version}, which is newer than this code.")
        for version in range(saved.version, self.state_version) if self._migrate else ():
            state = complete(cast(Callable[..., Any], self._migrate)(state, version))
        return self.schema.read_arguments(state)

    def _ending(self, scheduler: Scheduler, saved: Saved, value: object) -> Ending:
        if isinstance(value, Continue):
            state = _codec.encode(value.input)
            self.schema.read_arguments(_codec.decode(state))
            turn = Turn("state", saved.continuation + 1, value.input)
            self._check(scheduler, self._turn_checks, turn)
            return Continued(Saved(state, self.state_version, saved.continuation + 1))
        not_done = None
        if isinstance(value, Partial):
            left = left_undone(value)
            value, not_done = value.result, _codec.encode(left) if left else None
        self._check(scheduler, self._result_checks, value)
        return Returned(_codec.encode(value), not_done=not_done)

    def _check(
        self,
        scheduler: Scheduler,
        checks: list[Callable[[Any], Any]],
        value: object,
        *addresses: str,
    ) -> None:
        """The backend fails the task, so the agent has nothing that it could catch."""
        for check in checks:
            try:
                with inside(None):
                    finding = _hooks.finding(lambda: check(value))  # noqa: B023
            except Exception as error:
                finding = f"The check raised {type(error).__name__}: {error}"
            if finding:
                name = getattr(check, "__name__", "check")
                scheduler.fail(
                    Raised("CheckFailed", f"Check {name} failed. {finding}", "", addresses)
                )
