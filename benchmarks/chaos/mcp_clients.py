"""Scripted MCP clients. Each makes a call again until it has a final answer, and often after."""

import contextlib
import queue
import random
import time
from typing import Any

import httpx

from benchmarks.chaos import terms
from benchmarks.chaos.installation import Installation
from benchmarks.chaos.orders import Order
from benchmarks.chaos.parts import until

PATIENCE = 300


class McpClients:
    def __init__(self, installation: Installation, seed: int) -> None:
        self._url, self._seed = f"{installation.url}/mcp/{terms.MCP_SERVER}", seed
        self.told: dict[str, dict[str, str | None]] = {}
        """By task, the line and the receipt that a client was given, or None if it was not paid."""
        self.server_errors = 0
        self.idle: queue.Queue[str] = queue.Queue()
        """The tokens of the clients that have no order. Each is one caller, and works in turn."""
        for name in terms.MCP_CLIENTS:
            self.idle.put(installation.accounts[name][1])

    def pay(self, token: str, order: Order) -> None:
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(headers=headers, trust_env=False, verify=False) as http:
            for tool, line in order.lines:
                self._pay_line(http, tool, line)
        self.idle.put(token)

    def _pay_line(self, http: httpx.Client, tool: str, line: str) -> None:
        chance = random.Random(f"mcp {self._seed} {line}")
        call = {"name": tool, "arguments": {"line": line, "amount": chance.randrange(100, 999)}}

        def final() -> dict[str, Any] | None:
            hangs_up = chance.random() < 0.3
            result = self._send(http, call, chance.uniform(0.005, 0.1) if hangs_up else 60)
            meta = result.get("_meta", {})
            has_ended = meta.get("counterfoil/status") in ("done", "repeated", "not_done")
            if not (has_ended and "counterfoil/call" in meta):  # With no call, no worker was up.
                time.sleep(0.2)
                return None
            receipt = None if result.get("isError") else result["content"][0]["text"]
            self.told[meta["counterfoil/call"]] = {line: receipt}
            return result

        result = until(final, f"the outcome of {line}", PATIENCE)
        if not result.get("isError") and chance.random() < 0.5:
            until(final, f"the outcome of {line}, again", PATIENCE)  # As if it had been lost.

    def _send(self, http: httpx.Client, call: object, timeout: float) -> dict[str, Any]:
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        with contextlib.suppress(httpx.TransportError):
            reply = http.post(self._url, json=body, timeout=timeout)
            if reply.status_code < 500:
                return dict(reply.raise_for_status().json()["result"])
            self.server_errors += reply.status_code != 503
        return {}
