"""Connects an MCP client that speaks only stdio to a server of the gateway.

    COUNTERFOIL_TOKEN=... python -m counterfoil.bridge https://counterfoil.example.com/mcp/shop

It passes each line on as one HTTP request with the token, and keeps no state but the protocol's
version. It never sends a request twice.
"""

import base64
import json
import os
import re
import sys
import threading
from typing import Any

import httpx

TIMEOUT = httpx.Timeout(120, connect=10)
_VERSION = "io.modelcontextprotocol/protocolVersion"
_UNSURE = "The call may have been made. Make the same call again: that will not do it twice."


class Bridge:
    def __init__(self, url: str, token: str) -> None:
        self._url = url
        headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        limits = httpx.Limits(max_connections=None)  # Each held call has one.
        self._http = httpx.Client(headers=headers, timeout=TIMEOUT, limits=limits)
        self._agreed: str | None = None
        self._writing = threading.Lock()

    def forward(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            self._write(_error(None, -32700, "Each line must be one JSON-RPC message."))
        elif "method" in message:
            reply = self._exchange(line, message)
            if "id" in message:
                self._write(reply | {"id": message["id"]})

    def _exchange(self, line: bytes, message: dict[str, Any]) -> dict[str, Any]:
        try:
            response = self._http.post(self._url, content=line, headers=self._headers(message))
        except (httpx.ConnectError, httpx.ConnectTimeout):
            return _error(None, -32603, "Counterfoil cannot be reached, so nothing was sent.")
        except httpx.HTTPError as error:
            why = f"The connection to Counterfoil failed ({type(error).__name__})."
            return _error(None, -32603, f"{why} {_UNSURE}")
        try:
            reply = response.json()
        except ValueError:
            reply = None
        if not (isinstance(reply, dict) and "jsonrpc" in reply):
            advice = (
                _UNSURE if response.is_server_error else "Check that the URL ends in /mcp/NAME."
            )
            return _error(None, -32603, f"The answer was HTTP {response.status_code}. {advice}")
        if message["method"] == "initialize":
            self._agreed = reply.get("result", {}).get("protocolVersion")
        return reply

    def _headers(self, message: dict[str, Any]) -> dict[str, str]:
        params = message["params"] if isinstance(message.get("params"), dict) else {}
        meta = params["_meta"] if isinstance(params.get("_meta"), dict) else {}
        headers = {
            "MCP-Protocol-Version": meta.get(_VERSION, self._agreed),
            "Mcp-Method": message["method"],
            "Mcp-Name": params.get("name", params.get("uri")),
        }
        return {name: _encoded(value) for name, value in headers.items() if isinstance(value, str)}

    def _write(self, message: dict[str, Any]) -> None:
        with self._writing:
            print(json.dumps(message), flush=True)


def _encoded(value: str) -> str:
    if re.fullmatch(r"[\w./:-]+", value, re.ASCII):
        return value
    return f"=?base64?{base64.b64encode(value.encode(errors='replace')).decode()}?="


def _error(id: object, code: int, message: str) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}


def run(url: str) -> int:
    token = os.environ.get("COUNTERFOIL_TOKEN", "").strip()
    if not re.fullmatch(r"https?://[^/\s]+/\S+", url):
        return _refuse("Give the server's address, such as http://127.0.0.1:8000/mcp/NAME.")
    if not re.fullmatch(r"[!-~]+", token):
        return _refuse('Set COUNTERFOIL_TOKEN to a service account\'s token, in the "env" block.')
    bridge = Bridge(url, token)
    for line in sys.stdin.buffer:
        if line.strip():
            # A held call must not hold up the next. Python waits for these threads at the end.
            threading.Thread(target=bridge.forward, args=[line]).start()
    return 0


def _refuse(why: str) -> int:
    print(f"counterfoil bridge: {why}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(run(sys.argv[1].strip() if len(sys.argv) == 2 else ""))
