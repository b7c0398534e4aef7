"""A durable key-value store that all tasks share. Each read and write is in its task's ledger."""

from typing import Any

from counterfoil._errors import DefinitionError
from counterfoil._runtime import calls

__all__ = ["compare_and_set", "get", "set"]


def get(key: str, default: Any = None) -> Any:
    value = calls.operate("memory.get", {"key": _checked(key)})
    return default if value is None else value


def set(key: str, value: Any) -> None:
    """Store the value under the key. To empty the key, store None."""
    calls.operate("memory.set", {"key": _checked(key), "value": value})


def compare_and_set(key: str, expected: Any, value: Any) -> bool:
    """Write only if the key still holds `expected`, which is None for a key that is empty."""
    arguments = {"key": _checked(key), "expected": expected, "value": value}
    return bool(calls.operate("memory.compare_and_set", arguments))


def _checked(key: str) -> str:
    if not (isinstance(key, str) and key):
        raise DefinitionError(f"A memory key must be some text, not {key!r}.")
    return key
