"""Where the shop goes wrong on purpose."""

from enum import Enum, auto


class Fault(Enum):
    KILL_CALLER = auto()
    """Book the first entry, then SIGKILL the worker before it can hear of it."""
    LOSE_REPLY = auto()
    """Book the first entry, then hang up without a reply."""
    HANG = auto()
    """Never book it, and never reply."""
    REFUSE = auto()
    """Never book it, and say so."""


FAULTS = {
    ("refunds", "1004"): Fault.KILL_CALLER,
    ("messages", "1005"): Fault.LOSE_REPLY,
    ("tickets", "1006"): Fault.HANG,
    ("refunds", "1007"): Fault.KILL_CALLER,
    ("refunds", "1011"): Fault.REFUSE,
    ("tickets", "1012"): Fault.LOSE_REPLY,
    ("articles", "lost-parcels"): Fault.KILL_CALLER,
    ("purchases", "PR-1/bearings"): Fault.KILL_CALLER,
}
"""By book, and what the entry is about."""
