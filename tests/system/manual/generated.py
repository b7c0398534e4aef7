"""The manual's tables that are made from the source. Run this module to write them again.

In a page, each table stands between the lines `<!-- generated: NAME -->` and `<!-- end -->`.
"""

import inspect
import json
import re

import msgspec.inspect as types

from tests.system.manual.pages import PROJECT, text

PAGES = ("docs/reference/events.md", "docs/protocol.md")
COMMAND = ".venv/bin/python -m tests.system.manual.generated"


def _table(titles, rows):
    rows = [titles, ["---"] * len(titles), *rows]
    return "".join(f"|{'|'.join(row)}|\n" for row in rows)


def _described(name, kind, default):
    has_default = isinstance(default, int | float | str) and default != ""
    return f"{name} ({kind}, default {json.dumps(default)})" if has_default else f"{name} ({kind})"


def _one_line(docstring):
    return " ".join((docstring or "").replace("\n- ", "<br>").split())


def _either(values):
    return "/".join(f"`{value}`" for value in values)


# Events


_FACT_TYPES = {
    types.BoolType: "boolean",
    types.DateTimeType: "time",
    types.FloatType: "number",
    types.IntType: "integer",
    types.StrType: "text",
    types.UUIDType: "id",
}


def _fact_type(form, nested):
    """Name the type. Add any record that it holds to `nested`."""
    match form:
        case types.UnionType():
            [other] = [one for one in form.types if not isinstance(one, types.NoneType)]
            return f"{_fact_type(other, nested)}, or null"
        case types.LiteralType():
            return _either(form.values)
        case types.VarTupleType():
            return f"list of {_fact_type(form.item_type, nested)}"
        case types.DictType():
            return "object"
        case types.StructType():
            nested += [] if form.cls in nested else [form.cls]
            return form.cls.__name__
    return _FACT_TYPES[type(form)]


def _facts_row(name, record, nested):
    assert record.__doc__, f"Give {record.__name__} a docstring that an auditor can read."
    facts = [
        _described(f"`{field.encode_name}`", _fact_type(field.type, nested), field.default)
        for field in types.type_info(record).fields
        if field.name != "parts"
    ]
    return [name, _one_line(inspect.cleandoc(record.__doc__)), "<br>".join(facts)]


def events(*modules):
    """The events of these modules of `ledger.format.facts`."""
    from ledger.format.facts import TYPES

    rows = [
        _facts_row(f"`{name}`", facts, [])
        for module in modules
        for name, facts in TYPES.items()
        if facts.__module__.endswith(f".{module}")
    ]
    return _table(["Type", "Meaning", "Facts"], rows)


def records():
    """The objects inside events' facts."""
    from ledger.format.facts import TYPES

    nested = []
    for name, facts in sorted(TYPES.items()):
        _facts_row(name, facts, nested)
    rows = [_facts_row(record.__name__, record, nested) for record in nested]  # The list grows.
    return _table(["Object", "Meaning", "Fields"], sorted(rows))


# The remote protocol


def _openapi():
    from console.reference.api import get_schema

    return get_schema().root


def _name(schema):
    return schema["$ref"].rpartition("/")[2]


def _operations(whose):
    """The routes that only a `runner` uses, or those that any `client` does."""
    for path, methods in _openapi()["paths"].items():
        route = path.partition("/remote/")[2].replace("{id}", "TASK")
        is_runners = route.startswith("runner/") or route in ("TASK/continue", "TASK/block")
        if route and is_runners == (whose == "runner"):
            post = methods["post"]
            request, reply = (
                _name(side["content"]["application/json"]["schema"])
                for side in (post["requestBody"], post["responses"]["200"])
            )
            yield route, post["summary"], request, reply


def routes(whose):
    rows = [[f"`{route}`", f"{does}.", *bodies] for route, does, *bodies in _operations(whose)]
    return _table(["Route", "Does", "Request", "Reply"], rows)


def _field_type(schema):
    if "$ref" in schema:
        return _name(schema)
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return _either(choices)
    if forms := schema.get("anyOf"):
        named = "/".join(_field_type(form) for form in forms if form.get("type") != "null")
        return f"{named}, or null" if {"type": "null"} in forms else named
    if schema.get("type") == "array":
        return f"list of {_field_type(schema['items'])}"
    if schema.get("format") == "uuid":
        return "id"
    return {"string": "text", None: "value"}.get(schema.get("type"), schema.get("type"))


def _field(name, schema, side, required):
    kind, about = _field_type(schema), _one_line(schema.get("description"))
    if side == "requests":
        name = f"**`{name}`**" if required else f"`{name}`"
        kind = kind if required else kind.removesuffix(", or null")
        words = _described(name, kind, schema.get("default"))
    else:
        words = f"`{name}` ({kind})"
    return f"{words}: {about}" if about else words


def _reached(names, schemas):
    """These schemas and all that they refer to, in the order in which a reader meets them."""
    found = []
    for name in names:
        inner = re.findall(r'schemas/(\w+)"', json.dumps(schemas[name]))
        found += [name, *_reached(inner, schemas)]
    return list(dict.fromkeys(found))


def bodies(whose, side):
    """Every `requests` or `replies` object of those routes, without what an earlier table has."""
    schemas = _openapi()["components"]["schemas"]

    def of(whose):
        place = 2 if side == "requests" else 3
        named = [operation[place] for operation in _operations(whose)]
        return _reached(["FromHolder", *named] if side == "requests" else named, schemas)

    rows = []
    for name in of(whose) if whose == "client" else [n for n in of(whose) if n not in of("client")]:
        schema = schemas[name]
        fields, lines = schema.get("properties", {}), [_one_line(schema.get("description"))]
        for base in ("FromHolder", "Standing"):
            shared = schemas[base]["properties"]
            if name != base and shared.keys() <= fields.keys():
                fields = {key: field for key, field in fields.items() if key not in shared}
                lines.append(f"All of {base}, and:")
        if forms := schema.get("oneOf"):
            lines.append(f"One of {', '.join(map(_name, forms))}.")
        required = schema.get("required", ())
        lines += [_field(key, field, side, key in required) for key, field in fields.items()]
        rows.append([name, "<br>".join(filter(None, lines))])
    return _table(["Object", "Fields"], rows)


TABLES = {table.__name__: table for table in (events, records, routes, bodies)}


def current(page):
    """The page's text, with each of its tables made afresh."""

    def table(match):
        name, *arguments = match[2].split()
        return f"{match[1]}\n{TABLES[name](*arguments)}\n{match[3]}"

    return re.sub(r"(<!-- generated: (.*?) -->\n).*?(<!-- end -->)", table, text(page), flags=re.S)


if __name__ == "__main__":
    from console.startup import load_django

    load_django()
    for page in PAGES:
        (PROJECT / page).write_text(current(page))
