"""Checks a call's arguments against the upstream's schema, and says which calls are the same."""

import json
import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from counterfoil import codec
from ledger import schemas
from ledger.errors import Invalid

_ALLOW_MORE = {"additionalProperties", "patternProperties", "unevaluatedProperties", "$ref"}
_COMBINE = {"allOf", "anyOf", "oneOf", "if", "dependentSchemas", "dependencies"}


def as_sent(value: Any) -> Any:
    """The value as the upstream will get it, so that what is approved is what is sent.

    Our JSON reader keeps a long fraction exact, but MCP's libraries carry only floats.
    """
    if isinstance(value, dict):
        return {as_sent(key): as_sent(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_sent(item) for item in value]
    if isinstance(value, Decimal):
        if not math.isfinite(number := float(value)):
            raise Invalid("invalid_input", "A number in the arguments is too large to send.")
        return number
    if isinstance(value, str) and not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            message = "Text in the arguments has half of a surrogate pair, so it cannot be sent."
            raise Invalid("invalid_input", message) from None
    is_json = isinstance(value, str | int | float | None)
    return value if is_json else codec.plain(codec.encode(value))  # An edit may give a date.


def check(tool: Mapping[str, Any], arguments: Mapping[str, Any]) -> None:
    """`tool` is a definition from `listing`."""
    schema = tool["arguments"]
    # Most servers ignore an argument that they do not declare. It would mislead an approver, and
    # make a repeat look like a new call.
    if "properties" in schema and schema.keys().isdisjoint(_ALLOW_MORE | _COMBINE):
        schema = schema | {"additionalProperties": False}
    schemas.check(schema, arguments, "invalid_input", f"Tool {tool['name']} cannot take this")


def defaults(tool: Mapping[str, Any]) -> dict[str, Any]:
    properties = tool["arguments"].get("properties", {}).items()
    return {n: p["default"] for n, p in properties if isinstance(p, dict) and "default" in p}


def identity(tool: Mapping[str, Any], arguments: Mapping[str, Any]) -> str:
    """Equal for calls that differ only in order, in 5 against 5.0, or in spelling out a default."""
    usual = {name: _canonical(value) for name, value in defaults(tool).items()}
    given = {name: _canonical(value) for name, value in arguments.items()}
    return json.dumps({n: v for n, v in sorted(given.items()) if usual.get(n) != v})


def _canonical(value: Any) -> str:
    def whole(text: str) -> float | int:
        return int(number) if (number := float(text)).is_integer() else number

    return json.dumps(json.loads(json.dumps(value), parse_float=whole), sort_keys=True)


def title(name: str, arguments: Mapping[str, Any]) -> str:
    """One line for lists, such as "refund: order 1001, amount 250"."""
    shown = []
    for key, value in arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        shown.append(f"{key} {codec.shorten(' '.join(text[:200].split()), 60)}")
    return codec.shorten(f"{name}: {', '.join(shown)}" if shown else name, 160)
