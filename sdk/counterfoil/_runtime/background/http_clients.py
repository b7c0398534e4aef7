"""Notes the requests that an attempt at a tool sends through Python's common HTTP clients.

`http.client` carries urllib, urllib3, requests and botocore. httpx, httpx2 and aiohttp are wrapped
if they are ever imported. Outside a tool, a wrapper only calls what it wraps.

The clients of OpenAI, Anthropic and others that Stainless generates send a failed request again,
with no idempotency key, and so does botocore. In a tool that could repeat an effect, so it is
stopped here.
"""

import contextlib
import functools
import http.client
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from http import HTTPStatus
from typing import Any

from counterfoil._http.traffic import READS, REFUSALS, SentRequest
from counterfoil._runtime.background import tracking
from counterfoil._runtime.background.imports import when_imported

_NEVER_CONNECTED = ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError")
_SENT = "_counterfoil_sent"
"""Keeps the `SentRequest` on the client's own object until the answer comes."""

_installing = threading.Lock()
_installed = False


def install() -> None:
    global _installed
    with _installing:
        if _installed:
            return
        tracking.wrap(http.client.HTTPConnection, "endheaders", _end_headers)
        tracking.wrap(http.client.HTTPConnection, "getresponse", _get_response)
        when_imported("httpx", _wrap_httpx)
        when_imported("httpx2", _wrap_httpx)
        when_imported("aiohttp", _wrap_aiohttp)
        when_imported("botocore.endpoint", _wrap_botocore)
        _installed = True


def _begin(method: str) -> SentRequest:
    attempt = tracking.current()
    return attempt.traffic.begin(method) if attempt else SentRequest(method)


def _wrap_async(owner: type, name: str, around: Callable[..., Any]) -> None:
    """As `tracking.wrap`, but the method stays a coroutine function, which libraries check."""
    if (original := getattr(owner, name, None)) is None:
        return

    @functools.wraps(original)
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        return await around(original, *args, **kwargs)

    setattr(owner, name, wrapper)


# http.client


def _end_headers(send: Callable[..., None], connection: Any, /, *args: Any, **kwargs: Any) -> None:
    setattr(connection, _SENT, sent := _begin(connection._method or ""))
    try:
        send(connection, *args, **kwargs)
    except Exception:
        sent.never_left = connection.sock is None  # It connects when it first has to write.
        raise


def _get_response(get: Callable[..., Any], connection: Any, /, *args: Any, **kwargs: Any) -> Any:
    response = get(connection, *args, **kwargs)
    if sent := vars(connection).pop(_SENT, None):
        sent.status = response.status
    return response


# botocore


def _wrap_botocore(endpoint: Any) -> None:
    tracking.wrap(endpoint.Endpoint, "_needs_retry", _needs_retry)


def _needs_retry(
    needs: Any, endpoint: Any, /, attempts: int, operation: Any, *args: Any, **options: Any
) -> Any:
    """AWS makes a request safe to repeat by its method, or by a token that botocore fills in."""
    attempt = tracking.current()
    if attempt and attempt.traffic.requests and not operation.idempotent_members:
        last = attempt.traffic.requests[-1]
        is_unsafe = last.method in ("POST", "PATCH") and last.may_have_acted
        if is_unsafe and last.status != HTTPStatus.OK:
            return False
    return needs(endpoint, attempts, operation, *args, **options)


# aiohttp


def _wrap_aiohttp(aiohttp: Any) -> None:
    _wrap_async(aiohttp.ClientRequest, "send", _aiohttp_send)
    _wrap_async(aiohttp.ClientResponse, "start", _aiohttp_start)


async def _aiohttp_send(send: Any, request: Any, /, *args: Any, **kwargs: Any) -> Any:
    sent = _begin(request.method)
    response = await send(request, *args, **kwargs)
    setattr(response, _SENT, sent)
    return response


async def _aiohttp_start(start: Any, response: Any, /, *args: Any, **kwargs: Any) -> Any:
    started = await start(response, *args, **kwargs)
    if sent := getattr(response, _SENT, None):
        sent.status = response.status
    return started


# httpx


def _wrap_httpx(httpx: Any) -> None:
    tracking.wrap(httpx.HTTPTransport, "handle_request", _transport)
    _wrap_async(httpx.AsyncHTTPTransport, "handle_async_request", _transport_async)
    tracking.wrap(httpx.Client, "send", _send)
    _wrap_async(httpx.AsyncClient, "send", _send_async)


@contextlib.contextmanager
def _noting(request: Any) -> Iterator[SentRequest]:
    sent = _begin(request.method)
    try:
        yield sent
    except Exception as error:
        sent.never_left = type(error).__name__ in _NEVER_CONNECTED
        raise


def _transport(handle: Any, transport: Any, /, request: Any) -> Any:
    with _noting(request) as sent:
        response = handle(transport, request)
        sent.status = response.status_code
    return response


async def _transport_async(handle: Any, transport: Any, /, request: Any) -> Any:
    with _noting(request) as sent:
        response = await handle(transport, request)
        sent.status = response.status_code
    return response


def _send(send: Any, client: Any, /, request: Any, **options: Any) -> Any:
    with _without_resending(request) as answered:
        return answered(send(client, request, **options))


async def _send_async(send: Any, client: Any, /, request: Any, **options: Any) -> Any:
    with _without_resending(request) as answered:
        return answered(await send(client, request, **options))


_reason_not_to_resend = ContextVar[Exception | None]("reason_not_to_resend", default=None)
"""Set if the last try in this thread or task may have acted. A resend raises it, unsent."""


@contextlib.contextmanager
def _without_resending(request: Any) -> Iterator[Callable[[Any], Any]]:
    """Send inside this block, and pass the response through the function that it yields."""
    attempt = tracking.current()
    if attempt is None or not _is_resent_without_a_key(request):
        yield lambda response: response
        return
    is_resend = request.headers["x-stainless-retry-count"] != "0"
    if is_resend and (reason := _reason_not_to_resend.get()):
        raise reason
    _reason_not_to_resend.set(None)

    def answered(response: Any) -> Any:
        if response.status_code not in REFUSALS:
            # The client obeys this header, and raises its own error for the status at once.
            response.headers["x-should-retry"] = "false"
            why = "The request may have had its effect, so it was not sent again."
            _reason_not_to_resend.set(ConnectionError(why))
        return response

    before = len(attempt.traffic.requests)
    try:
        yield answered
    except Exception as error:
        acted = any(each.may_have_acted for each in attempt.traffic.requests[before:])
        if acted or type(error).__name__ not in _NEVER_CONNECTED:
            _reason_not_to_resend.set(error)
        raise


def _is_resent_without_a_key(request: Any) -> bool:
    if request.method in READS or "x-stainless-retry-count" not in request.headers:
        return False
    return not any("idempotency" in name for name in request.headers)
