"""Inclusion and consistency proofs, and the feed of sealed events in the log's order."""

from dataclasses import dataclass
from uuid import UUID

from ledger.access.actors import EVERY_AGENT, Actor, May
from ledger.errors import Conflict, Invalid, not_found
from ledger.format import events
from ledger.format.events import SYSTEM, Damaged, Event, Stored
from ledger.format.tlog import checkpoints, merkle
from ledger.format.tlog.checkpoints import Checkpoint
from ledger.models import Leaf, Task
from ledger.sealing import tree
from ledger.store import keyfile, reading
from ledger.store.queries.sealing import sealed_events

_SCAN = 10_000
"""A page of the feed looks at no more leaves than this, even if its reader may see none."""


@dataclass(frozen=True)
class Inclusion:
    event: Event
    index: int
    at: Checkpoint
    text: str


@dataclass(frozen=True)
class Sealed:
    index: int
    event: Event
    stored: Stored


def inclusion(actor: Actor, chain: UUID, seq: int) -> Inclusion:
    """A proof that this event is in the latest checkpoint. It is checked before it is given."""
    if chain == SYSTEM:
        actor.require(May.INSPECT)
    else:
        actor.get(Task, chain)
    leaf = Leaf.objects.filter(chain=chain, seq=seq).first()
    rows = [row for row in reading.stored_events(chain, seq - 1, 1) if row.seq == seq]
    if leaf is None and rows:
        raise Conflict(
            "not_sealed",
            "This event is not sealed yet. Try again in a moment. If that does not help, check "
            "that a watchdog is running and that no alarm is in force.",
        )
    if leaf is None:
        raise not_found("event", seq)
    at = tree.durable_head()
    if leaf.index >= at.size:
        raise Damaged(SYSTEM, None, "tree", "it has leaves that its signed head does not cover")
    event = _as_sealed(chain, seq, rows[0] if rows else None, bytes(leaf.hashes))
    path = merkle.prove_inclusion(leaf.index, at.size, tree.read)
    if not merkle.check_inclusion(bytes.fromhex(event.hash), leaf.index, at.size, at.root, path):
        raise Damaged(SYSTEM, None, "tree", "its stored hashes do not lead to its signed root")
    text = checkpoints.write_inclusion(rows[0].header, leaf.index, path, at)
    return Inclusion(event, leaf.index, at, text)


def consistency(old_size: int, size: int | None = None) -> str:
    """Prove that the log at `size` extends `old_size`. By default, prove and attach the latest."""
    at = tree.durable_head()
    end = at.size if size is None else size
    if not 0 < old_size <= end <= at.size:
        raise Invalid(
            "invalid_size",
            f"The log has {at.size:,} leaves, so nothing leads from {old_size:,} to {end:,}. A "
            "checkpoint's size is its second line. One above the log's means events were lost.",
        )
    path = merkle.prove_consistency(old_size, end, tree.read)
    return checkpoints.write_consistency(old_size, path, at if size is None else None)


def feed(
    actor: Actor, start: int, limit: int, origin: str | None = None
) -> tuple[list[Sealed], int, Checkpoint]:
    """Sealed events from index `start`, the index to go on from, and a checkpoint over them."""
    if not (agents := actor.agents(May.AUDIT)):
        actor.require(May.AUDIT)
    at = tree.durable_head()
    if origin not in (None, at.origin) or start > at.size:
        raise Conflict(
            "log_changed",
            f"The log is {at.origin}, with {at.size:,} leaves, so that place is not in it. After "
            "a restore, go on from the `kept` of its log.restored event, or start again from 0.",
        )
    end = min(start + _SCAN, at.size)
    scope, found = None if EVERY_AGENT in agents else list(agents), []
    for index, hashes, chain, stored in sealed_events(start, end, scope, limit):
        event = _as_sealed(chain, stored.seq, stored if stored.header else None, hashes)
        found.append(Sealed(index, event, stored))
    return found, found[-1].index + 1 if len(found) == limit else end, at


def _as_sealed(chain: UUID, seq: int, stored: Stored | None, hashes: bytes) -> Event:
    if stored is None:
        raise Damaged(chain, seq, "missing", "it is missing")
    event = events.read(keyfile.keys(), chain, stored)
    if not hashes.startswith(bytes.fromhex(event.hash)):
        raise Damaged(chain, seq, "rewritten", "it is not the event that was sealed")
    return event
