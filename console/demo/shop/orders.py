"""The shop's orders, stock and prices. Those that are made up are the same on every run."""

import random
import zlib
from dataclasses import dataclass
from typing import Literal

LONGEST_TICKET = 64


@dataclass(frozen=True)
class Order:
    total: str
    problem: Literal["lost", "damaged", "late", "unclear"]


SAMPLES = {
    "1001": Order("42.00", "lost"),
    "1002": Order("129.90", "damaged"),
    "1003": Order("310.00", "late"),
    "1004": Order("89.00", "lost"),
    "1005": Order("56.00", "damaged"),
    "1006": Order("74.50", "lost"),
    "1007": Order("250.00", "lost"),
    "1009": Order("64.00", "unclear"),
    "1010": Order("180.00", "lost"),
    "1011": Order("38.00", "lost"),
    "1012": Order("95.00", "damaged"),
    "1013": Order("640.00", "lost"),
}


def order_for(ticket: str) -> Order:
    dice = random.Random(ticket)
    made_up = Order(f"{dice.randrange(20, 400)}.00", dice.choice(("lost", "damaged", "late")))
    return SAMPLES.get(ticket, made_up)


def customer_for(ticket: str) -> str:
    number = ticket if ticket.isascii() and ticket.isalnum() else zlib.crc32(ticket.encode())
    return f"customer-{number}@example.org"


def in_stock(part: str) -> int:
    return random.Random(part).randrange(0, 50, 10)


def price(supplier: str, part: str) -> str:
    cents = random.Random(part).randrange(400, 2000)
    cents += random.Random(f"{supplier} {part}").randrange(-150, 150)
    return f"{cents // 100}.{cents % 100:02}"
