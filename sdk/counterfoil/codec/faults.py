"""The codec's errors. Each collects its path in the value as it unwinds, so success is free."""

from typing import Self

from counterfoil._errors import UnreadableValue, UnstorableValue
from counterfoil.codec.description import describe
from counterfoil.codec.escapes import reveal, shorten

_STEPS_SHOWN = 12
RESTORE = "Restore its earlier definition."


class CodecFault(Exception):
    """Why a value cannot be stored or read. It becomes one of the two public errors."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.cause = cause
        self.fix = fix
        self.steps: list[str] = []  # innermost first

    def at_key(self, key: object) -> Self:
        self.steps.append(f"[{describe(key, limit=60)}]")
        return self

    def at_field(self, name: str) -> Self:
        self.steps.append(f".{shorten(name, 60)}")
        return self

    def unstorable(self) -> UnstorableValue:
        return UnstorableValue(self._message("store"))

    def unreadable(self) -> UnreadableValue:
        return UnreadableValue(self._message("read"))

    def _message(self, verb: str) -> str:
        steps = self.steps[::-1]
        if len(steps) > _STEPS_SHOWN:
            steps[_STEPS_SHOWN // 2 : -_STEPS_SHOWN // 2] = ["…"]
        place = f" at {''.join(steps)}" if steps else ""
        return reveal(f"Cannot {verb} the value{place}: {shorten(self.cause, 500)}. {self.fix}")


def malformed(cause: str) -> CodecFault:
    return CodecFault(cause, "The bytes are damaged, or were not written by this version's codec.")


def raised(doing: str, error: Exception, fix: str) -> CodecFault:
    """The fault for an exception from code that is not ours."""
    if isinstance(error, RecursionError):
        fix = "Flatten the value, or make the call from a shallower stack."
    fault = CodecFault(f"{doing} raised {describe(error, limit=200)}", fix)
    fault.__cause__ = error
    return fault
