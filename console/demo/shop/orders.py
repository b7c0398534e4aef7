"""The order behind each ticket, and where the shop goes wrong on purpose."""

import random
from dataclasses import dataclass
from enum import Enum
from typing import Literal

LONGEST_TICKET = 64


class Fault(Enum):
    """What goes wrong, and for a ticket in which book."""

    KILL_CALLER = "refunds"
    """Book the first entry, then SIGKILL the worker before it can hear of it."""
    LOSE_REPLY = "messages"
    """Book the first message, then hang up without a reply."""
    HANG = "tickets"
    """Never book the update, and never reply."""


@dataclass(frozen=True)
class Order:
    total: str
    problem: Literal["lost", "damaged", "late"]
    fault: Fault | None = None


SAMPLES = {
    "1001": Order("42.00", "lost"),
    "1002": Order("129.90", "damaged"),
    "1003": Order("310.00", "late"),
    "1004": Order("89.00", "lost", Fault.KILL_CALLER),
    "1005": Order("56.00", "damaged", Fault.LOSE_REPLY),
    "1006": Order("74.50", "lost", Fault.HANG),
    "1007": Order("250.00", "lost", Fault.KILL_CALLER),
}
_ALSO_KILLED = {("articles", "lost-parcels"), ("purchases", "PR-1/bearings")}


def order_for(ticket: str) -> Order:
    """Any other ticket has a made-up order, which is always the same and never goes wrong."""
    dice = random.Random(ticket)
    made_up = Order(f"{dice.randrange(20, 400)}.00", dice.choice(("lost", "damaged", "late")))
    return SAMPLES.get(ticket, made_up)


def fault_for(about: str, book: str) -> Fault | None:
    if (book, about) in _ALSO_KILLED:
        return Fault.KILL_CALLER
    fault = order_for(about).fault
    return fault if fault and fault.value == book else None
