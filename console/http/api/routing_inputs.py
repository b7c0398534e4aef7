"""What `routing.route` reads requests with."""

from typing import TypeVar
from urllib.parse import parse_qsl

from django.http import HttpRequest
from pydantic import BaseModel

from console.http.api.formats import JSON, NotJson, TooLarge
from console.http.api.inputs import Parameters, _names, _validate, quoted, read_id
from counterfoil import UnreadableValue
from counterfoil.codec import MAX_BYTES, parse_json
from ledger.errors import Invalid

__all__ = ["Parameters", "read_body", "read_headers", "read_id", "read_query"]
M = TypeVar("M", bound=BaseModel)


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
