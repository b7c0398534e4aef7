"""What the manual's samples leave to the reader. Every refund is a line in books.txt."""

import os
import signal
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

BOOKS = Path("books.txt")


def _lines():
    return [line.split() for line in BOOKS.read_text().splitlines()] if BOOKS.exists() else []


def _refund_and_die(charge, amount, reference):
    with BOOKS.open("a") as books:
        print(reference, charge, amount, file=books)
    os.kill(os.getpid(), signal.SIGKILL)


orders = SimpleNamespace(for_ticket=lambda ticket: {"charge": ticket, "total": Decimal("250.00")})
payments = SimpleNamespace(
    refund=_refund_and_die,
    find=lambda charge, reference: next(
        ({"id": r} for r, _, _ in _lines() if r == reference), None
    ),
    refunded=lambda charge: [amount for _, paid, amount in _lines() if paid == charge],
    refundable=lambda charge: Decimal("250.00"),
    get=lambda id: next(SimpleNamespace(amount=Decimal(a)) for r, _, a in _lines() if r == id),
)
