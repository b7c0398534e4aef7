"""Makes a route of plain functions. A handler's signature is both its parser and its schema.

    def pause_task(actor: Actor, id: UUID, body: Reason) -> TaskDetail:
        '''The summary. Later paragraphs are the description.'''

A handler names what it needs: `actor`, `request`, each part of the path, `query` and `headers`
(`inputs.Parameters`), and `body` (`inputs.Body`). It returns an `answers.Output`, perhaps inside
`Created`, or else a `Text` or a `Download`. It refuses by raising. Permission is for the action
that it calls to check.
"""

from collections.abc import Callable
from typing import Any, get_type_hints

from django.http import HttpResponseBase
from django.urls import URLPattern, path
from pydantic import BaseModel
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.views import APIView

from console.http.api import openapi
from console.http.api import routing_inputs as inputs
from console.http.api.authentication import BearerToken
from console.http.api.outputs import JSON, Created, Download, Text, respond

Handler = Callable[..., BaseModel | Created[Any] | Text | Download]


class _View(APIView):
    authentication_classes = [BearerToken]

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """There is one format, so Accept is disregarded (RFC 9110, section 12.5.1)."""
        return JSONRenderer(), JSON


def route(pattern: str, *, public: bool = False, **handlers: Handler) -> URLPattern:
    """Each keyword is an HTTP method. A `public` route needs no token."""
    members: dict[str, Any] = {
        name: openapi.document(handler, public=public)(_method(handler))
        for name, handler in handlers.items()
    }
    members["http_method_names"] = [*handlers, *(["head"] if "get" in handlers else [])]
    if public:
        members |= {"authentication_classes": [], "permission_classes": []}
    view: type[APIView] = type("Route", (_View,), members)
    return path(pattern, view.as_view())


def _method(handler: Handler) -> Callable[..., HttpResponseBase]:
    hints = get_type_hints(handler)

    def method(view: APIView, request: Request, **ids: str) -> HttpResponseBase:
        http = request._request
        given: dict[str, Any] = {
            name: text if hints[name] is str else inputs.read_id(text) for name, text in ids.items()
        }
        given |= {"actor": request.auth, "request": http}
        given["query"] = inputs.read_query(http, hints.get("query", inputs.Parameters))
        if "headers" in hints:
            given["headers"] = inputs.read_headers(http, hints["headers"])
        if "body" in hints:
            given["body"] = inputs.read_body(http, hints["body"])
        answer = handler(**{name: given[name] for name in hints if name != "return"})
        if isinstance(answer, HttpResponseBase):
            return answer
        if not isinstance(answer, Created):
            return respond(answer)
        response = respond(answer.body, 201)
        response["Location"] = answer.location
        return response

    return method
