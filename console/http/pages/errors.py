"""Error pages. They need no database, and hand back whatever was typed into a form."""

import contextlib
import logging
import re
import sys
from dataclasses import dataclass

from csp.utils import build_policy
from django.core.exceptions import DisallowedHost, RequestDataTooBig, SuspiciousOperation
from django.http import HttpRequest, HttpResponse
from django.http.multipartparser import MultiPartParserError
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

from ledger.errors import Refusal
from ledger.format.events import Damaged, TooNew
from ledger.store.database import Unreachable, reconnect

log = logging.getLogger(__name__)

_FREE_TEXT_FIELDS = re.compile(
    r"reason|message|value|policy|note|(answer|input|result|argument \d+)(\..+)?(?<!_zone)"
)
_TITLES = {400: "That cannot be read", 403: "Not allowed", 404: "Not found", 409: "Too late"}


@dataclass(frozen=True)
class ErrorPage:
    status: int
    title: str
    message: str
    advice: str = ""
    retry: bool = False  # Whether loading the same address again could help.


SIGNED_OUT = ErrorPage(
    403, "Your sign-in has expired", "Nothing was changed. Sign in and send it again.", retry=True
)
_NO_DATABASE = ErrorPage(
    503,
    "The database cannot be reached",
    "No new call starts while it is away, and tasks go on by themselves once it is back.",
    "If you had just sent a form, check whether it was recorded before you send it again.",
    retry=True,
)


def explain(error: Refusal | Damaged) -> ErrorPage:
    if isinstance(error, Refusal):
        return ErrorPage(error.status, _TITLES[error.status], str(error))
    log.error("%s", error)
    if isinstance(error, TooNew):
        return ErrorPage(500, "This release is too old", str(error), "Upgrade the web server.")
    return ErrorPage(
        500,
        "The record is damaged",
        str(error),
        "What is stored is not what was written, so nothing was changed. An admin or an auditor "
        "can see how far the damage goes with Check now, under Audit, Integrity and exports. "
        "It may need a backup.",
    )


def typed(request: HttpRequest) -> dict[str, str]:
    """Return the free text that was posted, so that the person can copy it from the page."""
    with contextlib.suppress(SuspiciousOperation, MultiPartParserError):
        return {
            k: v for k, v in request.POST.dict().items() if v and _FREE_TEXT_FIELDS.fullmatch(k)
        }
    return {}


def respond(request: HttpRequest, problem: ErrorPage) -> HttpResponse:
    context = {"problem": problem, "typed": typed(request), "here": request.get_full_path()}
    return HttpResponse(render_to_string("errors/bare.html", context), status=problem.status)


def send_elsewhere(request: HttpRequest, redirect: HttpResponse, why: ErrorPage) -> HttpResponse:
    """Redirect someone who must first sign in. A POST gets a page that keeps what was typed."""
    if getattr(request, "htmx", False):
        return HttpResponse(status=401)  # htmx would swap the other page into this one.
    return respond(request, why) if request.method == "POST" else redirect


class PageMiddleware(MiddlewareMixin):
    """Keeps pages out of caches, limits what they load, and explains a database that is away."""

    # The policy never varies. django-csp's own middleware would build it again for each response.
    _policy = build_policy()

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        response["Cache-Control"] = "no-store"
        response["Content-Security-Policy"] = self._policy
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, Unreachable):
            return None
        return database_away(request)


def database_away(request: HttpRequest) -> HttpResponse:
    reconnect()
    response = respond(request, _NO_DATABASE)
    response["Retry-After"] = "5"
    return response


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        message = (
            "Counterfoil answers only at its own address. To reach it at this one, set "
            "COUNTERFOIL_URL to it, such as https://counterfoil.example.com, and start it again."
        )
        return respond(request, ErrorPage(400, "This address is not allowed", message))
    too_big = isinstance(exception, RequestDataTooBig)
    cause = "The form is too large." if too_big else "The request is malformed."
    return respond(request, ErrorPage(400, _TITLES[400], f"{cause} Nothing was changed."))


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return respond(request, ErrorPage(403, _TITLES[403], "This account may not do that."))


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    problem = ErrorPage(
        403,
        "That form is out of date",
        "Nothing was changed. Load the page again, with cookies allowed, and send it once more.",
        "Behind a proxy, COUNTERFOIL_URL must be the address that the browser shows.",
        retry=True,
    )
    return respond(request, problem)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "There is no page at this address. Check that the whole link was copied."
    return respond(request, ErrorPage(404, _TITLES[404], message))


def too_many(request: HttpRequest) -> HttpResponse:
    return respond(request, ErrorPage(429, "Too many tries", "Wait a minute first.", retry=True))


def server_error(request: HttpRequest) -> HttpResponse:
    if isinstance(sys.exception(), Unreachable):  # In middleware, such as saving the session.
        return database_away(request)
    message = "The fault is in Counterfoil, and the web server's log has the details."
    return respond(request, ErrorPage(500, "Something went wrong", message, retry=True))
