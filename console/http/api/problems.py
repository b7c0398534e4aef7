"""Turns every failure under /api/ into an RFC 9457 problem with a stable `code`."""

import logging
import re
from http import HTTPStatus
from typing import Any

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse
from django.urls import resolve
from django.utils.deprecation import MiddlewareMixin
from django.views.decorators.csrf import csrf_exempt
from rest_framework.exceptions import APIException, MethodNotAllowed

from console.http.api.formats import ModelRenderer
from console.http.api.outputs import Output
from counterfoil.codec import describe
from ledger.errors import CHECK_ADVICE, Refusal
from ledger.format.events import Damaged
from ledger.store.database import Unreachable, reconnect

logger = logging.getLogger(__name__)

PROBLEM_JSON = "application/problem+json"
PREFIX = "/api/v1/"
RETRY_SECONDS = 5
_TASK_IN_PATH = re.compile(rf"{PREFIX}(?:tasks|remote)/([0-9a-f-]{{36}})")
_UNCERTAIN = "A change may or may not have been made: look, or repeat it with its Idempotency-Key."


class Problem(Output):
    """Why a request failed (RFC 9457)."""

    type: str
    title: str
    status: int
    code: str
    """Stable, for programs."""
    detail: str
    """The cause and the next move, for people."""


def problem(status: int, code: str, detail: str) -> HttpResponse:
    body = Problem(
        type="about:blank",
        title=HTTPStatus(status).phrase,
        status=status,
        code=code,
        detail=detail.encode(errors="backslashreplace").decode(),  # It may quote a lone surrogate.
    )
    content = ModelRenderer().render(body)
    return HttpResponse(content, PROBLEM_JSON, status, headers={"Cache-Control": "no-store"})


def handle(error: Exception, context: dict[str, Any]) -> HttpResponse:
    """DRF's exception handler. Middleware calls it too, so it returns a rendered response."""
    request = context["request"]
    match error:
        case Refusal():
            return problem(error.status, error.code, str(error))
        case MethodNotAllowed():
            allowed = ", ".join(context["view"].allowed_methods)
            return problem(405, "method_not_allowed", f"This route takes only {allowed}.")
        case APIException():
            response = problem(error.status_code, str(error.get_codes()), str(error.detail))
            if challenge := getattr(error, "auth_header", None):
                response["WWW-Authenticate"] = challenge
            if wait := getattr(error, "wait", None):
                response["Retry-After"] = str(wait)
            return response
        case Damaged():
            logger.error("The ledger is damaged. %s", error)
            return problem(409, "ledger_damaged", f"{error} {CHECK_ADVICE}")
        case _ if isinstance(error, Unreachable):
            logger.warning("The database cannot be reached: %s", error)
            reconnect()
            detail = f"The database cannot be reached. Try again shortly. {_UNCERTAIN}"
            response = problem(503, "database_unavailable", detail)
            response["Retry-After"] = str(RETRY_SECONDS)
            return response
    named = _TASK_IN_PATH.match(request.path_info)
    about = {"task": named[1]} if named else {}
    logger.error("%s %r failed", request.method, request.path, exc_info=error, extra=about)
    return problem(500, "internal_error", f"The server failed, and logged why. {_UNCERTAIN}")


@csrf_exempt
def unknown_route(request: HttpRequest) -> HttpResponse:
    trimmed = request.path_info.rstrip("/")
    if trimmed.startswith(PREFIX) and resolve(trimmed).func is not unknown_route:
        hint = "Leave out the trailing slash."
    else:
        hint = f"The routes are listed at {PREFIX}schema."
    path = describe(request.path, limit=200)
    return problem(404, "unknown_route", f"There is no route {path}. {hint}")


class ProblemMiddleware(MiddlewareMixin):
    """Answers the requests under /api/ that Django would otherwise refuse with an HTML page."""

    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        if not request.path_info.startswith("/api/"):
            return None
        try:
            request.get_host()
        except DisallowedHost:
            detail = "This server does not answer to that host. Set COUNTERFOIL_URL to its address."
            return problem(400, "unknown_host", detail)
        return None if request.path_info.startswith(PREFIX) else unknown_route(request)
