"""Watches an httpx client while it makes one request, to tell whether the target may have acted.

One `client.request()` can send several times. An auth flow may send again, which the client's event
hooks show. A transport may too, which only httpcore's `trace` extension shows. An error's class
proves nothing: httpx-aiohttp raises `ConnectError` for a connection that was reset after sending.
So a send counts as harmless only on evidence, and as having acted without it.
"""

import contextlib
import threading
from collections.abc import Collection, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import httpx

from counterfoil._variables import setting

NEVER_CONNECTED = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)

_HTTPCORE_TRANSPORTS = (httpx.HTTPTransport, httpx.AsyncHTTPTransport)
_IN_PROCESS_TRANSPORTS = (httpx.MockTransport, httpx.ASGITransport, httpx.WSGITransport)
_OURS = "counterfoil"
"""An extension that marks the tool's request, even if an auth flow rewrites its URL."""


@dataclass
class _Send:
    """One request that the client handed to its transport."""

    request: httpx.Request
    transport: object
    is_ours: bool
    """False for one that the client made for itself, such as for a token."""
    status: int | None = None
    traced: bool = False
    written: list[int | None] = field(default_factory=list)
    """For each time that httpcore wrote it to a connection, the status that came back, if any."""
    _tunnelling: bool = False

    def trace(self, event: str, details: dict[str, Any]) -> None:
        self.traced = True
        if event.endswith("send_request_headers.started"):
            # A CONNECT only opens a tunnel through a proxy. The request itself follows.
            self._tunnelling = details["request"].method == b"CONNECT"
            if not self._tunnelling:
                self.written.append(None)
        elif self._tunnelling:
            return
        elif event == "http11.send_request_headers.failed":
            if type(details["exception"]).__name__ == "LocalProtocolError":
                self.written.pop()  # An illegal header, which is found before any byte is written.
        elif event.endswith("receive_response_headers.complete"):
            # HTTP/1.1 gives the version and then the status. HTTP/2 gives the status first.
            self.written[-1] = next(v for v in details["return_value"] if isinstance(v, int))

    async def trace_async(self, event: str, details: dict[str, Any]) -> None:
        self.trace(event, details)

    def is_harmless(self, refusals: Collection[int], error: BaseException | None) -> bool:
        if any(status not in refusals for status in self.written):
            return False
        if self.status is not None:
            every_send_is_known = self.status in self.written[-1:] or self._is_sent_once()
            return self.status in refusals and every_send_is_known
        # httpx raises its errors from httpcore's. Any other came of a send that we could not see.
        if not type(error and error.__cause__).__module__.startswith("httpcore"):
            return False
        # httpcore traces nothing before it has a connection from its pool.
        return self.traced or type(self.transport) in _HTTPCORE_TRANSPORTS

    def _is_sent_once(self) -> bool:
        """Whether its transport is known never to send again. A subclass of one might."""
        kind = type(self.transport)
        if (kind.__module__, kind.__name__) == ("httpx_aiohttp.transport", "AiohttpTransport"):
            # aiohttp resends other methods when a connection drops. A middleware may resend any.
            middlewares = getattr(getattr(self.transport, "client", None), "_middlewares", True)
            return self.request.method in ("POST", "PATCH") and not middlewares
        return kind in _HTTPCORE_TRANSPORTS + _IN_PROCESS_TRANSPORTS


class Sends:
    """All that a client sent for one `client.request()`, which would build `request`."""

    def __init__(self, client: httpx.Client | httpx.AsyncClient, request: httpx.Request) -> None:
        self._client, self._request = client, request
        self._sends: list[_Send] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[dict[str, Any]]:
        """Make the request inside this block, with the extensions that it yields."""
        _add_hooks(self._client)
        with setting(_watching, self):
            yield {_OURS: True}

    def had_no_effect(self, refusals: Collection[int], error: BaseException | None = None) -> bool:
        """Whether each send is known to have been refused, or never to have left."""
        if not self._sends:
            # It failed before any transport, unless a subclass has sent it by some other way.
            is_plain = type(self._client) in (httpx.Client, httpx.AsyncClient)
            return is_plain and error is not None and not isinstance(error, httpx.HTTPError)
        *earlier, last = self._sends
        return last.is_harmless(refusals, error) and all(
            send.is_harmless(refusals, None) for send in earlier if send.is_ours
        )

    def _began(self, request: httpx.Request) -> _Send:
        is_ours = _OURS in request.extensions or _is_copy(request, self._request)
        # httpx has no public way to ask which mount serves a URL. Without it we trust no transport.
        transport_for = getattr(self._client, "_transport_for_url", lambda url: None)
        send = _Send(request, transport_for(request.url), is_ours)
        self._sends.append(send)
        return send


def _is_copy(request: httpx.Request, original: httpx.Request) -> bool:
    """Whether it may be the same request, which an auth flow has rebuilt for any host."""
    if request.url.path == original.url.path:
        return True
    try:
        return bool(original.content) and request.content == original.content
    except httpx.RequestNotRead:
        return True  # A stream cannot be compared.


_watching: ContextVar[Sends | None] = ContextVar("counterfoil_sends", default=None)
_adding_hooks = threading.Lock()


def _add_hooks(client: httpx.Client | httpx.AsyncClient) -> None:
    """Add our hooks for good, since threads may share the client. They act only in `watching`."""
    hooks: dict[str, Any] = {"request": _on_request, "response": _on_response}
    if isinstance(client, httpx.AsyncClient):
        hooks = {"request": _on_request_async, "response": _on_response_async}
    with _adding_hooks:
        for event, hook in hooks.items():
            if hook not in client.event_hooks[event]:
                client.event_hooks[event].append(hook)


def _on_request(request: httpx.Request) -> None:
    if sends := _watching.get():
        request.extensions["trace"] = sends._began(request).trace


def _on_response(response: httpx.Response) -> None:
    if (sends := _watching.get()) and sends._sends:
        sends._sends[-1].status = response.status_code


async def _on_request_async(request: httpx.Request) -> None:
    if sends := _watching.get():
        request.extensions["trace"] = sends._began(request).trace_async


async def _on_response_async(response: httpx.Response) -> None:
    _on_response(response)
