"""Turns whatever user code returned or raised into something that can always be recorded."""

import traceback
from dataclasses import dataclass
from typing import Any

from counterfoil import _errors, codec
from counterfoil._errors import ChildFailed, Error, ResultNotStored, UnstorableValue
from counterfoil._http import retry_advice
from counterfoil.protocol import Described, Raised, ReadbackResult, Returned

_MAX_TEXT = 20_000


@dataclass(frozen=True)
class Found:
    """A readback's answer: the effect happened, and the agent gets this result."""

    result: Any = None


@dataclass(frozen=True)
class Absent:
    """A readback's answer: the target has no trace of the effect."""


@dataclass(frozen=True)
class Inconclusive:
    """A readback's answer: it cannot tell just now."""

    reason: str = ""


def returned(value: object) -> Returned | Described:
    try:
        return Returned(codec.encode(value))
    except UnstorableValue as error:
        return Described(f"{error} It was: {codec.describe(value)}")


def raised(error: BaseException) -> Raised:
    try:
        message = str(error)
        trace = "".join(traceback.format_exception(error))
    except Exception:
        message, trace = codec.describe(error), ""
    interrupt = error if isinstance(error, KeyboardInterrupt | SystemExit) else None
    words = type(error).__name__, message[:_MAX_TEXT], trace[-_MAX_TEXT:]
    advice = retry_advice.advice(error)
    return Raised(
        *words, _addresses(error), advice.retry_after, interrupt, permanent=advice.permanent
    )


def _addresses(error: BaseException) -> tuple[str, ...]:
    """List the calls whose errors led to this one. A retry of the task will make them again."""
    errors = [error]
    for known in errors:
        behind = [known.__cause__, *(known.others if isinstance(known, ChildFailed) else ())]
        if isinstance(known, BaseExceptionGroup):
            behind += known.exceptions
        elif _stands_for_its_context(known):
            behind.append(known.__context__)
        errors += [e for e in behind if e is not None and all(e is not seen for seen in errors)]
    # The scheduler gives a TimeoutError the address of the timer that caused it.
    found = (getattr(e, "address", None) for e in errors if isinstance(e, Error | TimeoutError))
    return tuple(address for address in found if isinstance(address, str))


def _stands_for_its_context(error: BaseException) -> bool:
    """Whether it was raised in place of the error that was being handled at the time.

    It was not if it has a cause of its own, or if the code had already made up for that error.
    """
    of_a_call = isinstance(error, Error | ResultNotStored) and error.address
    return not (of_a_call or error.__cause__ is not None or _errors.was_handled(error.__context__))


def reading(answer: object) -> ReadbackResult:
    match answer:
        case Found(result):
            return ReadbackResult("found", returned(result))
        case Absent():
            return ReadbackResult("absent")
        case Inconclusive(reason):
            return ReadbackResult("inconclusive", Raised("Inconclusive", str(reason)[:_MAX_TEXT]))
    message = (
        f"The readback returned {codec.describe(answer)}. "
        "It must return cf.Found(result), cf.Absent() or cf.Inconclusive()."
    )
    return ReadbackResult("inconclusive", Raised("TypeError", message))
