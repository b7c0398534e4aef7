"""Validates ids, query strings, headers and bodies against pydantic models.

Nothing that a client sends is ignored or guessed at. An unknown or repeated name is refused, so
that a typing mistake cannot silently drop a filter or a limit.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeVar
from uuid import UUID

from django.core.exceptions import TooManyFieldsSent
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from rest_framework.request import Request

from counterfoil.codec import describe
from ledger.errors import Invalid, NotFound

M = TypeVar("M", bound=BaseModel)

FreeText = Annotated[str, Field(max_length=10_000)]

_UUID = TypeAdapter(UUID)
_FAULTS_SHOWN = 5


class Parameters(BaseModel):
    """A query string or headers. Each value arrives as text, and is converted to its type."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Body(BaseModel):
    """A JSON object. No value is converted to another type."""

    model_config = ConfigDict(
        strict=True, extra="forbid", use_attribute_docstrings=True, defer_build=True
    )


class Reason(Body):
    reason: FreeText = ""


class RequiredReason(Body):
    reason: FreeText = Field(min_length=1)


def quoted(value: object) -> str:
    return describe(value, limit=110)


def read_id(text: str) -> UUID:
    try:
        return _UUID.validate_python(text.strip())
    except ValidationError:
        raise NotFound("not_found", f"{quoted(text)} is not an id. Ids are UUIDs.") from None


@contextmanager
def referenced_by(kind: Literal["parameter", "field"], name: str) -> Iterator[None]:
    """Answer 400 if the block finds no object. A 404 is only for the object in the path."""
    try:
        yield
    except NotFound as absent:
        raise Invalid(f"invalid_{kind}", f"The {kind} {quoted(name)} is wrong. {absent}") from None


def read_query(request: Request, model: type[M]) -> M:
    try:
        request._request.encoding = "utf-8"  # Or Django uses the charset that the body declares.
        given = request.query_params
    except TooManyFieldsSent:
        raise Invalid("invalid_parameter", "There are too many parameters.") from None
    for name, values in given.lists():
        if len(values) > 1:
            message = f"The parameter {quoted(name)} is repeated. Give it once."
            raise Invalid("invalid_parameter", message)
    return _validate(model, given.dict(), "parameter")


def read_headers(request: Request, model: type[M]) -> M:
    given = {name: request.headers[name] for name in _names(model) if name in request.headers}
    return _validate(model, given, "header")


def read_body(request: Request, model: type[M], ignorable: Collection[str] = ()) -> M:
    """Validate the JSON body. A request without a body counts as an empty object.

    `ignorable` names fields that the model, which gets them as its context, may drop.
    """
    if not isinstance(request.data, dict):
        message = f"The body must be a JSON object. Its fields are: {', '.join(_names(model))}."
        raise Invalid("invalid_json", message)
    return _validate(model, dict(request.data), "field", ignorable)


def _names(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def _validate(
    model: type[M], given: Mapping[str, Any], kind: str, ignorable: Collection[str] = ()
) -> M:
    names = _names(model)
    unknown = [name for name in given if name not in names and name not in ignorable]
    if unknown and model.model_config.get("extra") == "forbid":
        choices = ", ".join(names) or "none"
        message = f"There is no {kind} {quoted(unknown[0])}. This route takes: {choices}."
        raise Invalid(f"invalid_{kind}", message)
    try:
        return model.model_validate(given, context=ignorable)
    except ValidationError as error:
        faults = [_explain(fault, kind) for fault in error.errors()[:_FAULTS_SHOWN]]
        raise Invalid(f"invalid_{kind}", " ".join(faults)) from None


def _explain(fault: Mapping[str, Any], kind: str) -> str:
    subject = f"The {kind} {quoted('.'.join(map(str, fault['loc'])))}"
    if fault["type"] == "missing":
        return f"{subject} is required."
    rule = fault["msg"].replace("Input should", "It should", 1).replace("dictionary", "object")
    return f"{subject} cannot be {quoted(fault['input'])}. {rule}."
