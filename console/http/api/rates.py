"""Limits how fast one token may send requests, before anything is read or asked of the database.

A token has its own allowance once it has been accepted. Requests that are not accepted are charged
to their address, so made-up tokens gain nothing, and hold up only a real one's first request.
"""

import hashlib
import math
import mmap
import os
import re
import time
from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from console.http.api.authentication import secret_in
from console.http.api.problems import PREFIX, problem

BURST_SECONDS = 10
"""How many seconds' allowance may be saved up, and spent at once."""

_SLOTS = 1 << 16
# Holding one of these back could lose a lease, or leave a call in doubt.
_NEVER_HELD_BACK = re.compile(rf"{PREFIX}remote/[^/]+/(heartbeat|outcome|release)")

Handler = Callable[[HttpRequest], HttpResponse]


class Allowances:
    """A table of fixed size, in memory that a web server's processes share once they fork.

    It takes no lock. A race, or two names in one slot, lets a few more requests through.
    """

    def __init__(self, per_second: int) -> None:
        self._cost, self._salt = 1 / per_second, os.urandom(16)
        self._owners = memoryview(mmap.mmap(-1, 8 * _SLOTS)).cast("Q")
        self._paid_until = memoryview(mmap.mmap(-1, 8 * _SLOTS)).cast("d")

    def mark(self, name: str) -> int:
        digest = hashlib.blake2b(name.encode(errors="replace"), digest_size=8, key=self._salt)
        return int.from_bytes(digest.digest())

    def knows(self, mark: int) -> bool:
        return self._owners[mark % _SLOTS] == mark

    def wait(self, mark: int, now: float) -> float:
        """The seconds until the next request is allowed."""
        return max(self._owed_until(mark, now) - BURST_SECONDS - now, 0)

    def charge(self, mark: int, now: float) -> None:
        self._paid_until[mark % _SLOTS] = self._owed_until(mark, now)
        self._owners[mark % _SLOTS] = mark

    def forget(self, mark: int) -> None:
        self._owners[mark % _SLOTS] = 0

    def _owed_until(self, mark: int, now: float) -> float:
        return max(self._paid_until[mark % _SLOTS] if self.knows(mark) else 0, now) + self._cost


def middleware(get_response: Handler) -> Handler:
    if not (limit := settings.RATE_LIMIT):
        return get_response
    tokens, addresses = Allowances(limit), Allowances(limit)

    def answer(request: HttpRequest) -> HttpResponse:
        if not request.path_info.startswith("/api/"):
            return get_response(request)
        token, now = tokens.mark(secret_in(request) or ""), time.monotonic()
        if not tokens.knows(token):
            return from_stranger(request, token, now)
        if not _NEVER_HELD_BACK.fullmatch(request.path_info):
            if wait := tokens.wait(token, now):
                return _too_many("This token has sent", limit, wait)
            tokens.charge(token, now)
        response = get_response(request)
        if response.status_code == 401:
            tokens.forget(token)
        return response

    def from_stranger(request: HttpRequest, token: int, now: float) -> HttpResponse:
        address = addresses.mark(_address(request))
        if wait := addresses.wait(address, now):
            return _too_many("Without an accepted token, this address has sent", limit, wait)
        response = get_response(request)
        if getattr(request, "auth", None):
            tokens.charge(token, now)
        else:
            addresses.charge(address, now)
        return response

    return answer


def _address(request: HttpRequest) -> str:
    proxies = settings.ALLAUTH_TRUSTED_PROXY_COUNT
    hops = request.headers.get("X-Forwarded-For", "").split(",")
    return str(hops[-proxies].strip() if 0 < proxies <= len(hops) else request.META["REMOTE_ADDR"])


def _too_many(who: str, limit: int, wait: float) -> HttpResponse:
    seconds = math.ceil(wait)
    detail = (
        f"{who} more requests than the limit of {limit:,} a second. Nothing was changed. "
        f"Try again in {seconds} s, or raise COUNTERFOIL_RATE_LIMIT."
    )
    response = problem(429, "rate_limited", detail)
    response["Retry-After"] = str(seconds)
    return response
