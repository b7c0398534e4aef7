"""Checks, rebuilds and prunes the running totals of every cap and rate limit."""

import contextlib
from collections.abc import Iterator

from approvals.limits import rates, storage
from approvals.policy import caps, controls
from ledger.errors import Refusal
from ledger.format.events import Damaged
from ledger.models import ErasedCapAmount
from ledger.store import clock
from ledger.store.database import brief_transaction, snapshot

# If the policy cannot be read, no call is sent, and `verify` reports that by itself.
_UNREADABLE_POLICY = (Damaged, Refusal)


def faults() -> Iterator[Damaged]:
    """Call it in a snapshot."""
    with contextlib.suppress(*_UNREADABLE_POLICY):
        for limit in _in_force():
            yield from storage.faults(limit)


def rebuild() -> bool:
    """Count each faulty limit again from the events, and return whether there was any."""
    faulty = []
    with contextlib.suppress(*_UNREADABLE_POLICY), snapshot():
        faulty = [limit for limit in _in_force() if any(storage.faults(limit))]
    for limit in faulty:
        with brief_transaction():
            storage.recount(limit, clock.now())
    return bool(faulty)


def prune() -> None:
    ErasedCapAmount.objects.filter(until__lt=clock.now()).delete()
    with contextlib.suppress(*_UNREADABLE_POLICY):
        storage.prune(_in_force)


def _in_force() -> list[storage.Limit]:
    return [*caps.in_force(controls.current()), *rates.published()]
