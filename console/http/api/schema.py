"""Adds to drf-spectacular's OpenAPI document what every route has in common."""

from http import HTTPStatus
from typing import Any, Literal
from uuid import UUID

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiParameter
from pydantic import BaseModel

from console.http.api.authentication import BearerToken
from console.http.api.inputs import Parameters
from console.http.api.problems import PROBLEM_JSON, Problem

_HEADERS = {
    201: "Location",
    401: "WWW-Authenticate",
    429: "Retry-After",
    503: "Retry-After",
}


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerToken
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        where = "Make a token in the console, under Sign-in and tokens."
        return {"type": "http", "scheme": "bearer", "description": where}


class ApiSchema(AutoSchema):
    """The first paragraph of a handler's docstring is its summary, and the rest its description."""

    view: Any  # An `ApiViewSet`. DRF loads this class while that one is being defined.

    def get_summary(self) -> str:
        return super().get_description().partition("\n\n")[0]

    def get_description(self) -> str:  # type: ignore[override]
        return super().get_description().partition("\n\n")[2] or self.get_summary()

    def get_request_serializer(self) -> Any:
        return self.view.input_models.get("body")

    def get_override_parameters(self) -> list[Any]:
        described = [OpenApiParameter("id", UUID, "path")] if "{id}" in self.path else []
        models = self.view.input_models
        described += _parameters(models.get("query", Parameters), "query")
        return described + _parameters(models.get("headers", Parameters), "header")

    def get_operation(self, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
        """Add the problems that the route can answer with, and each status's phrase and header."""
        operation = super().get_operation(*args, **kwargs)
        if operation is None:
            return None
        statuses = [400, 429, 500]
        statuses += [401, 403, 409, 503] if "security" in operation else []
        statuses += [404] if "{" in self.path else []
        statuses += [413, 415] if "requestBody" in operation else []
        problem = self.resolve_serializer(Problem, "response").ref  # type: ignore[arg-type]
        for status in sorted(statuses):
            operation["responses"][str(status)] = {"content": {PROBLEM_JSON: {"schema": problem}}}
        for code, response in operation["responses"].items():
            response["description"] = HTTPStatus(int(code)).phrase
            if header := _HEADERS.get(int(code)):
                response["headers"] = {header: {"schema": {"type": "string"}, "required": True}}
        return operation

    def _is_list_view(self, serializer: Any = None) -> bool:
        """Never wrap a reply in an array. A list declares its whole `Page`."""
        return False


def _parameters(model: type[BaseModel], location: Literal["query", "header"]) -> list[Any]:
    """Describe each field of the model as one parameter."""
    schema, described = model.model_json_schema(), []
    for name, field in schema["properties"].items():
        description = field.pop("description", "")
        # An optional parameter is left out and is never null, so drop null from its type.
        type = field["anyOf"][0] if field.get("default", ...) is None else field
        required = name in schema.get("required", ())
        described.append(OpenApiParameter(name, type, location, required, description))
    return described
