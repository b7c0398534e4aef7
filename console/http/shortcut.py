"""Takes a request that needs a token straight to its view, past the middleware of pages.

Sessions, CSRF, sign-in and messages mean nothing to such a request, and every call of a remote task
would pay for them. All the middleware that comes after this one in the settings is passed by.
"""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.urls import resolve

from console.http import durable_replies

TOKEN_PATHS = ("/api/", "/mcp/")


def middleware(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[..., HttpResponse]:
    to_view = durable_replies.middleware(_call_view)

    def answer(request: HttpRequest) -> HttpResponse:
        return (to_view if request.path_info.startswith(TOKEN_PATHS) else get_response)(request)

    return answer


def _call_view(request: HttpRequest) -> HttpResponse:
    match = request.resolver_match = resolve(request.path_info)
    response: HttpResponse = match.func(request, *match.args, **match.kwargs)
    return response
