"""The option values that the decorators take, checked when they are written."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from counterfoil._errors import DefinitionError

Duration = float | timedelta

LONGEST = timedelta(days=100 * 365).total_seconds()


def seconds(option: str, duration: Duration, *, allow_zero: bool = False) -> float:
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise DefinitionError(f"{option} takes seconds or a timedelta, not {duration!r}.")
    if not 0 <= value <= LONGEST or (value == 0 and not allow_zero):
        least = "zero or more" if allow_zero else "more than zero"
        raise DefinitionError(f"{option} must be {least} and under 100 years, not {duration!r}.")
    return float(value)


def _check_count(option: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= 1_000_000:
        raise DefinitionError(f"{option} takes a whole number from 1 to 1000000, not {value!r}.")


@dataclass(frozen=True, init=False)
class Retry:
    """At most `attempts` tries, the first included. The wait doubles from `delay` up."""

    attempts: int
    delay: float
    max_delay: float

    def __init__(
        self, attempts: int = 5, *, delay: Duration = 0.5, max_delay: Duration = 300
    ) -> None:
        _check_count("Retry(attempts=)", attempts)
        object.__setattr__(self, "attempts", attempts)
        for name, value in (("delay", delay), ("max_delay", max_delay)):
            object.__setattr__(self, name, seconds(f"Retry({name}=)", value, allow_zero=True))

    def wait_after(self, attempt: int) -> float:
        """Seconds to wait after that attempt: between half and all of the doubled delay."""
        doubled = math.ldexp(self.delay, min(attempt - 1, 64))
        return min(doubled, self.max_delay) * random.uniform(0.5, 1)


def as_retry(retry: Retry | int) -> Retry:
    return retry if isinstance(retry, Retry) else Retry(retry)


@dataclass(frozen=True, init=False)
class Approval:
    """A tool's own demand for approval: always, or `when` a test of its arguments holds."""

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
        if when is not None and not callable(when):
            raise DefinitionError(
                f"Approval(when=) takes a function of the tool's arguments, not {when!r}."
            )
        _check_count("Approval(quorum=)", quorum)
        lifetime = None if expires is None else seconds("Approval(expires=)", expires)
        object.__setattr__(self, "when", when)
        object.__setattr__(self, "quorum", quorum)
        object.__setattr__(self, "expires", lifetime)
