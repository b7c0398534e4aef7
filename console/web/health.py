"""Probes for load balancers. They answer first, whatever the Host header, and need no sign-in."""

from collections.abc import Callable

from django import db
from django.http import HttpRequest, HttpResponse

from ledger.database import reconnect
from ledger.models import Log

Handler = Callable[[HttpRequest], HttpResponse]


def probes(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path == "/healthz":
            return _answer("ok", 200)
        if request.path == "/readyz":
            return _answer("ready", 200) if _has_ledger() else _answer("no database", 503)
        return get_response(request)

    return middleware


def _has_ledger() -> bool:
    try:
        return Log.objects.exists()
    except db.Error:
        reconnect()
        return False


def _answer(text: str, status: int) -> HttpResponse:
    headers = {"Cache-Control": "no-store"}
    return HttpResponse(f"{text}\n", "text/plain", status, headers=headers)
