"""Reads ids, query strings, headers and bodies. Nothing that was sent is ignored or guessed at."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, TypeVar
from urllib.parse import parse_qsl
from uuid import UUID

from django.http import HttpRequest
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from console.http.api.answers import JSON
from counterfoil import UnreadableValue
from counterfoil.codec import MAX_BYTES, describe, parse_json
from ledger.access.actors import Actor
from ledger.errors import Invalid, NotFound, Refusal

M = TypeVar("M", bound=BaseModel)
K = TypeVar("K")
T = TypeVar("T")

Words = Annotated[str, Field(max_length=10_000)]

_UUID = TypeAdapter(UUID)
_FAULTS_SHOWN = 5


class TooLarge(Refusal):
    status = 413


class NotJson(Refusal):
    status = 415


class Parameters(BaseModel):
    """A query string or headers. They arrive as text, which is converted."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class Body(BaseModel):
    """A JSON object. No value is converted to another type."""

    model_config = ConfigDict(
        strict=True, extra="forbid", use_attribute_docstrings=True, defer_build=True
    )
    LIMIT: ClassVar[int] = MAX_BYTES


class Reason(Body):
    reason: Words = ""


class RequiredReason(Body):
    reason: Words = Field(min_length=1)


def quoted(value: object) -> str:
    return describe(value, limit=110)


def read_id(text: str) -> UUID:
    try:
        return _UUID.validate_python(text.strip())
    except ValidationError:
        raise NotFound("not_found", f"{quoted(text)} is not an id. Ids are UUIDs.") from None


def referred(
    name: str, find: Callable[[Actor, K], T], actor: Actor, key: K, kind: str = "parameter"
) -> T:
    """What a parameter or a field refers to. A 404 is only for the object in the path."""
    try:
        return find(actor, key)
    except NotFound as absent:
        raise Invalid(f"invalid_{kind}", f"The {kind} {quoted(name)} is wrong. {absent}") from None


def read_query(request: HttpRequest, model: type[M]) -> M:
    # Not request.GET, which is decoded with whatever charset the Content-Type names.
    text = request.META.get("QUERY_STRING", "").encode("latin-1").decode(errors="replace")
    given: dict[str, str] = {}
    for name, value in parse_qsl(text, keep_blank_values=True):
        if name in given:
            message = f"The parameter {quoted(name)} is repeated. Give it once."
            raise Invalid("invalid_parameter", message)
        given[name] = value
    return _validate(model, given, "parameter")


def read_headers(request: HttpRequest, model: type[M]) -> M:
    given = {name: request.headers[name] for name in _names(model) if name in request.headers}
    return _validate(model, given, "header")


def read_body(request: HttpRequest, model: type[M]) -> M:
    """No body at all is an object with no fields."""
    limit = getattr(model, "LIMIT", MAX_BYTES)
    data = _content(request, limit)
    if data and request.content_type != JSON:
        sent = quoted(request.content_type) if request.content_type else "missing"
        raise NotJson(
            "unsupported_media_type",
            f"The body must be JSON, but its Content-Type is {sent}. "
            f"With curl, add -H 'Content-Type: {JSON}', or use --json in place of -d.",
        )
    try:
        given = parse_json(data, limit) if data else {}
    except UnreadableValue as error:
        raise Invalid("invalid_json", str(error)) from None
    if not isinstance(given, dict):
        message = f"The body must be a JSON object. Its fields are: {', '.join(_names(model))}."
        raise Invalid("invalid_json", message)
    return _validate(model, given, "field")


def _content(request: HttpRequest, limit: int) -> bytes:
    """Not request.body, whose limit is meant for forms, and which takes chunks for no body."""
    length = request.META.get("CONTENT_LENGTH") or ""
    declared = int(length) if length.isdecimal() else None
    _check_size(declared or 0, limit)
    try:
        if declared is None and request.META.get("wsgi.input_terminated"):
            data: bytes = request.META["wsgi.input"].read(limit + 1)
        else:
            data = request.read()
        whole = len(data) >= (declared or 0)
    except OSError:
        whole = False
    if not whole:
        raise Invalid("invalid_json", "The body was cut short. Send it again.")
    _check_size(len(data), limit)
    return data


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(
            "too_large",
            f"The body is larger than the limit of {limit >> 20} MiB. "
            "Keep large data elsewhere and pass a reference to it.",
        )


def _names(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def _validate(model: type[M], given: Mapping[str, Any], kind: str) -> M:
    names = _names(model)
    for name in given:
        if name not in names:
            choices = ", ".join(names) or "none"
            message = f"There is no {kind} {quoted(name)}. This route takes: {choices}."
            raise Invalid(f"invalid_{kind}", message)
    try:
        return model.model_validate(given)
    except ValidationError as error:
        faults = [_explain(fault, kind) for fault in error.errors()[:_FAULTS_SHOWN]]
        raise Invalid(f"invalid_{kind}", " ".join(faults)) from None


def _explain(fault: Mapping[str, Any], kind: str) -> str:
    subject = f"The {kind} {quoted('.'.join(map(str, fault['loc'])))}"
    if fault["type"] == "missing":
        return f"{subject} is required."
    rule = fault["msg"].replace("Input should", "It should", 1).replace("dictionary", "object")
    return f"{subject} cannot be {quoted(fault['input'])}. {rule}."
