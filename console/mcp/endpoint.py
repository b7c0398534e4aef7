"""`/mcp/NAME`: an MCP server whose tools are those of the upstream NAME."""

import dataclasses
import functools
import json
import time
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpResponse
from django.http.request import validate_host
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request
from rest_framework.views import APIView

from console.http import postponing
from console.http.api.outputs import page_link
from console.mcp import answers, protocol
from console.mcp.protocol import Message, RpcError
from counterfoil.codec import MAX_BYTES
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Forbidden, Invalid, Refusal
from workers.gateway import calls, notices
from workers.gateway.calls import Call, Gateway, UnknownTool
from workers.gateway.config import LONGEST_HOLD
from workers.gateway.progress import Progress

TRUSTED_FOR = 0.1
"""A request that is answered within this many seconds has its token checked only once."""
_UNSURE = "The call may have been made. Make the same call again: that will not do it twice."


@dataclass(frozen=True)
class _HeldCall:
    """What is kept of a request while it is held."""

    message: Message
    actor: Actor
    call: Call
    began: float
    hold: float


class Endpoint(APIView):
    """It shares the API's tokens, rate limit and JSON parser, but answers in JSON-RPC."""

    http_method_names = ["post"]
    schema = None
    max_body_bytes = MAX_BYTES
    _id: str | int | None = None

    def perform_authentication(self, request: Request) -> None:
        """Leave it to the throttle, which must see a request before the database does."""

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        if held := postponing.resumed(request):
            self._id = held.message.id
            if time.monotonic() > held.began + TRUSTED_FOR:
                _check_still_allowed(request, held, kwargs["name"])
        elif request.method == "POST":
            _check_origin(request.headers.get("Origin"))
            self.check_throttles(request)
            self.check_permissions(request)

    def post(self, request: Request, name: str) -> HttpResponse:
        if held := postponing.resumed(request):
            return self._hold_or_answer(held, Progress.of(held.call.task))
        body: object = request.data
        self._id = protocol.id_of(body)
        gateway = Gateway.open(cast(Actor, request.auth), name)
        message = protocol.read(body, request.headers)
        if message.id is None:
            # That includes a cancellation. Clients send one when they time out, and then ask again.
            return HttpResponse(status=202, headers={"Content-Length": 0})
        if message.method == "tools/call":
            return self._call(gateway, message)
        return protocol.reply(message, _result(gateway, message))

    def _call(self, gateway: Gateway, message: Message) -> HttpResponse:
        began, name = time.monotonic(), message.params.get("name")
        arguments = message.params.get("arguments")
        if not (isinstance(name, str) and isinstance(arguments, dict | None)):
            raise _invalid_params(message, "Give the tool's name, and its arguments as an object.")
        if postponing.has_hung_up(self.request):
            return _unread()  # Its client may since have made the call again, and gone on.
        try:
            call, earlier = gateway.call(name, arguments or {})
        except UnknownTool as error:
            raise _invalid_params(message, str(error)) from None
        except (Invalid, Conflict) as error:
            return protocol.reply(message, answers.refusal(str(error)))
        kept = dataclasses.replace(message, params={})
        held = _HeldCall(kept, gateway.actor, call, began, gateway.hold)
        if earlier is None and postponing.may_postpone(self.request):
            return _later(held, 0, began + LONGEST_HOLD)
        return self._hold_or_answer(held, earlier or Progress.of(call.task))

    def _hold_or_answer(self, held: _HeldCall, progress: Progress) -> HttpResponse:
        request, until = self.request, held.began + _patience(progress, held.hold)
        if postponing.has_hung_up(request):
            _note_lost(held, progress)
            return _unread()
        if time.monotonic() < until and postponing.may_postpone(request):
            return _later(held, progress.state.task.seq, until)
        result = answers.result(held.call, progress, functools.partial(page_link, request))
        calls.note_answer(held.actor, progress, answers.kind(progress, joined=held.call.joined))
        return protocol.reply(held.message, result)

    def handle_exception(self, exc: Exception) -> Any:
        if isinstance(exc, RpcError):
            return protocol.failure(self._id, exc)
        refused = cast(HttpResponse, super().handle_exception(exc))
        problem = json.loads(refused.content)
        code, detail = protocol.INVALID_REQUEST, problem["detail"]
        if problem["code"] == "invalid_json":
            code = protocol.PARSE_ERROR
        elif refused.status_code >= 500:
            code, detail = protocol.INTERNAL_ERROR, f"{detail.partition('. ')[0]}. {_UNSURE}"
        elif postponing.resumed(self.request):
            detail = f"{detail} {_UNSURE}"
        error = RpcError(code, detail, refused.status_code, {"code": problem["code"]})
        response = protocol.failure(self._id, error)
        for header in ("WWW-Authenticate", "Retry-After"):
            if header in refused:
                response[header] = refused[header]
        return response


def _check_still_allowed(request: Request, held: _HeldCall, name: str) -> None:
    """The request's token or its role may have been revoked while it was held."""
    try:
        cast(Actor, request.auth).require(May.CALL, name)
    except (AuthenticationFailed, Refusal):
        _note_lost(held, Progress.of(held.call.task))
        raise


def _note_lost(held: _HeldCall, progress: Progress) -> None:
    """Record that the caller gets no answer, so that its next equal call is no second effect."""
    if progress.is_effect and not (held.call.joined and progress.told_at):
        calls.note_answer(held.actor, progress, "lost")


def _result(gateway: Gateway, message: Message) -> dict[str, Any]:
    if message.method == ("server/discover" if message.is_modern else "initialize"):
        return protocol.greeting(
            message, gateway.agent.name, answers.instructions(gateway.upstream)
        )
    if message.method == "ping" and not message.is_modern:
        return {}
    if message.method == "tools/list":
        tools = answers.tools(gateway.listed(), is_modern=message.is_modern)
        return protocol.uncached(message, {"tools": tools})
    why = f"There is no method {message.method[:100]!r}. This server offers only tools."
    raise RpcError(protocol.METHOD_NOT_FOUND, why, 404 if message.is_modern else 200)


def _invalid_params(message: Message, why: str) -> RpcError:
    return RpcError(protocol.INVALID_PARAMS, why, 400 if message.is_modern else 200)


def _patience(progress: Progress, hold: float) -> float:
    """For how many seconds in all a request is held, while its call is at this stage."""
    if progress.stage == "running":
        return LONGEST_HOLD
    if progress.is_settled or (progress.intent and progress.intent.next == "person"):
        return 0
    return hold


def _unread() -> HttpResponse:
    """The response for a client that has hung up."""
    return HttpResponse(status=408)


def _later(held: _HeldCall, seen: int, until: float) -> HttpResponse:
    watch = functools.partial(notices.watcher().watch, held.call.task, seen, until)
    return postponing.Later(held, watch)


def _check_origin(origin: str | None) -> None:
    """MCP asks for this, so that another site's page cannot call a server on the same machine."""
    try:
        host = urlsplit(origin or "").hostname or ""
    except ValueError:
        host = ""
    host = f"[{host}]" if ":" in host else host
    if origin is not None and not validate_host(host, settings.ALLOWED_HOSTS):
        raise Forbidden("forbidden", "Pages of other sites may not call this server.")
