"""HTTP requests for tools. It says "nothing happened" only when that is certain.

Anything else that goes wrong is an ordinary error, which leaves the call in doubt.
"""

import contextlib
import email.utils
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from weakref import WeakKeyDictionary

import httpx

from counterfoil._errors import Error, MisplacedCall, NotExecuted
from counterfoil._run.context import Call, current_call

__all__ = ["REFUSALS", "Uncertain", "request", "request_async"]

REFUSALS = frozenset(
    {400, 401, 402, 403, 404, 405, 406, 408, 410, 411, 413, 414, 415, 422, 425, 429, 431}
)
"""Not 409, with which a target may say that an earlier request with this key is still at work."""
_FOR_NOW = (408, 425, 429)
_NEVER_CONNECTED = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_NEVER_SENT = (*_NEVER_CONNECTED, httpx.UnsupportedProtocol, httpx.InvalidURL)
_READS = ("GET", "HEAD", "OPTIONS")
_CONTENT = ("params", "content", "data", "json", "files")
_TIMEOUT = 30.0


class Uncertain(Error):
    """The target answered, but not so as to show whether it acted."""

    code = "uncertain"

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def request(
    method: str,
    url: str,
    *,
    client: httpx.Client | None = None,
    key_header: str | None = "Idempotency-Key",
    accept: Collection[int] = range(200, 300),
    refusals: Collection[int] = REFUSALS,
    **options: Any,
) -> httpx.Response:
    """Send one request from a tool, following no redirect. Other `options` are httpx's."""
    exchange = _Exchange(accept, refusals)
    options = exchange.keyed(key_header, method, url, options)
    with contextlib.nullcontext(client) if client else httpx.Client(timeout=_TIMEOUT) as http:
        with exchange.sending():
            response = http.request(method, url, **_traced(options, exchange.trace))
        return exchange.judged(response)


async def request_async(
    method: str,
    url: str,
    *,
    client: httpx.AsyncClient | None = None,
    key_header: str | None = "Idempotency-Key",
    accept: Collection[int] = range(200, 300),
    refusals: Collection[int] = REFUSALS,
    **options: Any,
) -> httpx.Response:
    """As `request`, for an async tool."""
    exchange = _Exchange(accept, refusals)
    options = exchange.keyed(key_header, method, url, options)

    async def trace(event: str, details: object) -> None:
        exchange.trace(event, details)

    own = contextlib.nullcontext(client) if client else httpx.AsyncClient(timeout=_TIMEOUT)
    async with own as http:
        with exchange.sending():
            response = await http.request(method, url, **_traced(options, trace))
        return exchange.judged(response)


def _traced(given: dict[str, Any], trace: object) -> dict[str, Any]:
    extensions = {**given.get("extensions", {}), "trace": trace}
    return given | {"extensions": extensions, "follow_redirects": False}


@dataclass
class _Attempt:
    made: int = 0
    refused: int = 0
    keys: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    """The key of each request that went wrong, for if the tool sends it again."""


_attempts: WeakKeyDictionary[Call, _Attempt] = WeakKeyDictionary()


class _Exchange:
    def __init__(self, accept: Collection[int], refusals: Collection[int]) -> None:
        self._call = call = current_call()
        if call.kind != "tool":
            raise MisplacedCall(f"counterfoil.http is for tools. In a {call.kind}, use httpx.")
        self._attempt = _attempts.setdefault(call, _Attempt())
        self._attempt.made += 1
        self._accept, self._refusals = accept, refusals
        self._keyed: dict[str, str] = {}
        self._left = False

    def keyed(
        self, header: str | None, method: str, url: str, given: dict[str, Any]
    ) -> dict[str, Any]:
        """Another attempt may need no read and no second try, so neither may move a key."""
        if not header or method.upper() in _READS:
            return given
        attempt = self._attempt
        same = repr([method.upper(), str(url), *map(given.get, _CONTENT)])
        if (key := attempt.failed.pop(same, None)) is None:
            attempt.keys += 1
            key = self._call.key if attempt.keys == 1 else f"{self._call.key}-{attempt.keys}"
        self._keyed = {same: key}
        (headers := httpx.Headers(given.get("headers")))[header] = key
        return given | {"headers": headers}

    def trace(self, event: str, details: object) -> None:
        self._left = self._left or event.endswith("send_request_headers.started")

    @contextlib.contextmanager
    def sending(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._attempt.failed |= self._keyed
            if self._left or not isinstance(error, _NEVER_SENT):
                raise
            why = f"The request was never sent. {type(error).__name__}: {error}"
            raise self._refusal(why, isinstance(error, _NEVER_CONNECTED), None) from error

    def judged(self, response: httpx.Response) -> httpx.Response:
        if (status := response.status_code) in self._accept:
            return response
        self._attempt.failed |= self._keyed
        said = f"{response.url.host} answered {status}: {response.text[:500]}"
        if status in self._refusals:
            raise self._refusal(said, status in _FOR_NOW or status >= 500, _retry_after(response))
        raise Uncertain(said, _retry_after(response))

    def _refusal(self, why: str, retryable: bool, retry_after: float | None) -> Error:
        self._attempt.refused += 1
        if self._attempt.refused < self._attempt.made:
            return Uncertain(f"{why} Another request of this call may have acted.", retry_after)
        return NotExecuted(why, retryable=retryable, retry_after=retry_after)


def _retry_after(response: httpx.Response) -> float | None:
    """Seconds, or a date, which is measured from the target's own clock if it gives one."""
    text = response.headers.get("Retry-After", "").strip()
    if text.isascii() and text.isdigit():
        return float(text)
    if (until := _date(text)) is None:
        return None
    now = _date(response.headers.get("Date", "")) or datetime.now(UTC)
    return max((until - now).total_seconds(), 0)


def _date(text: str) -> datetime | None:
    try:
        moment = email.utils.parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
