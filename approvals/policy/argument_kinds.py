"""Reads from a tool's schema which kinds of value a condition could find in an argument."""

from collections.abc import Sequence
from typing import Any

from approvals.policy import conditions

_ANY = frozenset(["number", "text", "boolean"])
_OF_TYPE = {"integer": "number", "number": "number", "string": "text", "boolean": "boolean"}
_NOT_TEXT = ("date", "date-time", "time", "duration", "binary", "base64", "base64url")
"""JSON has these as strings, but a condition sees a date or bytes, which it cannot compare."""
_DEEPEST = 50


def at(schema: Any, path: str) -> frozenset[str]:
    """The kinds that the value at a dotted path may have. All of them, if the schema is silent."""
    return _kinds(schema, schema, path.split("."), 0)


def _kinds(root: Any, schema: Any, path: Sequence[str], depth: int) -> frozenset[str]:
    def inner(part: Any, rest: Sequence[str] = path) -> frozenset[str]:
        return _kinds(root, part, rest, depth + 1)

    if not isinstance(schema, dict) or depth > _DEEPEST:
        return frozenset() if schema is False else _ANY
    if "$ref" in schema:
        return inner(root.get("$defs", {}).get(str(schema["$ref"]).removeprefix("#/$defs/")))
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return frozenset().union(*map(inner, choices))
    types = schema.get("type") or []
    types = [types] if isinstance(types, str) else types
    if path:
        fields = schema.get("properties", {})
        if types and "object" not in types:
            return frozenset()
        # A class lists its fields and has no others, unless it says so.
        others = schema.get("additionalProperties", not fields)
        return inner(fields.get(path[0], others), path[1:])
    if "x-decimal" in schema:
        return frozenset(["number"])
    if schema.get("format") in _NOT_TEXT:
        return frozenset()
    if types:
        return frozenset(_OF_TYPE[name] for name in types if name in _OF_TYPE)
    if "enum" in schema:
        return frozenset(found[0] for found in map(conditions.scalar, schema["enum"]) if found)
    return _ANY
