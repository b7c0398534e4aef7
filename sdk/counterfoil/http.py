"""HTTP requests for tools. It says "nothing happened" only when that is certain.

Anything else that goes wrong is an ordinary error, which leaves the call in doubt.

A request that is refused temporarily is sent again from here, so that the rest of the tool's body
does not run twice. Only an idempotent tool is left to be run again whole, after a durable wait.
"""

import asyncio
import contextlib
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import httpx

from counterfoil._errors import Error, MisplacedCall, NotExecuted
from counterfoil._http import retry_advice
from counterfoil._http.sends import NEVER_CONNECTED, Sends
from counterfoil._http.traffic import READS, REFUSALS
from counterfoil._options import backoff
from counterfoil._runtime.context import Call, current_call

__all__ = ["REFUSALS", "Uncertain", "request", "request_async"]

_TEMPORARY = (408, 425, 429)
"""Of the statuses in a caller's `refusals`, these and any 5xx are worth another try."""
_CONTENT = ("params", "content", "data", "json", "files")
_TIMEOUT = 30.0
_TIME_TO_ANSWER = 5.0
"""Seconds of the tool's timeout that are kept for the last try, or a quarter if that is less."""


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
    exchange = _Exchange(method, url, key_header, accept, refusals, options)
    with contextlib.nullcontext(client) if client else httpx.Client(timeout=_TIMEOUT) as http:
        while True:
            try:
                with exchange.sending(http) as given:
                    return exchange.accepted(http.request(method, url, **given))
            except _Refused as refused:
                wait = exchange.wait_or_give_up(refused)
            time.sleep(wait)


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
    exchange = _Exchange(method, url, key_header, accept, refusals, options)
    own = contextlib.nullcontext(client) if client else httpx.AsyncClient(timeout=_TIMEOUT)
    async with own as http:
        while True:
            try:
                with exchange.sending(http) as given:
                    return exchange.accepted(await http.request(method, url, **given))
            except _Refused as refused:
                wait = exchange.wait_or_give_up(refused)
            await asyncio.sleep(wait)


class _Refused(Exception):
    """One try is known to have had no effect. `temporary` says that another might work."""

    def __init__(self, why: str, *, temporary: bool, retry_after: float | None = None) -> None:
        super().__init__(why)
        self.temporary, self.retry_after = temporary, retry_after


@dataclass
class _Attempt:
    """The requests that one run of a tool's body has made."""

    may_have_acted: int = 0
    """How many are not known to have had no effect, including those in progress."""
    raised: list[NotExecuted] = field(default_factory=list)
    keys: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    """The idempotency key of each request that failed, to reuse if the tool sends it again."""

    def count(self, change: int) -> None:
        self.may_have_acted += change
        # The tool may make another request, as in a `finally`, before it lets an error out.
        for error in self.raised:
            error.doubted = self.may_have_acted > 0


_attempts: WeakKeyDictionary[Call, _Attempt] = WeakKeyDictionary()
_counting = threading.Lock()


class _Exchange:
    """One request of a tool, through all of its tries."""

    def __init__(
        self,
        method: str,
        url: str,
        key_header: str | None,
        accept: Collection[int],
        refusals: Collection[int],
        options: dict[str, Any],
    ) -> None:
        self._call = call = current_call()
        if call.kind != "tool":
            raise MisplacedCall(f"counterfoil.http is for tools. In a {call.kind}, use httpx.")
        self._method, self._url, self._options = method, url, options
        self._accept, self._refusals = accept, refusals
        self._tries, self._tried_at = 0, time.monotonic()
        self._time_to_answer = min(_TIME_TO_ANSWER, (call.deadline - self._tried_at) / 4)
        self._key_header = None if method.upper() in READS else key_header
        self._content = repr([method.upper(), str(url), *map(options.get, _CONTENT)])
        with _counting:
            self._attempt = _attempts.setdefault(call, _Attempt())
            self._attempt.count(+1)
            self._key = self._next_key() if self._key_header else None

    def _next_key(self) -> str:
        """Number only distinct writes, since another attempt may skip a read or a second try."""
        attempt = self._attempt
        if key := attempt.failed.pop(self._content, None):
            return key
        attempt.keys += 1
        return self._call.key if attempt.keys == 1 else f"{self._call.key}-{attempt.keys}"

    def _keep_key(self) -> None:
        if self._key:
            self._attempt.failed[self._content] = self._key

    @contextlib.contextmanager
    def sending(self, client: httpx.Client | httpx.AsyncClient) -> Iterator[dict[str, Any]]:
        """Make one try inside this block, with the options that it yields."""
        self._tries, self._tried_at = self._tries + 1, time.monotonic()
        try:
            options: dict[str, Any] = {**self._options, "follow_redirects": False}
            if self._key_header and self._key:
                options["headers"] = httpx.Headers(options.get("headers"))
                options["headers"][self._key_header] = self._key
            # Building it apart from sending shows for certain that such an error sent nothing.
            to_build = {name: options[name] for name in (*_CONTENT, "headers") if name in options}
            self._sends = Sends(client, client.build_request(self._method, self._url, **to_build))
        except Exception as error:
            why = f"The request could not be built. {type(error).__name__}: {error}"
            raise _Refused(why, temporary=False) from error
        try:
            with self._sends.watching() as ours:
                yield options | {"extensions": {**(options.get("extensions") or {}), **ours}}
        except _Refused:
            raise
        except Uncertain:
            self._keep_key()
            raise
        except BaseException as error:
            if isinstance(error, Exception) and self._sends.had_no_effect(self._refusals, error):
                why = f"The request did not get through. {type(error).__name__}: {error}"
                raise _Refused(why, temporary=isinstance(error, NEVER_CONNECTED)) from error
            self._keep_key()
            raise

    def accepted(self, response: httpx.Response) -> httpx.Response:
        if (status := response.status_code) in self._accept:
            return response
        said = f"{response.url.host} answered {status}: {response.text[:500]}"
        retry_after = retry_advice.retry_after(response.headers)
        if status not in self._refusals:
            raise Uncertain(said, retry_after)
        if not self._sends.had_no_effect(self._refusals):
            hidden = (
                "The client's transport or auth may have sent it before, and that may have acted."
            )
            raise Uncertain(f"{said} {hidden}", retry_after)
        raise _Refused(
            said, temporary=status in _TEMPORARY or status >= 500, retry_after=retry_after
        )

    def wait_or_give_up(self, refused: _Refused) -> float:
        """Seconds to wait before the next try. If there is to be none, raise the tool's error."""
        call, now, why = self._call, time.monotonic(), str(refused)
        if refused.temporary and not call.idempotent:
            wait = max(backoff(call.retry, self._tries), refused.retry_after or 0)
            # A tool that is ended at its timeout is left in doubt, so stop well before it.
            needed = wait + (now - self._tried_at) + self._time_to_answer
            if self._tries >= call.retry.attempts:
                why += f" That was try {self._tries}, the last that the tool's retry= allows."
            elif now + needed > call.deadline:
                why += f" The tool's timeout leaves no time to try again in {wait:.3g} s."
            elif not _can_be_sent_again(self._options):
                why += " Its body is a stream, which cannot be sent again."
            else:
                return wait
        with _counting:
            self._keep_key()
            self._attempt.count(-1)
            if self._attempt.may_have_acted:
                why += " Another request of this call may have acted."
                raise Uncertain(why, refused.retry_after) from refused.__cause__
            retryable = refused.temporary and call.idempotent
            error = NotExecuted(why, retryable=retryable, retry_after=refused.retry_after)
            self._attempt.raised.append(error)
        raise error from refused.__cause__


def _can_be_sent_again(options: Mapping[str, Any]) -> bool:
    """False for a stream, which would be sent empty. httpx rewinds only the files in `files`."""
    whole = (str, bytes, list, tuple, Mapping, type(None))
    if not all(isinstance(options.get(name), whole) for name in ("content", "data")):
        return False
    files = options.get("files") or {}
    entries = files.values() if isinstance(files, Mapping) else (entry for _, entry in files)
    contents = (entry[1] if isinstance(entry, tuple) else entry for entry in entries)
    return all(
        isinstance(content, str | bytes) or getattr(content, "seekable", lambda: False)()
        for content in contents
    )
