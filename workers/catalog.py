"""Publishes what a worker's code defines, and checks values against what was published."""

import json
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from functools import partial
from itertools import islice
from typing import Any
from uuid import UUID

from django.db import transaction
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from pydantic import TypeAdapter
from referencing import Registry

from counterfoil._definitions import Definition as Declared
from ledger import writer
from ledger.database import query
from ledger.errors import Invalid, StartupError
from ledger.models import Agent, Definition
from ledger.pure import facts as f
from workers.models import Process


@transaction.atomic
def publish(
    worker: Process,
    agents: Mapping[str, Declared[..., Any]],
    tools: Mapping[str, Declared[..., Any]],
) -> None:
    query("SELECT FROM ledger_log FOR UPDATE")  # Workers that start together take turns.
    worker.agents = sorted(agents)
    worker.tools = {name: tool.__module__ for name, tool in tools.items()}
    _refuse_namesakes(worker)
    for declared in (*agents.values(), *tools.values()):
        kind, name, version = declared.kind, declared.name, declared.version
        fields = {"kind": kind, "name": name, "text": json.dumps(declared.document())}
        definition, new = Definition.objects.get_or_create(version=version, defaults=fields)
        if new:
            published = {"kind": kind, "name": name, "version": version}
            writer.record(worker.id, f.DefinitionPublished.model_validate(published))
        if kind == "agent":
            Agent.objects.update_or_create(name=name, defaults={"definition": definition})
    worker.beat()


def _refuse_namesakes(worker: Process) -> None:
    """A worker that shares an agent with us is another version of our code, and may differ."""
    for other in Process.alive("worker"):
        if set(other.agents).isdisjoint(worker.agents):
            for name, module in worker.tools.items():
                if other.tools.get(name, module) != module:
                    raise StartupError(
                        f"Two tools are named {name}: one in {module}, and one in "
                        f"{other.tools[name]} on the worker at {other.host}. They would share "
                        "business keys and policy, so give one another name=."
                    )


def _is_readable(adapter: TypeAdapter[Any], value: object) -> bool:
    """Read by pydantic, as the worker will read it."""
    return not isinstance(value, str) or adapter.validate_python(value) is not None


_FORMATS = FormatChecker(())
_TYPES = {"date": date, "date-time": datetime, "time": time, "duration": timedelta, "uuid": UUID}
for _name, _type in _TYPES.items():
    _FORMATS.checks(_name, ValueError)(partial(_is_readable, TypeAdapter(_type)))


def _decimal(validator: Any, schema: Any, value: object, _: Any) -> Iterator[ValidationError]:
    if not isinstance(value, str):
        return
    try:
        number = Decimal(value)
    except InvalidOperation:
        number = None
    if number is None or not number.is_finite():
        yield ValidationError(f'{value!r} is not a decimal number such as "1250.50"')
    else:
        yield from validator.descend(number, schema)


_Validator = validators.extend(Draft202012Validator, {"x-decimal": _decimal})  # type: ignore[no-untyped-call]


def check(schema: dict[str, Any], value: object, code: str, subject: str) -> None:
    validator = _Validator(schema, format_checker=_FORMATS, registry=Registry())
    try:
        faults = [_describe(error) for error in islice(validator.iter_errors(value), 5)]
    except (ArithmeticError, TypeError, ValueError):
        faults = ["a number in it is too large or too exact to be checked"]
    if faults:
        raise Invalid(code, f"{subject}: {'; '.join(faults)}.")


def _describe(error: ValidationError) -> str:
    while error.context:  # Of several alternatives, report the one that came closest.
        error = max(error.context, key=lambda e: (len(e.path), e.validator != "type"))
    message = error.message
    if error.validator == "additionalProperties" and isinstance(error.schema, Mapping):
        message += f" (it takes: {', '.join(error.schema.get('properties', ())) or 'nothing'})"
    if len(message) > 300:
        message = f"{message[:100]} … {message[-200:]}"
    where = ".".join(map(str, error.absolute_path))
    return f"{where[:100]}: {message}" if where else message
