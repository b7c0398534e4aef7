"""Reads the OpenAPI document into what the reference shows."""

import functools
import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from console.reference.api import get_schema

Schema = dict[str, Any]

_BOUNDS = {
    "minimum": "at least {:,}",
    "maximum": "at most {:,}",
    "maxLength": "up to {:,} characters",
    "maxItems": "up to {:,} items",
}


@dataclass(frozen=True)
class Field:
    name: str
    kind: SafeString
    notes: list[str]
    description: SafeString


@dataclass(frozen=True)
class Operation:
    id: str
    method: str
    path: str
    summary: str
    description: SafeString
    inputs: dict[str, list[Field]]
    """By where they go: the path, the query, a header or the body."""
    answers: list[tuple[str, SafeString]]
    refusals: list[str]
    curl: str
    """The command's options, to follow its URL."""


@dataclass(frozen=True)
class Shape:
    name: str
    description: SafeString
    fields: list[Field]
    kind: SafeString


@dataclass(frozen=True)
class Subject:
    name: str
    operations: list[Operation]
    shapes: list[Shape]


@functools.cache
def subjects() -> dict[str, Subject]:
    """Each has every shape that it links to."""
    grouped: dict[str, list[tuple[str, str, Schema]]] = {}
    for path, methods in get_schema().root["paths"].items():
        for method, operation in methods.items():
            grouped.setdefault(operation["tags"][0], []).append((method.upper(), path, operation))
    return {
        name: Subject(
            name,
            [_operation(*found) for found in group],
            [_shape(shape) for shape in sorted(_reached([found[2] for found in group]))],
        )
        for name, group in sorted(grouped.items())
    }


def _operation(method: str, path: str, given: Schema) -> Operation:
    inputs: dict[str, list[Field]] = {}
    for one in given.get("parameters", ()):
        schema = one["schema"] | {"description": one.get("description", "")}
        field = _field(one["name"], schema, one.get("required", False))
        inputs.setdefault(one["in"], []).append(field)
    body = next(iter(given.get("requestBody", {}).get("content", {}).values()), None)
    if body:
        inputs["body"] = _fields(_resolved(body["schema"]))
    answers = [
        (status, _kind(content["schema"]) if "json" in media else escape(media))
        for status, response in given["responses"].items()
        for media, content in response["content"].items()
        if status < "400"
    ]
    more = given["description"] if given["description"] != given["summary"] else ""
    return Operation(
        given["operationId"],
        method,
        path,
        _prose(given["summary"]),
        _prose(more),
        inputs,
        answers,
        sorted(status for status in given["responses"] if status >= "400"),
        _curl(method, given, body and _resolved(body["schema"])),
    )


def _curl(method: str, given: Schema, body: Schema | None) -> str:
    options = [] if method == "GET" else [f"-X {method}"]
    if any(given.get("security", ())):
        options.append('-H "Authorization: Bearer $TOKEN"')
    for one in given.get("parameters", ()):
        if one["in"] == "query" and one.get("required"):
            options.append(f"-G -d {one['name']}={_sample(one['name'], one['schema'])}")
    if body:
        sample = {
            name: _sample(name, body["properties"][name]) for name in body.get("required", ())
        }
        options.append(f"--json {shlex.quote(json.dumps(sample))}")
    return "".join(f" \\\n  {option}" for option in options)


def _sample(name: str, schema: Schema) -> object:
    schema = _resolved(schema)
    if "enum" in schema:
        return schema["enum"][0]
    by_type = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}
    return by_type.get(str(schema.get("type")), name.upper())


def _shape(name: str) -> Shape:
    schema = _components()[name]
    fields = _fields(schema, mark_required=schema.get("additionalProperties") is False)
    return Shape(name, _prose(schema.get("description", "")), fields, _kind(schema))


def _fields(schema: Schema, mark_required: bool = True) -> list[Field]:
    required = schema.get("required", ()) if mark_required else ()
    return [_field(n, member, n in required) for n, member in schema.get("properties", {}).items()]


def _field(name: str, schema: Schema, required: bool) -> Field:
    own = schema.get("anyOf", [schema])[0]
    notes = ["required"] if required else []
    notes += [words.format(own[bound]) for bound, words in _BOUNDS.items() if bound in own]
    if schema.get("default") not in (None, "", [], {}):
        notes.append(f"default {json.dumps(schema['default'])}")
    return Field(name, _kind(schema), notes, _prose(schema.get("description", "")))


def _kind(schema: Any) -> SafeString:
    match schema:
        case {"$ref": reference}:
            return format_html('<a href="#{0}">{0}</a>', reference.rpartition("/")[2])
        case {"anyOf": options} | {"oneOf": options} | {"allOf": options}:
            return format_html_join(" | ", "{}", ([_kind(option)] for option in options))
        case {"enum": words}:
            return format_html_join(" | ", "{}", ([json.dumps(word)] for word in words))
        case {"const": word}:
            return escape(json.dumps(word))
        case {"type": "array"}:
            return format_html("list of {}", _kind(schema.get("items")))
        case {"type": "object", "additionalProperties": dict(values)} if values:
            return format_html("map of {}", _kind(values))
        case {"type": kind}:
            return escape(schema.get("format", kind))
    return escape("any JSON")


def _prose(text: str) -> SafeString:
    return mark_safe(re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)))


def _components() -> Schema:
    components: Schema = get_schema().root["components"]["schemas"]
    return components


def _resolved(schema: Schema) -> Schema:
    return _components()[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def _reached(operations: list[Schema]) -> set[str]:
    """A body's own fields are shown with its operation, so only what they refer to counts."""
    bodies = (c for o in operations for c in o.get("requestBody", {}).get("content", {}).values())
    roots = [[o.get("parameters"), o["responses"]] for o in operations]
    todo = set(_references([roots, [_resolved(body["schema"]) for body in bodies]]))
    found: set[str] = set()
    while todo:
        found |= todo
        todo = set(_references([_components()[name] for name in todo])) - found
    return found


def _references(value: object) -> Iterator[str]:
    if isinstance(value, dict) and isinstance(value.get("$ref"), str):
        yield value["$ref"].rpartition("/")[2]
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _references(inner)
