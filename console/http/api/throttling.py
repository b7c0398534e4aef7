"""Limits how fast one token may send requests, before the body is read or the database is asked.

A token gets its own allowance once it has been accepted. A request whose token is not accepted is
charged to its address instead. So made-up tokens gain an attacker nothing, and they can delay only
the first request of a real token from the same address.
"""

import hashlib
import math
import mmap
import os
import time
from typing import Any

from django.conf import settings
from rest_framework.exceptions import AuthenticationFailed, Throttled
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from console.http.api.authentication import secret_in

BURST_SECONDS = 10
"""How many seconds of allowance a client may save up and spend at once."""

_SLOTS = 1 << 16


class Allowances:
    """A hash table of fixed size, in memory that the web server's forked processes share.

    DRF's own throttles count in Django's cache, which here is a database table.

    Each slot holds a client's hash, and the time until which that client has spent its allowance.
    A request moves that time forward by 1/rate (the generic cell rate algorithm). There is no lock:
    a race, or two clients in one slot, only lets a few more requests through.
    """

    def __init__(self) -> None:
        self._salt = os.urandom(16)
        self._clients = memoryview(mmap.mmap(-1, 8 * _SLOTS)).cast("Q")
        self._spent_until = memoryview(mmap.mmap(-1, 8 * _SLOTS)).cast("d")

    def hash(self, name: str) -> int:
        digest = hashlib.blake2b(name.encode(errors="replace"), digest_size=8, key=self._salt)
        return int.from_bytes(digest.digest())

    def knows(self, client: int) -> bool:
        return self._clients[client % _SLOTS] == client

    def wait(self, client: int, now: float) -> float:
        """Return the seconds until the client's next request is allowed."""
        return max(self._after_one_more(client, now) - BURST_SECONDS - now, 0)

    def charge(self, client: int, now: float) -> None:
        self._spent_until[client % _SLOTS] = self._after_one_more(client, now)
        self._clients[client % _SLOTS] = client

    def forget(self, client: int) -> None:
        self._clients[client % _SLOTS] = 0

    def _after_one_more(self, client: int, now: float) -> float:
        spent_until = self._spent_until[client % _SLOTS] if self.knows(client) else 0
        return max(spent_until, now) + 1 / int(settings.RATE_LIMIT)


class TokenThrottle(BaseThrottle):
    """It runs before authentication, and triggers that by reading `request.auth`."""

    # These are made on import, which the web server does before it forks.
    tokens, addresses = Allowances(), Allowances()
    limits_accepted_tokens = True

    def allow_request(self, request: Request, view: Any) -> bool:
        if settings.RATE_LIMIT:
            token, now = self.tokens.hash(secret_in(request) or ""), time.monotonic()
            check = self._check_token if self.tokens.knows(token) else self._check_address
            check(request, token, now)
        return True

    def get_ident(self, request: Request) -> str:
        """Unlike DRF, ignore an X-Forwarded-For that is too short to come from our proxies."""
        proxies = settings.ALLAUTH_TRUSTED_PROXY_COUNT
        hops = request.headers.get("X-Forwarded-For", "").split(",")
        if 0 < proxies <= len(hops):
            return str(hops[-proxies].strip())
        return str(request.META.get("REMOTE_ADDR", ""))

    def _check_token(self, request: Request, token: int, now: float) -> None:
        if self.limits_accepted_tokens:
            if wait := self.tokens.wait(token, now):
                raise _throttled("This token has sent", wait)
            self.tokens.charge(token, now)
        try:
            request.auth  # noqa: B018
        except AuthenticationFailed:
            self.tokens.forget(token)
            raise

    def _check_address(self, request: Request, token: int, now: float) -> None:
        address = self.addresses.hash(self.get_ident(request))
        if wait := self.addresses.wait(address, now):
            raise _throttled("Without an accepted token, this address has sent", wait)
        accepted = False
        try:
            accepted = request.auth is not None
        finally:
            if accepted:
                self.tokens.charge(token, now)
            else:
                self.addresses.charge(address, now)


class UnacceptedTokenThrottle(TokenThrottle):
    """Never delays an accepted token. For routes where a delay could lose a lease or an outcome."""

    limits_accepted_tokens = False


def _throttled(who: str, wait: float) -> Throttled:
    seconds = math.ceil(wait)
    error = Throttled(
        detail=f"{who} more requests than the limit of {settings.RATE_LIMIT:,} a second. "
        f"Nothing was changed. Try again in {seconds} s, or raise COUNTERFOIL_RATE_LIMIT.",
        code="rate_limited",
    )
    # Given to the constructor, `wait` would add a sentence to the detail.
    error.wait = seconds  # type: ignore[attr-defined]
    return error
