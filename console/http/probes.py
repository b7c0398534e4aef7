"""Probes for load balancers. They answer first, whatever the Host header, and need no sign-in."""

from django import db
from django.db.models.expressions import RawSQL
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from ledger.models import Log
from ledger.store.database import reconnect


class ProbeMiddleware(MiddlewareMixin):
    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        if request.path == "/healthz":
            return _answer("ok", 200)
        if request.path == "/readyz":
            fault = _fault()
            return _answer(fault, 503) if fault else _answer("ready", 200)
        return None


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
