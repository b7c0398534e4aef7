"""Runs a test once for each point at which its worker could die."""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import ParamSpec

from counterfoil._errors import DefinitionError
from counterfoil._variables import setting

P = ParamSpec("P")


@dataclass
class CrashPlan:
    """One run of a test, whose worker dies at boundary number `at`. With 0, it never dies."""

    at: int = 0
    passed: list[str] = field(default_factory=list)

    def dies_at(self, boundary: str) -> bool:
        self.passed.append(boundary)
        return len(self.passed) == self.at


current_plan: ContextVar[CrashPlan | None] = ContextVar("counterfoil_crash_plan", default=None)


def crash_everywhere(test: Callable[P, object]) -> Callable[P, None]:
    """Run the test as it is, and then again for each boundary, with the worker dying there.

    Every run must pass. Each makes its own `Bench`, and must also reset its own fakes.
    """
    if inspect.iscoroutinefunction(test):
        raise DefinitionError("A bench runs async agents by itself. Make the test a plain def.")

    @functools.wraps(test)
    def sweep(*args: P.args, **kwargs: P.kwargs) -> None:
        __tracebackhide__ = True
        with setting(current_plan, baseline := CrashPlan()):
            test(*args, **kwargs)
        if not baseline.passed:
            raise AssertionError("No agent ran, so nothing was crashed. Make a Bench in the test.")
        for number in range(1, len(baseline.passed) + 1):
            crash = CrashPlan(number)
            try:
                with setting(current_plan, crash):
                    test(*args, **kwargs)
            except BaseException as error:
                if len(crash.passed) >= number:
                    where = (
                        f"boundary {number} of {len(baseline.passed)}: {crash.passed[number - 1]}"
                    )
                    error.add_note(f"This passes with no crash. The worker died at {where}.")
                else:
                    error.add_note("This passed once, and failed when rerun. Reset its fakes.")
                raise

    return sweep
