"""The option values that the decorators take, checked when they are written."""

import contextlib
import math
import random
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from counterfoil._errors import DefinitionError

Duration = float | timedelta
Money = Decimal | float | str

NAME_PATTERN = re.compile(r"\w[\w.-]{0,99}")
MAX_SECONDS = timedelta(days=100 * 365).total_seconds()


def seconds(option: str, duration: Duration, *, allow_zero: bool = False) -> float:
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise DefinitionError(f"{option} takes seconds or a timedelta, not {duration!r}.")
    if not 0 <= value <= MAX_SECONDS or (value == 0 and not allow_zero):
        least = "zero or more" if allow_zero else "more than zero"
        raise DefinitionError(f"{option} must be {least} and under 100 years, not {duration!r}.")
    return float(value)


def optional_seconds(option: str, duration: Duration | None) -> float | None:
    return None if duration is None else seconds(option, duration)


def as_list(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def count(option: str, value: object, most: int = 1_000_000) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= most:
        raise DefinitionError(f"{option} takes a whole number from 1 to {most}, not {value!r}.")
    return value


def to_nanos(option: str, amount: Money) -> int:
    """Convert money to billionths, so that sums are exact."""
    with contextlib.suppress(ArithmeticError, ValueError):
        if 0 <= (exact := Decimal(str(amount))) <= 10**9:
            return math.ceil(exact * 10**9)
    raise DefinitionError(f"{option} takes an amount from 0 to 1000000000, not {amount!r}.")


@dataclass(frozen=True, init=False)
class Retry:
    """At most `attempts` tries, the first included. The wait doubles from `delay` up."""

    attempts: int
    delay: float
    max_delay: float

    def __init__(
        self, attempts: int = 5, *, delay: Duration = 0.5, max_delay: Duration = 300
    ) -> None:
        object.__setattr__(self, "attempts", count("Retry(attempts=)", attempts))
        for name, value in (("delay", delay), ("max_delay", max_delay)):
            object.__setattr__(self, name, seconds(f"Retry({name}=)", value, allow_zero=True))


def backoff(retry: Retry, attempt: int) -> float:
    """Seconds to wait after that attempt: between half and all of the doubled delay."""
    doubled = math.ldexp(retry.delay, min(attempt - 1, 64))
    return min(doubled, retry.max_delay) * random.uniform(0.5, 1)


@dataclass(frozen=True, init=False)
class Approval:
    """Requires approval of a tool's calls: always, or `when` a test of the arguments is true."""

    when: Callable[..., object] | None
    quorum: int
    expires: float | None

    def __init__(
        self,
        when: Callable[..., object] | None = None,
        *,
        quorum: int = 1,
        expires: Duration | None = None,
    ) -> None:
        if when is not None and not (callable(when) or isinstance(when, classmethod)):
            raise DefinitionError(
                f"Approval(when=) takes a function of the tool's arguments, not {when!r}."
            )
        object.__setattr__(self, "when", when)
        object.__setattr__(self, "quorum", count("Approval(quorum=)", quorum))
        object.__setattr__(self, "expires", optional_seconds("Approval(expires=)", expires))


@dataclass(frozen=True, init=False)
class Rate:
    """At most `calls` attempts start in any `per` seconds, across all workers."""

    calls: int
    per: float

    def __init__(self, calls: int, per: Duration = 1) -> None:
        object.__setattr__(self, "calls", count("Rate(calls=)", calls))
        object.__setattr__(self, "per", seconds("Rate(per=)", per))


@dataclass(frozen=True, init=False)
class Budget:
    """What a task and its children may use in all before it is blocked for a person to look at.

    `running` counts only time on a worker. `repeats` is how many calls in a row may bring nothing
    new: the same step with the same result, or the same tool with the same arguments.
    """

    calls: int
    tokens: int
    cost: Decimal
    running: float
    repeats: int

    def __init__(
        self,
        *,
        calls: int = 250_000,
        tokens: int = 100_000_000,
        cost: Money = 1000,
        running: Duration = timedelta(hours=24),
        repeats: int = 100,
    ) -> None:
        for name, value in (("calls", calls), ("tokens", tokens), ("repeats", repeats)):
            object.__setattr__(self, name, count(f"Budget({name}=)", value, most=10**15))
        to_nanos("Budget(cost=)", cost)
        object.__setattr__(self, "cost", Decimal(str(cost)))
        object.__setattr__(self, "running", seconds("Budget(running=)", running))


def budget_limits(budget: Budget) -> dict[str, int]:
    """The limits in the whole units that the ledger counts."""
    return {
        "calls": budget.calls,
        "tokens": budget.tokens,
        "cost_nanos": to_nanos("Budget(cost=)", budget.cost),
        "running_ms": math.ceil(budget.running * 1000),
        "repeats": budget.repeats,
    }
