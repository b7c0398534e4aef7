"""Chooses a field for each part of a schema."""

from dataclasses import replace
from typing import Any
from urllib.parse import quote

from django.http import QueryDict

from console.http.pages.schema_forms import fields, times
from console.http.pages.schema_forms.fields import (
    ABSENT,
    FieldSpec,
    JsonSchema,
    TypedField,
    in_words,
    option_key,
)
from console.http.pages.schema_forms.groups import TypedObject, TypedRows

MOST_CONTROLS = 400
"""Further fields become boxes of JSON. Django accepts 1,000 values, and a field sends up to two."""
_DEEPEST = 4
_MOST_ROWS = 50
_TIMES = {
    "date": times.TypedDate,
    "time": times.TypedTime,
    "date-time": times.TypedMoment,
    "local-date-time": times.TypedLocalMoment,
}


class FieldBuilder:
    """With `is_edit`, text that is cleared becomes empty text, and is not asked for."""

    def __init__(
        self,
        document: JsonSchema,
        data: QueryDict,
        most: int = MOST_CONTROLS,
        *,
        is_edit: bool = False,
    ) -> None:
        self._document, self._data, self._is_edit = document, data, is_edit
        self._room = most

    def field(
        self,
        given: Any,
        name: str,
        title: str,
        *,
        required: bool,
        value: Any = ABSENT,
        within: tuple[int, ...] = (),
    ) -> TypedField:
        """Build a field. `within` identifies the enclosing objects, to stop a recursive schema."""
        self._room -= 1
        simple, nullable = self._simplify(given)
        if simple.get("format") == "date-time" and times.without_zone(value):
            simple = simple | {"format": "local-date-time"}
        if within and isinstance(given, dict):
            title = str(given.get("title", title))
        spec = FieldSpec(
            name, title, self._with_definitions(given), simple, required, nullable, value
        )
        field: TypedField | None
        if options := self._options(simple):
            field = fields.TypedChoice(spec, options)
        else:
            field = self._scalar(spec, rows=1 if within or self._is_edit else 3)
            if field is None and len(within) < _DEEPEST:
                field = self._object(spec, within) or self._list(spec, within)
        return field if field and field.holds_its_value else fields.TypedJson(spec)

    def _scalar(self, spec: FieldSpec, rows: int = 1) -> TypedField | None:
        match spec.simple:
            case {"anyOf": [{"type": "number"}, {"x-decimal": _}]}:
                return fields.TypedNumber(spec, "decimal")
            case {"type": "number"} | {
                "anyOf": [{"type": "integer" | "number"}, {"type": "integer" | "number"}]
            }:
                return fields.TypedNumber(spec, "float")
            case {"type": "integer"}:
                return fields.TypedNumber(spec, "whole")
            case {"type": "string", "format": str(form)} if form in _TIMES:
                return _TIMES[form](spec)
            case {"type": "string"}:
                may_be_empty = self._is_edit and spec.is_filled
                return fields.TypedText(spec, rows=rows, may_be_empty=may_be_empty)
        return None

    def _object(self, spec: FieldSpec, within: tuple[int, ...]) -> TypedField | None:
        schema, values = spec.simple, spec.value if isinstance(spec.value, dict) else {}
        if not self._has_members(schema, within):
            return None
        members = {
            key: self.field(
                member,
                f"{spec.name}.{quote(key, safe='', errors='replace').replace('.', '%2E')}",
                key.replace("_", " ").capitalize(),
                required=key in schema.get("required", ()),
                value=values.get(key, ABSENT),
                within=(*within, id(schema["properties"])),
            )
            for key, member in schema["properties"].items()
        }
        return TypedObject(spec, members, self._data)

    def _has_members(self, schema: JsonSchema, within: tuple[int, ...]) -> bool:
        """Whether it is an object whose properties are all known, and can each have a field."""
        members = schema.get("properties")
        if not isinstance(members, dict) or schema.get("additionalProperties", False) is not False:
            return False
        if not members and "additionalProperties" not in schema:
            return False
        fits = len(members) <= self._room and id(members) not in within
        return fits and set(schema.get("required", ())) <= set(members)

    def _list(self, spec: FieldSpec, within: tuple[int, ...]) -> TypedField | None:
        if spec.simple.get("type") != "array" or "prefixItems" in spec.simple:
            return None
        item, nullable = self._simplify(spec.simple.get("items"))
        if nullable:
            return None
        if options := self._options(item):
            return fields.TypedChoice(spec, options, many=True)
        if item.get("format") in _TIMES or self._has_members(item, within):
            return self._rows(spec, within)
        line = self._scalar(FieldSpec(spec.name, spec.title, item, item, True, False))
        return line and fields.TypedLines(replace(spec, simple=spec.simple | {"items": item}), line)

    def _rows(self, spec: FieldSpec, within: tuple[int, ...]) -> TypedField:
        schema, values = spec.simple, spec.value if isinstance(spec.value, list) else []
        sent = self._data.get(f"rows of {spec.name}", "")
        count = int(sent) if sent.isdecimal() and len(sent) < 4 else schema.get("minItems", 1)
        most = int(min(schema.get("maxItems", _MOST_ROWS), _MOST_ROWS, max(self._room, 1)))
        count = min(
            int(max(count, len(values), 1)) + (self._data.get("add_row") == spec.name), most
        )
        rows = {
            str(index): self.field(
                schema["items"],
                f"{spec.name}.{index + 1}",
                f"{spec.title} {index + 1}",
                required=True,
                value=values[index] if index < len(values) else ABSENT,
                within=(*within, 0),
            )
            for index in range(count)
        }
        field = TypedRows(spec, rows, self._data)
        field.can_grow = count < most
        return field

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
        own: JsonSchema = (
            schema if isinstance(schema, dict) and '"#"' not in option_key(schema) else {}
        )
        return own | {k: v for k, v in self._document.items() if k in ("$defs", "definitions")}

    def _options(self, schema: JsonSchema, depth: int = 0) -> list[tuple[Any, str]]:
        match schema:
            case {"const": value}:
                title = schema.get("title") if depth else None
                return [(value, str(title or in_words(value)))]
            case {"enum": list(values)}:
                return [(value, in_words(value)) for value in values]
            case {"type": "boolean"}:
                return self._options({"enum": [True, False]})
            case {"anyOf": list(parts)} if depth < _DEEPEST:
                each = [self._options(self._simplify(part)[0], depth + 1) for part in parts]
                return [option for options in each for option in options] if all(each) else []
        return []
