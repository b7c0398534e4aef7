"""Describes a handler to drf-spectacular, from the same annotations that parse its requests."""

import inspect
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints
from uuid import UUID

from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from pydantic import BaseModel

from console.http.api.outputs import JSON, Created, Download, Text
from console.http.api.problems import PROBLEM_JSON, Problem

_RESPONSE_HEADERS = {"Location": [201], "WWW-Authenticate": [401], "Retry-After": [429, 503]}


def document(handler: Callable[..., Any], *, public: bool) -> Callable[[Any], Any]:
    hints = get_type_hints(handler)
    summary, _, description = (inspect.getdoc(handler) or "").partition("\n\n")
    ids = {name: hint for name, hint in hints.items() if hint in (UUID, str) and name != "return"}
    refusals = [400, 429, 500]
    refusals += [] if public else [401, 403, 409, 503]
    refusals += [404] if ids else []
    refusals += [413, 415] if "body" in hints else []
    responses = dict(_successes(hints["return"]))
    responses |= {(status, PROBLEM_JSON): Problem for status in sorted(refusals)}
    return extend_schema(
        operation_id=handler.__name__,
        summary=summary,
        description=description or summary,
        parameters=[
            *(OpenApiParameter(name, hint, "path") for name, hint in ids.items()),
            *_parameters(hints.get("query"), "query"),
            *_parameters(hints.get("headers"), "header"),
            *(
                OpenApiParameter(name, str, "header", required=True, response=[*statuses])
                for name, statuses in _RESPONSE_HEADERS.items()
            ),
        ],
        request={JSON: hints["body"]} if "body" in hints else None,
        responses={
            key: OpenApiResponse(model, HTTPStatus(key[0]).phrase)
            for key, model in responses.items()
        },
    )


def _successes(hint: Any) -> Iterator[tuple[tuple[int, str], Any]]:
    for answer in get_args(hint) if get_origin(hint) is Union else [hint]:
        if get_origin(answer) is Created:
            yield (201, JSON), get_args(answer)[0]
        elif answer in (Text, Download):
            yield (200, answer.MEDIA_TYPE), str if answer is Text else bytes
        else:
            yield (200, JSON), answer


def _parameters(
    model: type[BaseModel] | None, location: Literal["query", "header"]
) -> Iterator[OpenApiParameter]:
    schema = model.model_json_schema() if model else {}
    for name, field in schema.get("properties", {}).items():
        description = field.pop("description", "")
        # A parameter is left out, never null.
        own = field["anyOf"][0] if field.get("default", ...) is None else field
        required = name in schema.get("required", ())
        yield OpenApiParameter(name, own, location, required, description)
