"""Chooses a field for each part of a schema, and fills it with what was sent."""

import json
from typing import Any
from urllib.parse import quote

from django.http import QueryDict

from console.http.pages import shapes
from console.http.pages.schema_forms import dates, numbers
from console.http.pages.schema_forms.fields import (
    ChoiceInput,
    ChoiceOption,
    LinesInput,
    ObjectInput,
    Reader,
    RowsInput,
    SchemaField,
    TextInput,
)
from counterfoil import codec

JsonSchema = dict[str, Any]

_DEEPEST = 4
_MOST_FIELDS = 400  # Further ones become boxes of JSON, since Django accepts 1,000 values at most.
_MOST_ROWS = 50
_SHORT_TEXT = 200


class FieldBuilder:
    def __init__(self, document: JsonSchema, data: QueryDict) -> None:
        self._document, self._data = document, data
        self._count = 0
        self.has_rows = False

    def field(
        self, given: Any, name: str, label: str, *, required: bool, within: tuple[int, ...] = ()
    ) -> SchemaField:
        """Build a field. `within` identifies the enclosing objects, to stop a recursive schema."""
        self._count += 1
        schema, nullable = self._simplify(given)
        own = given if isinstance(given, dict) else {}
        default = own.get("default")
        common: dict[str, Any] = {
            "name": name,
            "label": str(own.get("title", label) if within else label),
            "help": str(schema.get("description", "")),
            "default": "" if default in (None, "", [], {}) else _words(default),
            "schema": self._with_definitions(given),
            "required": required,
            "nullable": nullable,
        }
        if options := self._options(schema):
            return ChoiceInput(**common, options=options, chosen=self._chosen(name))
        if scalar := self._scalar(schema):
            reader, hint = scalar
            is_prose = reader is str and "format" not in schema
            rows = 0
            if is_prose and schema.get("maxLength", _SHORT_TEXT + 1) > _SHORT_TEXT:
                rows = 1 if within else 4
            return TextInput(**common, typed=self._typed(name), reader=reader, hint=hint, rows=rows)
        if len(within) < _DEEPEST and (found := self._compound(schema, common, within)):
            return found
        shape = shapes.sketch(common["schema"])
        read = codec.parse_json
        return TextInput(
            **common, typed=self._typed(name), reader=read, hint="JSON", rows=3, shape=shape
        )

    def _compound(
        self, schema: JsonSchema, common: JsonSchema, within: tuple[int, ...]
    ) -> SchemaField | None:
        if self._has_members(schema, within):
            needed, inside = schema.get("required", ()), (*within, id(schema["properties"]))
            members = {
                key: self.field(
                    member,
                    f"{common['name']}.{quote(key, safe='', errors='replace').replace('.', '%2E')}",
                    key.replace("_", " ").capitalize(),
                    required=key in needed,
                    within=inside,
                )
                for key, member in schema["properties"].items()
            }
            return ObjectInput(**common, members=members)
        if schema.get("type") != "array" or "prefixItems" in schema:
            return None
        name, (item, nullable) = common["name"], self._simplify(schema.get("items"))
        if nullable:
            return None
        if options := self._options(item):
            return ChoiceInput(**common, options=options, chosen=self._chosen(name), many=True)
        if scalar := self._scalar(item):
            hint = ", ".join(filter(None, ("one on each line", scalar[1])))
            return LinesInput(
                **common, typed=self._typed(name), reader=scalar[0], hint=hint, rows=3
            )
        return self._rows(schema, common, within) if self._has_members(item, within) else None

    def _has_members(self, schema: JsonSchema, within: tuple[int, ...]) -> bool:
        """Whether it is an object whose properties are all known, and can each have a field."""
        members = schema.get("properties")
        if not isinstance(members, dict) or schema.get("additionalProperties", False) is not False:
            return False
        if not members and "additionalProperties" not in schema:
            return False
        fits = self._count + len(members) <= _MOST_FIELDS
        return (
            fits and id(members) not in within and set(schema.get("required", ())) <= set(members)
        )

    def _rows(self, schema: JsonSchema, common: JsonSchema, within: tuple[int, ...]) -> RowsInput:
        self.has_rows, name = True, common["name"]
        sent = self._data.get(f"rows of {name}", "")
        count = int(sent) if sent.isdecimal() and len(sent) < 4 else schema.get("minItems", 1)
        most = min(schema.get("maxItems", _MOST_ROWS), _MOST_ROWS)
        count = min(max(count, 1) + (self._data.get("add_row") == name), most)
        rows = [
            self.field(
                schema["items"],
                f"{name}.{number}",
                f"{common['label']} {number}",
                required=True,
                within=(*within, 0),
            )
            for number in range(1, int(count) + 1)
        ]
        return RowsInput(**common, rows=rows, can_grow=count < most)

    def _simplify(self, schema: Any) -> tuple[JsonSchema, bool]:
        """Follow references and remove null. Return the result, and whether null was allowed."""
        nullable = False
        for _ in range(10):
            if not isinstance(schema, dict):
                break
            rest = {k: v for k, v in schema.items() if k not in ("$ref", "anyOf", "oneOf", "allOf")}
            match schema:
                case {"$ref": str(reference)}:
                    schema = self._referred(reference) | rest
                case {"allOf": [dict(only)]}:
                    schema = only | rest
                case {"anyOf": list(options)} | {"oneOf": list(options)}:
                    others = [option for option in options if option != {"type": "null"}]
                    nullable |= len(others) < len(options)
                    if len(others) != 1 or not isinstance(others[0], dict):
                        return rest | {"anyOf": others}, nullable
                    schema = others[0] | rest
                case {"type": [str(kind), "null"] | ["null", str(kind)]}:
                    schema, nullable = schema | {"type": kind}, True
                case _:
                    return schema, nullable or schema.get("type") == "null"
        return {}, nullable

    def _referred(self, reference: str) -> JsonSchema:
        found: Any = self._document if reference.startswith("#") else {}
        for key in reference.split("/")[1:]:
            found = found.get(key, {}) if isinstance(found, dict) else {}
        return found if isinstance(found, dict) else {}

    def _with_definitions(self, schema: Any) -> JsonSchema:
        """Add the document's definitions to a field's schema, so that it can be checked alone."""
        if schema is self._document:
            return dict(schema)
        own: JsonSchema = schema if isinstance(schema, dict) and '"#"' not in _key(schema) else {}
        return own | {k: v for k, v in self._document.items() if k in ("$defs", "definitions")}

    def _options(self, schema: JsonSchema, depth: int = 0) -> list[ChoiceOption]:
        match schema:
            case {"const": value}:
                title = schema.get("title") if depth else None
                return [ChoiceOption(_key(value), str(title or _words(value)), value)]
            case {"enum": list(values)}:
                return [ChoiceOption(_key(value), _words(value), value) for value in values]
            case {"type": "boolean"}:
                return self._options({"enum": [True, False]})
            case {"anyOf": list(parts)} if depth < _DEEPEST:
                each = [self._options(self._simplify(part)[0], depth + 1) for part in parts]
                return [option for options in each for option in options] if all(each) else []
        return []

    def _scalar(self, schema: JsonSchema) -> tuple[Reader, str] | None:
        """Return the parser and the hint for a value that is typed on one line."""
        match schema:
            case {"anyOf": [{"type": "number"}, {"x-decimal": _}]}:
                return lambda typed: f"{numbers.read(typed):f}", "a number"
            case {"type": "number"} | {
                "anyOf": [{"type": "integer" | "number"}, {"type": "integer" | "number"}]
            }:
                return lambda typed: codec.parse_json(f"{numbers.read(typed):f}"), "a number"
            case {"type": "integer"}:
                return numbers.read_whole, "a whole number"
            case {"type": "string", "format": "date"}:
                return lambda typed: dates.read_date(typed).isoformat(), "such as 31 Dec 2026"
            case {"type": "string", "format": "time"}:
                return lambda typed: dates.read_time(typed).isoformat(), "such as 17:30"
            case {"type": "string", "format": "date-time"}:
                zone = self._data.get("zone", "")
                hint = "such as 31 Dec 2026 17:30, in your time zone unless you add another"
                return lambda typed: dates.read_moment(typed, zone).isoformat(), hint
            case {"type": "string", "format": str(form)} if form != "password":
                return str.strip, "such as P3D or PT1H30M" if form == "duration" else form
            case {"type": "string"}:
                return str, ""
        return None

    def _typed(self, name: str) -> str:
        return self._data.get(name, "").replace("\r\n", "\n")

    def _chosen(self, name: str) -> list[str]:
        return [key for key in self._data.getlist(name) if key]


def _key(value: Any) -> str:
    """Write an option as ASCII JSON, which a browser sends back unaltered."""
    return json.dumps(value, default=str)


def _words(value: Any) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_words(item)}" for key, item in value.items())
    return value if isinstance(value, str) and value.strip() else _key(value)
