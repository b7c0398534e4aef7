"""Probes for load balancers. They answer first, whatever the Host header, and need no sign-in."""

from collections.abc import Callable

from django import db
from django.db.models.expressions import RawSQL
from django.http import HttpRequest, HttpResponse

from ledger.models import Log
from ledger.store.database import reconnect

Handler = Callable[[HttpRequest], HttpResponse]


def probes(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path == "/healthz":
            return _answer("ok", 200)
        if request.path == "/readyz":
            fault = _fault()
            return _answer(fault, 503) if fault else _answer("ready", 200)
        return get_response(request)

    return middleware


def _fault() -> str | None:
    try:
        read_only = RawSQL("current_setting('transaction_read_only')::bool", ())
        rows = list(Log.objects.values_list(read_only))
    except db.Error:
        rows = []
    if rows == [(False,)]:
        return None
    if db.connection.connection is not None:
        db.connection.connection.close()  # The address may lead to a new primary by the next probe.
    reconnect()
    return "read-only database" if rows else "no database"


def _answer(text: str, status: int) -> HttpResponse:
    headers = {"Cache-Control": "no-store"}
    return HttpResponse(f"{text}\n", "text/plain", status, headers=headers)
