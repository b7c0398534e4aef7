"""What a remote process can be told to do next, besides taking an answer."""

import base64
import hmac
import json
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from counterfoil.protocol import Answer, Prepare, ReadBack, Run, Verify
from ledger.errors import Invalid
from ledger.store import keyfile
from workers.remote.standing import Standing


@dataclass(frozen=True)
class Execute:
    """Its leave to start lapses after `within` seconds."""

    run: Run
    within: float


@dataclass(frozen=True)
class Hook:
    work: Prepare | Verify | ReadBack
    tool: str
    ticket: str


@dataclass(frozen=True)
class Wait:
    """With no ticket, it waits only for the code to reach the calls that it once made."""

    ticket: str | None
    sent: bool = False


@dataclass(frozen=True)
class Undo:
    tool: str
    effect: Verify


@dataclass(frozen=True)
class Ask:
    after: float = 0


@dataclass(frozen=True)
class Stop:
    """`unheard` is an attempt that this process was granted, and has not reported on."""

    standing: Standing
    unheard: tuple[UUID, int] | None = None


Move = Answer | Execute | Hook | Wait | Undo | Ask | Stop


def ticket(task: UUID, kind: str, content: Any) -> str:
    """What the server must remember between two requests travels with the client, signed."""
    text = base64.urlsafe_b64encode(json.dumps(content).encode()).decode()
    return f"{text}.{_signature(task, kind, text)}"


def read_ticket(task: UUID, kind: str, ticket: str) -> Any:
    text, _, signature = ticket.partition(".")
    if not (ticket.isascii() and hmac.compare_digest(signature, _signature(task, kind, text))):
        message = f"That is no {kind} ticket of this task. Send it exactly as it came."
        raise Invalid("invalid_ticket", message)
    return json.loads(base64.urlsafe_b64decode(text))


def _signature(task: UUID, kind: str, text: str) -> str:
    return keyfile.keys().mac("ticket", f"{task} {kind} {text}".encode())[:16].hex()
