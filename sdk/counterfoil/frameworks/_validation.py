"""Validates a tool's arguments only once, if validation runs any of the author's code.

A validator or a `default_factory` may give another result each time. So such a tool's validation
is a step of its own, whose result is the arguments that replay uses. An approver's edit is checked
by the same validators, which run only on the values that the edit changes.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from pydantic import BaseModel, ValidationError
from pydantic_core import PydanticCustomError

from counterfoil import codec
from counterfoil._definitions.tool import Tool
from counterfoil._errors import InvalidInput
from counterfoil._results import outcomes, redaction
from counterfoil._runtime.loop import complete
from counterfoil.frameworks._turns import Json
from counterfoil.protocol import Assignment, NotSent, Prepare, Prepared, Report

_CALLS_CODE = ("function-before", "function-after", "function-wrap", "function-plain")


def runs_code(schema: object) -> bool:
    """Whether validation by this pydantic-core schema calls a Python function."""
    if isinstance(schema, list | tuple):
        return any(map(runs_code, schema))
    if not isinstance(schema, dict):
        return False
    if isinstance(schema.get("type"), str) and (
        schema["type"] in _CALLS_CODE
        or schema.get("post_init")
        or schema.get("custom_init")
        or schema.get("default_factory", list) not in (list, dict, set)
    ):
        return True
    return any(runs_code(inner) for name, inner in schema.items() if name != "serialization")


def if_runs_code(model: object) -> type[BaseModel] | None:
    """Return the model, if it is a pydantic model whose validation calls a Python function."""
    if isinstance(model, type) and issubclass(model, BaseModel):
        return model if runs_code(model.__pydantic_core_schema__) else None
    return None


def json_object(given: str | Json) -> Json | None:
    """Parse a model's arguments, which may be JSON text. Return None unless they are an object."""
    try:
        arguments = json.loads(given or "{}") if isinstance(given, str) else given
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None


def dump_error(error: ValidationError) -> Json:
    """Return the error in a form that can be stored. Leave out the input, which may be secret."""
    found = [[fault["type"], list(fault["loc"]), fault["msg"]] for fault in error.errors()]
    return {"title": error.title, "faults": found}


def load_error(stored: Json, given: Json) -> ValidationError:
    details: Any = [
        {
            "type": PydanticCustomError(kind, message),
            "loc": tuple(where),
            "input": given.get(where[0]) if where else None,
        }
        for kind, where, message in stored["faults"]
    ]
    return ValidationError.from_exception_data(stored["title"], details, hide_input=True)


def check_edits(
    tool: Tool[..., Any], model: type[BaseModel] | None, check: Callable[[Json], Any] | None
) -> None:
    """Have `model` validate an edit's changes, and `check` accept the arguments that result."""
    perform = tool.perform

    def perform_checked(task: str, work: Assignment) -> Report:
        if not (isinstance(work, Prepare) and work.changes):
            return perform(task, work)
        try:
            if model:
                edited = _edited(model, codec.decode(work.arguments), codec.decode(work.changes))
                # No changes are left to apply, but the tool must still check it as an edit.
                work = replace(work, arguments=codec.encode(edited), changes=codec.encode({}))
            report = perform(task, work)
            if check and isinstance(report, Prepared):
                complete(check(codec.decode(report.arguments)))
        except Exception as refusal:
            unfit = InvalidInput(f"{tool.title} cannot take this: {_reason(refusal)}")
            refused = NotSent(outcomes.raised(unfit), retryable=False)
            return redaction.scrubbed(refused, work.arguments, tool.secret)
        return report

    vars(tool)["perform"] = perform_checked


def _edited(model: type[BaseModel], arguments: Json, changes: Json) -> Json:
    edited, validator = dict(arguments), cast(Any, model.__pydantic_validator__)
    for number, (name, value) in enumerate(changes.items(), 1):
        instance = model.model_construct(**edited)
        try:
            validator.validate_assignment(instance, name, value)
        except ValidationError as refusal:
            # A rule about several fields need hold only once all of the changes are made.
            if number == len(changes) or any(fault["loc"] for fault in refusal.errors()):
                raise
        edited[name] = getattr(instance, name)
    # A model's validator may have set other fields from the changed ones.
    return {name: getattr(instance, name, value) for name, value in edited.items()}


def _reason(refusal: Exception) -> str:
    if not isinstance(refusal, ValidationError):
        return str(refusal)
    found = [(".".join(map(str, fault["loc"])), fault["msg"]) for fault in refusal.errors()]
    return "; ".join(f"{where}: {message}" if where else message for where, message in found)
