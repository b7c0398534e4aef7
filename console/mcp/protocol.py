"""MCP's messages over HTTP, for the versions with a handshake and for 2026-07-28, which has none.

The gateway keeps no session in either. The `mcp` library's server is for ASGI only, and importing
any part of it would add a second to the start of every web server.
"""

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from django.http import HttpResponse

HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN_VERSION = "2026-07-28"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022

_META = "io.modelcontextprotocol/"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_RELEASE = version("counterfoil")


class RpcError(Exception):
    def __init__(self, code: int, message: str, status: int = 400, data: object = None) -> None:
        super().__init__(message)
        self.code, self.status, self.data = code, status, data


@dataclass(frozen=True)
class Message:
    """A request, or with no `id` a notification."""

    id: str | int | None
    method: str
    params: Mapping[str, Any]
    is_modern: bool


def id_of(body: object) -> str | int | None:
    id = body.get("id") if isinstance(body, dict) else None
    return id if type(id) in (str, int) else None


def read(body: object, headers: Mapping[str, str]) -> Message:
    if not (isinstance(body, dict) and body.get("jsonrpc") == "2.0"):
        raise RpcError(INVALID_REQUEST, "Send one JSON-RPC 2.0 message. Batches are not served.")
    method, params = body.get("method"), body.get("params")
    params = {} if params is None else params
    if not (isinstance(method, str) and isinstance(params, dict)):
        raise RpcError(INVALID_REQUEST, "A message needs a method, and params that are an object.")
    if "id" in body and id_of(body) is None:
        raise RpcError(INVALID_REQUEST, "An id must be text or a whole number.")
    meta = params["_meta"] if isinstance(params.get("_meta"), dict) else {}
    stated = headers.get("MCP-Protocol-Version")
    is_modern = f"{_META}protocolVersion" in meta or stated == MODERN_VERSION
    message = Message(id_of(body), method, params, is_modern)
    if is_modern and message.id is not None:
        _check_envelope(message, meta, headers)
    elif stated not in (None, MODERN_VERSION, *HANDSHAKE_VERSIONS) and method != "initialize":
        raise _unsupported(stated)
    return message


def _check_envelope(message: Message, meta: Mapping[str, Any], headers: Mapping[str, str]) -> None:
    for key in ("protocolVersion", "clientCapabilities"):
        if _META + key not in meta:
            raise RpcError(INVALID_PARAMS, f"params._meta lacks {_META}{key}.")
    # A proxy may route or allow a request by these headers, so they must say what the body does.
    stated = meta[f"{_META}protocolVersion"]
    expected = {"MCP-Protocol-Version": stated, "Mcp-Method": message.method}
    if (name := message.params.get(_NAMED_BY.get(message.method, ""))) is not None:
        expected["Mcp-Name"] = name
    for header, value in expected.items():
        if header not in headers or _decoded(headers[header]) != value:
            raise RpcError(HEADER_MISMATCH, f"The {header} header does not match the body.")
    if stated != MODERN_VERSION:
        raise _unsupported(stated)


def _decoded(value: str) -> str | None:
    if not (wrapped := re.fullmatch(r"=\?base64\?(.*)\?=", value.strip())):
        return value.strip()
    try:
        return base64.b64decode(wrapped[1], validate=True).decode()
    except ValueError:
        return None


def _unsupported(requested: object) -> RpcError:
    data = {"supported": [MODERN_VERSION, *reversed(HANDSHAKE_VERSIONS)], "requested": requested}
    return RpcError(UNSUPPORTED_VERSION, "Unsupported protocol version", data=data)


def greeting(message: Message, server: str, instructions: str) -> dict[str, Any]:
    """The result of `initialize`, or of `server/discover`."""
    about = {"name": server, "version": _RELEASE}
    shared = {"capabilities": {"tools": {}}, "instructions": instructions}
    if message.is_modern:
        own = {"supportedVersions": [MODERN_VERSION], "_meta": {f"{_META}serverInfo": about}}
        return uncached(message, shared | own)
    asked = message.params.get("protocolVersion")
    agreed = asked if asked in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[-1]
    return shared | {"protocolVersion": agreed, "serverInfo": about}


def uncached(message: Message, result: dict[str, Any]) -> dict[str, Any]:
    return result | {"ttlMs": 0, "cacheScope": "private"} if message.is_modern else result


def reply(message: Message, result: dict[str, Any]) -> HttpResponse:
    if message.is_modern:
        result = result | {"resultType": "complete"}
    elif not isinstance(result.get("structuredContent", {}), dict):
        # Earlier versions allow only an object there. The text blocks have the same data.
        result = {key: value for key, value in result.items() if key != "structuredContent"}
    return _response({"id": message.id, "result": result}, 200)


def failure(id: str | int | None, error: RpcError) -> HttpResponse:
    described: dict[str, object] = {"code": error.code, "message": str(error)}
    if error.data is not None:
        described["data"] = error.data
    return _response({"id": id, "error": described}, error.status)


def _response(members: dict[str, Any], status: int) -> HttpResponse:
    # `default` is for a Decimal, which a person's verdict may hold.
    body = json.dumps({"jsonrpc": "2.0", **members}, default=float).encode()
    return HttpResponse(body, "application/json", status, headers={"Content-Length": len(body)})
