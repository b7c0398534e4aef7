"""Serves the shop through the MCP gateway, and makes the calls that a client might have made."""

import os
import sys
import threading
import time
from pathlib import Path

from console.demo.workflows import account
from ledger.access.actors import Actor
from ledger.errors import Refusal
from ledger.models import Task
from ledger.store.database import Unreachable, reconnect
from workers.gateway.calls import Gateway

NAME = "shop"
FILE = Path(__file__).with_name("mcp.json")
CALLER = "demo-mcp-client"
PATIENCE = 120
CALLS: list[tuple[str, dict[str, object]]] = [
    ("look_up_order", {"ticket": "3001"}),
    ("refund_order", {"ticket": "3001", "amount": 15}),
    ("message_customer", {"ticket": "3001", "text": "We have refunded 15.00 for the delay."}),
    ("refund_order", {"ticket": "3002", "amount": 120}),
]


def worker_flags() -> list[str]:
    os.environ["DEMO_PYTHON"] = sys.executable
    return [f"--mcp={FILE}", "--mcp-threads=4"]


def make_calls_once_it_is_up() -> None:
    """Make the sample calls in the background, unless this home has had calls already."""
    caller = account(CALLER, "service", [])
    if not Task.objects.filter(agent=NAME).exists():
        threading.Thread(target=_make_calls, args=[caller], daemon=True).start()


def _make_calls(caller: Actor) -> None:
    left, give_up_at = list(CALLS), time.monotonic() + PATIENCE
    while left and time.monotonic() < give_up_at:
        try:
            Gateway.open(caller, NAME).call(*left[0])
            del left[0]
        except (Refusal, *Unreachable):
            reconnect()
            time.sleep(0.5)
    reconnect()
