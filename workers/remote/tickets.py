"""Signed tickets, in which a client carries what the server must remember between two requests."""

import contextlib
import re
from typing import Any, Literal
from uuid import UUID

from django.core import signing

from ledger.errors import Invalid

TicketKind = Literal["hook", "wait", "readback"]

_RELEASE_0_1 = re.compile(r"[A-Za-z0-9_=-]+\.[0-9a-f]{32}")


def issue(task: UUID, kind: TicketKind, content: list[Any]) -> str:
    return _signer(task, kind).sign_object(content)


def read(task: UUID, kind: TicketKind, ticket: str) -> Any:
    """Return the ticket's content, or None if it has the format of release 0.1.

    A client may hold such a ticket while the server is upgraded. It is not trusted, and not
    refused either: callers treat it as out of date, so the client asks again and gets a new one.
    """
    if _RELEASE_0_1.fullmatch(ticket):
        return None
    with contextlib.suppress(signing.BadSignature, UnicodeError):
        return _signer(task, kind).unsign_object(ticket)
    message = f"That is no {kind} ticket of this task. Send it exactly as it came."
    raise Invalid("invalid_ticket", message)


def _signer(task: UUID, kind: TicketKind) -> signing.Signer:
    return signing.Signer(salt=f"counterfoil.remote.{kind}.{task}")
