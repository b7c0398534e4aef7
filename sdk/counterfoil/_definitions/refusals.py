"""The `refusals=` and `retryable=` options: what a provider's own exceptions mean."""

import inspect
import logging
from collections.abc import Callable, Sequence
from typing import Any, Literal

from counterfoil._errors import DefinitionError, Error

log = logging.getLogger("counterfoil")

ErrorTest = type[Exception] | Callable[[Any], object]
ErrorTests = ErrorTest | Sequence[ErrorTest]


class Refusals:
    def __init__(self, owner: str, refusals: ErrorTests, retryable: ErrorTests) -> None:
        self._owner = owner
        self._final = _checked(f"{owner}: refusals", refusals)
        self._retryable = _checked(f"{owner}: retryable", retryable)

    def require_evidence(self) -> None:
        """Refuse, for a tool, a class so broad that it says nothing of what the target did."""
        for broad in (Exception, OSError, ConnectionError, TimeoutError):
            if broad in (*self._final, *self._retryable):
                raise DefinitionError(
                    f"{self._owner}: {broad.__name__} can be raised after the target has acted, "
                    "so it cannot be a refusal. Name the errors that prove that nothing happened, "
                    "such as ConnectionRefusedError. For the rest, add idempotent= or a readback."
                )

    def kind_of(self, error: BaseException) -> Literal["final", "retryable"] | None:
        # Our own errors already say what they mean, as `http.Uncertain` does.
        if not isinstance(error, Exception) or isinstance(error, Error):
            return None
        final = [test for test in self._final if self._matches(test, error)]
        retryable = [test for test in self._retryable if self._matches(test, error)]
        if final and all(any(_is_narrower(f, r) for f in final) for r in retryable):
            return "final"
        return "retryable" if retryable else None

    def _matches(self, test: ErrorTest, error: Exception) -> bool:
        if isinstance(test, type):
            return isinstance(error, test)
        try:
            answer = test(error)
            return bool(answer) and not inspect.isawaitable(answer)
        except Exception as failure:
            # A function is given every exception, and may expect an attribute that this one lacks.
            names = self._owner, type(failure).__name__, type(error).__name__
            log.warning("%s: a test of errors raised %s for a %s, so it does not match.", *names)
            return False


def _is_narrower(one: ErrorTest, other: ErrorTest) -> bool:
    return isinstance(one, type) and isinstance(other, type) and other in one.__mro__[1:]


def _checked(option: str, given: Any) -> tuple[ErrorTest, ...]:
    tests = tuple(given) if isinstance(given, tuple | list | set | frozenset) else (given,)
    for test in tests:
        is_class = isinstance(test, type)
        if not (issubclass(test, Exception) if is_class else _takes_an_error(test)):
            raise DefinitionError(
                f"{option} takes exception classes, or a function that is given the exception and "
                f"returns True or False and is not async, not {test!r}."
            )
        if is_class and issubclass(test, Error):
            raise DefinitionError(
                f"{option} is for other libraries' errors. Leave out {test.__name__}, whose "
                "meaning is fixed, and raise cf.NotExecuted where nothing happened."
            )
    return tests


def _takes_an_error(test: Any) -> bool:
    if not callable(test) or inspect.iscoroutinefunction(test):
        return False
    try:
        inspect.signature(test).bind(None)
    except TypeError:
        return False
    except ValueError:
        pass  # Some built-in functions have no signature.
    return True
