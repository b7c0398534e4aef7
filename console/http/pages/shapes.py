"""Describes a JSON Schema as an example with placeholders, for a person who must type a value."""

import json
from typing import Any

_DEEPEST = 4
_WORDS = {"string": "text", "integer": "whole number", "boolean": "true or false"}


def sketch(schema: dict[str, Any]) -> str:
    return _sketch(schema, schema.get("$defs", {}), 0)


def _sketch(schema: Any, definitions: dict[str, Any], depth: int) -> str:
    def inner(part: Any, deeper: int = 1) -> str:
        return _sketch(part, definitions, depth + deeper)

    if depth > _DEEPEST:
        return "…"
    match schema:
        case {"$ref": str(reference)}:
            return inner(definitions.get(reference.rpartition("/")[2]), 0)
        case {"const": only}:
            return json.dumps(only)
        case {"enum": list(choices)}:
            return " or ".join(map(json.dumps, choices))
        case {"anyOf": list(options)} | {"oneOf": list(options)}:
            return " or ".join(dict.fromkeys(inner(option, 0) for option in options))
        case {"properties": dict(fields)} if fields:
            indent, required = "  " * depth, schema.get("required", ())
            rows = [
                f"{indent}  {json.dumps(name)}: {inner(field)}"
                + ("" if name in required else " (optional)")
                for name, field in fields.items()
            ]
            return "{\n" + ",\n".join(rows) + f"\n{indent}}}"
        case {"type": "object"}:
            return f'{{"<name>": {inner(schema.get("additionalProperties"))}, …}}'
        case {"prefixItems": list(items)}:
            return f"[{', '.join(map(inner, items))}]"
        case {"type": "array"}:
            return f"[{inner(schema.get('items'))}, …]"
        case {"type": "null"}:
            return "null"
        case {"x-decimal": _}:
            return "<decimal as text>"
        case {"format": str(form)}:
            return f"<{form} as text>"
        case {"type": str(kind)}:
            return f"<{_WORDS.get(kind, kind)}>"
    return "<any JSON value>"
