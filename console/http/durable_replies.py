"""Holds back a reply that reports a change until that change is durable.

A request that is sent again after a lost reply finds its work done, and writes nothing. What it
found may still be missing from the synchronous standby: see `ledger.store.durability`.
"""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from console.http.api import problems
from console.http.pages.errors import database_away
from ledger.store import durability
from ledger.store.database import Unreachable

_READS = ("GET", "HEAD", "OPTIONS")


def middleware(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[..., HttpResponse]:
    def answer(request: HttpRequest) -> HttpResponse:
        before = durability.acknowledged()
        response = get_response(request)
        # A conflict, such as "you have already voted", also says that something is done.
        says_done = response.status_code < 400 or response.status_code == 409
        if request.method not in _READS and says_done and durability.acknowledged() == before:
            try:
                durability.confirm()
            except Unreachable as error:
                if request.path_info.startswith("/api/"):
                    return problems.handle(error, {"request": request})
                return database_away(request)
        return response

    return answer
