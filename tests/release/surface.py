"""What programs may rely on, and whether it still holds. Run this module to record additions.

Each kind of surface has a file with a line for each subject. A word after the tab is something that
the subject offers, and must go on offering. One that starts with `!` is something that it demands
of its caller, and a recorded subject may demand nothing new. `name??value` is a default, and
`name<=number` a limit, which may rise.
"""

import argparse
import ast
import dataclasses
import importlib
import inspect
import json
import os
import re
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, get_args, get_origin
from uuid import uuid4

import msgspec.inspect

FOLDER = Path(__file__).with_name("surface")
PROJECT = Path(__file__).resolve().parents[2]
FRAMEWORKS = ("autogen", "langchain", "openai_agents", "pydantic_ai")
MODULES = ("", ".http", ".memory", ".testing", *(f".frameworks.{name}" for name in FRAMEWORKS))
_PLAIN = (bool, int, float, str, type(None))
_PROTOCOLS = ("__call__", "__enter__", "__aenter__", "__iter__", "__await__")


def signature(function):
    words = set()
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        name, kind, default = parameter.name, parameter.kind, parameter.default
        if kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            words.add("*" if kind is parameter.VAR_POSITIONAL else "**")
            continue
        if kind is parameter.POSITIONAL_ONLY:
            name = f"#{place}"
        words.add(f"{name}#{place}" if kind is parameter.POSITIONAL_OR_KEYWORD else name)
        if default is parameter.empty:
            words.add(f"!{name}")
        elif isinstance(default, _PLAIN):
            words.add(f"{name}={default!r}".replace(" ", "_"))
        elif isinstance(default, timedelta):
            words.add(f"{name}={default.total_seconds():g}")
        if kind is parameter.POSITIONAL_OR_KEYWORD:
            words.add(name)
    return words | ({"async"} if inspect.iscoroutinefunction(function) else set())


def _is_own_field(node):
    return isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self"


def _class(subject, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("counterfoil")]
    bases = (base.__name__ for base in cls.__mro__[1:] if issubclass(base, BaseException))
    words = {f"is:{name}" for name in bases}
    words |= {f"code={cls.code}"} if isinstance(vars(cls).get("code"), str) else set()
    if dataclasses.is_dataclass(cls):
        words |= {f".{field.name}" for field in dataclasses.fields(cls) if field.name[0] != "_"}
    for base in (base for base in ours if base.__module__ != "counterfoil"):  # Plain dataclasses.
        assigned = (n for n in ast.walk(ast.parse(inspect.getsource(base))) if _is_own_field(n))
        words |= {f".{node.attr}" for node in assigned if node.attr[0] != "_"}
    # The engine makes the others, so how they are made is no promise.
    if cls.__name__ in _MADE_BY_USERS:
        words |= signature(cls)
    for name in {name for base in ours for name in vars(base)}:
        if name[0] != "_" or name in _PROTOCOLS:
            words.add(f".{name}")
            if inspect.isfunction(member := getattr(cls, name, None)) and name[0] != "_":
                yield f"{subject}.{name}", signature(member.__get__(cls))
    yield subject, words


_MADE_BY_USERS = (
    *("Absent", "Approval", "Bench", "Budget", "Client", "Continue", "Found", "Guard"),
    *("Inconclusive", "NotExecuted", "Partial", "Price", "Rate", "Retry", "Usage"),
)
_HOOKS = {
    "Tool": ("readback", "before", "describe", "verify", "compensate"),
    "Agent": ("check_result", "check_turn", "migrate"),
}


def sdk():
    for module in (importlib.import_module(f"counterfoil{name}") for name in MODULES):
        for name in module.__all__:
            subject, value = f"{module.__name__}.{name}", getattr(module, name)
            if inspect.isclass(value):
                yield from _class(subject, value)
            else:
                yield subject, signature(value) if callable(value) else set()
    from counterfoil._definitions import decorators

    for owner, hooks in _HOOKS.items():
        for name in hooks:
            hook = getattr(getattr(decorators, owner), name)
            yield f"@{owner.lower()}.{name}", signature(hook.__get__(object()))


def commands(parser=None):
    from console.cli import main

    parser, words, place = parser or main.parser(), set(), 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from commands(command)
            continue
        place += not action.option_strings
        for name in action.option_strings or [f"#{place}"]:
            words |= {name, *(f"{name}:{choice}" for choice in action.choices or ())}
            words |= {f"!{name}"} if action.required else set()
            words |= {f"{name}:value"} if action.option_strings and action.nargs != 0 else set()
            if isinstance(action, argparse._AppendAction):
                words.add(f"{name}:repeats")
            if action.default and action.default is not argparse.SUPPRESS:
                words.add(f"{name}={action.default}")
    yield parser.prog, words


def settings():
    from console.environment import Environment

    for field in Environment.model_fields.values():
        yield field.alias, _model_field("value", field)


def _model_field(name, field):
    words = {name, *([f"!{name}"] if field.is_required() else ())}
    if get_origin(field.annotation) is Literal:
        words |= {f"{name}={choice}" for choice in get_args(field.annotation)}
    if isinstance(field.default, (*_PLAIN, tuple)):
        words.add(f"{name}??{field.default!r}".replace(" ", "_"))
    return words


def policy():
    from approvals.policy import conditions, rules

    tables = {
        "policy": rules.Policy,
        "agent": rules.AgentLimit,
        "rule": rules.Rule,
        "rule.cap": rules.Cap,
        "rule.stages": rules.StageSpec,
        "rule.trip": rules.Trip,
    }
    for subject, table in tables.items():
        yield subject, set().union(*(_model_field(*field) for field in table.model_fields.items()))
    yield "rule.when", {f"operator:{name}".replace(" ", "_") for name in conditions._OPERATORS}


def metrics():
    """Each is one word with its labels, since a further label would break a query that joins."""
    from console.health.metrics import _Visible
    from ledger.access.actors import COMMAND_LINE

    for family in _Visible(COMMAND_LINE).collect():
        yield family.name, {f"{family.type}({','.join(sorted(family._labelnames))})"}


def _paths(node, path=""):
    if isinstance(node, dict):
        return {found for key, child in node.items() for found in _paths(child, f"{path}.{key}")}
    if isinstance(node, list):
        return {found for child in node for found in _paths(child, f"{path}[]")}
    return {f"{path[1:]}:{type(node).__name__}"}


def webhooks():
    from console.notifications import kinds, wording
    from console.notifications.models import Delivery

    notice = kinds.Notice("Title", "Advice", "/", bool, "agent", "tool", uuid4())

    def body(kind, format):
        delivery = Delivery(kind=kind, created_at=datetime.now(UTC))
        return json.loads(wording.webhook_body(delivery, notice, format, "Summary"))

    for standard in (body(kind, "standard") for kind in (*kinds.KINDS, kinds.TEST)):
        yield standard["type"], _paths(standard)
    yield "slack", _paths(body(kinds.TEST, "slack"))


def _type(schema):
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if forms := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return "|".join(sorted(set(map(_type, forms))))
    kind = schema.get("type", "any")
    return f"[{_type(schema.get('items', {}))}]" if kind == "array" else str(kind).replace(" ", "")


def _within(node, key):
    """Every value of that key, at any depth."""
    if isinstance(node, dict):
        yield from [node[key]] if key in node else ()
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _within(child, key)


def _field(name, schema):
    choices = [*(c for enum in _within(schema, "enum") for c in enum), *_within(schema, "const")]
    words = {f"{name}:{_type(schema)}", *(f"{name}={choice}" for choice in choices)}
    for bound in ("maximum", "maxLength", "maxItems"):
        words |= {f"{name}<={int(most)}" for most in _within(schema, bound)}
    if isinstance(default := schema.get("default"), _PLAIN) and default is not None:
        words.add(f"{name}??{default!r}".replace(" ", "_"))
    return words


def api(document=None):
    from console.reference.api import get_schema

    document = document or get_schema().root
    schemas, sent = document["components"]["schemas"], set()

    def note_sent(node):
        for name in {ref.rpartition("/")[2] for ref in _within(node, "$ref")} - sent:
            sent.add(name)
            note_sent(schemas[name])

    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            words, body = {operation["operationId"]}, operation.get("requestBody", {})
            note_sent(body)
            words |= {f"body:{_type(schema)}" for schema in _within(body, "schema")}
            words |= {"!body"} if body.get("required") else set()
            for parameter in operation.get("parameters", ()):
                words |= _field(parameter["name"], parameter["schema"])
                words |= {f"!{parameter['name']}"} if parameter.get("required") else set()
            for status, answer in operation["responses"].items():
                if status.startswith("2"):
                    words |= {f"{status}:{_type(schema)}" for schema in _within(answer, "schema")}
            yield f"{method.upper()} {path}", words
    for name, schema in schemas.items():
        fields = schema.get("properties")
        words = set().union(*(_field(*field) for field in (fields or {"": schema}).items()))
        mark = "!" if name in sent else "always:"
        yield name, words | {mark + field for field in schema.get("required", ())}


def codes():
    """Those that the manual lists or the source spells out, with the status of each."""
    from ledger import errors

    manual = (PROJECT / "docs/reference/errors.md").read_text()
    for status, listed in re.findall(r"(?m)^\| (\d{3}) \| (.*?) \|", manual):
        yield from ((code, {status}) for code in re.findall(r"`(\w+)`", listed))
    for package in ("approvals", "console", "ledger", "workers"):
        for path in (PROJECT / package).rglob("*.py"):
            # Pages and commands show only the message, so their codes count only if documented.
            folders = path.relative_to(PROJECT).with_suffix("").parts
            is_hidden = bool({"views", "forms", "pages", "commands"}.intersection(folders))
            for call in ast.walk(ast.parse(path.read_text())):
                match call:
                    case ast.Call(ast.Name(kind), [ast.Constant(str(code)), _]) if (
                        status := getattr(getattr(errors, kind, None), "status", None)
                    ):
                        if not is_hidden or f"`{code}`" in manual:
                            yield code, {str(status)}
                    case ast.Call(
                        ast.Name("problem"), [ast.Constant(status), ast.Constant(code), _]
                    ):
                        yield code, {str(status)}


def stored(subject, struct):
    """Each form that a field may hold, since every one of them may be in some ledger."""
    words = set()
    for field in struct.fields:
        words |= {field.name, *([f"!{field.name}"] if field.required else ())}
        if isinstance(field.default, _PLAIN):
            words.add(f"{field.name}??{field.default!r}")  # What an event without it means.
        for name, form in _forms(field.name, field.type):
            if isinstance(form, msgspec.inspect.StructType):
                yield from stored(f"{subject}/{name}", form)
            elif isinstance(form, msgspec.inspect.LiteralType):
                words |= {f"{name}={value}" for value in form.values}
            else:
                words.add(f"{name}:{type(form).__name__.removesuffix('Type').lower()}")
    yield subject, words


def _forms(name, form):
    if isinstance(form, msgspec.inspect.UnionType):
        return [found for one in form.types for found in _forms(name, one)]
    inner = getattr(form, "item_type", None) or getattr(form, "value_type", None)
    return _forms(f"{name}[]", inner) if inner else [(name, form)]


def events():
    from ledger.format.events import Header
    from ledger.format.facts.base import TYPES

    for name, record in {"header": Header, **TYPES}.items():
        yield from stored(name, msgspec.inspect.type_info(record))


KINDS = {
    kind.__name__: kind
    for kind in (sdk, commands, settings, policy, api, codes, events, metrics, webhooks)
}


def current(kind):
    found = {}
    for subject, words in KINDS[kind]():
        found.setdefault(subject, set()).update(words)
    return found


def recorded(kind):
    lines = (FOLDER / f"{kind}.txt").read_text().splitlines()
    return {subject: set(words.split()) for subject, _, words in (s.partition("\t") for s in lines)}


def _relaxed(word, words):
    """Whether it is an upper bound that was raised or dropped."""
    name, bound, most = word.partition("<=")
    now = [int(new.partition("<=")[2]) for new in words if new.startswith(name + "<=")]
    return bool(bound) and (not now or max(now) >= int(most))


def breaks(old, new):
    found = []
    for subject, words in old.items():
        if subject not in new:
            found.append(f"{subject} is gone")
            continue
        lost, gained = sorted(words - new[subject]), sorted(new[subject] - words)
        lost = [word for word in lost if word[0] != "!" and not _relaxed(word, new[subject])]
        found += [f"{subject} no longer has {word}" for word in lost]
        found += [f"{subject} now needs {word[1:]}" for word in gained if word[0] == "!"]
    return found


def record():
    for kind in KINDS:
        path, now = FOLDER / f"{kind}.txt", current(kind)
        if path.exists() and (broken := breaks(recorded(kind), now)):
            sys.exit("\n".join(["These would break users' programs:", *broken]))
        lines = (f"{subject}\t{' '.join(sorted(now[subject]))}".rstrip() for subject in sorted(now))
        path.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    from console import startup

    with tempfile.TemporaryDirectory() as home:  # Metrics are read from a ledger.
        os.environ["COUNTERFOIL_HOME"] = home
        os.environ.pop("DATABASE_URL", None)
        startup.load_django()
        from console.install.schema import migrate

        with startup.database():
            migrate()
            record()
