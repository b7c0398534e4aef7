"""A stretch of a task's events as one reader may see it. Damage is shown, never passed over."""

from dataclasses import dataclass, field
from typing import Literal
from uuid import UUID

from ledger import keyfile, reading
from ledger.access import Actor, May
from ledger.database import query
from ledger.errors import not_found
from ledger.models import Task
from ledger.pure import events
from ledger.pure.events import Damaged, Event, Link, Stored
from ledger.pure.keys import OVERHEAD_BYTES

MOST_BYTES = 16 * 1024 * 1024
"""A stretch ends early once its parts add up to this."""

_SIZES = """
SELECT commitment, length(ciphertext) - %(overhead)s FROM ledger_part
 WHERE chain = %(chain)s AND commitment = ANY(%(commitments)s)
"""


@dataclass(frozen=True)
class Part:
    commitment: str
    state: Literal["shown", "withheld", "large", "damaged"]
    size: int | None = None
    content: bytes | None = None


@dataclass(frozen=True)
class Entry:
    """`event` is None if it is missing or cannot be trusted, and `damage` then says why."""

    seq: int
    event: Event | None
    damage: Damaged | None = None
    parts: dict[str, Part] = field(default_factory=dict)


def read(
    actor: Actor, task: Task, after: int, limit: int, largest: int = MOST_BYTES
) -> list[Entry]:
    """Up to `limit` entries that follow `after`. A part above `largest` bytes is not loaded."""
    entries = _entries(task, after, limit)
    named = {c for entry in entries if entry.event for c in entry.event.facts.parts.values()}
    if not actor.may_read(task):
        return [_with_parts(entry, {c: Part(c, "withheld") for c in named}) for entry in entries]
    sizes: dict[str, int] = dict(
        query(_SIZES, {"chain": task.id, "commitments": list(named), "overhead": OVERHEAD_BYTES})
    )
    wanted: set[str] = set()
    for count, entry in enumerate(entries, 1):
        own = entry.event.facts.parts.values() if entry.event else ()
        wanted.update(c for c in own if sizes.get(c, 0) <= largest)
        if sum(sizes.get(c, 0) for c in wanted) >= MOST_BYTES:
            entries = entries[:count]
            break
    contents = reading.intact_parts(task.id, wanted)
    parts = {c: Part(c, "damaged" if c in wanted else "large", sizes.get(c)) for c in named}
    parts |= {c: Part(c, "shown", len(content), content) for c, content in contents.items()}
    return [_with_parts(entry, parts) for entry in entries]


def part(actor: Actor, task: Task, commitment: str) -> bytes:
    """One part, of any size. Raises `Damaged` if it has been altered."""
    if not actor.may_read(task):
        actor.require(May.READ, task.agent)
    if not query(_SIZES, {"chain": task.id, "commitments": [commitment], "overhead": 0}):
        raise not_found("part", commitment)
    return reading.part(task.id, commitment)


def _with_parts(entry: Entry, parts: dict[str, Part]) -> Entry:
    named = entry.event.facts.parts if entry.event else {}
    return Entry(entry.seq, entry.event, entry.damage, {n: parts[c] for n, c in named.items()})


def _entries(task: Task, after: int, limit: int) -> list[Entry]:
    """The event before the stretch is read too, to check the first link."""
    rows = {row.seq: row for row in reading.stored_events(task.id, after - 1, limit + 1)}
    last = min(after + limit, max([task.seq, *rows]))
    return [_entry(task.id, seq, rows) for seq in range(after + 1, last + 1)]


def _entry(chain: UUID, seq: int, rows: dict[int, Stored]) -> Entry:
    keys = keyfile.keys()
    try:
        if seq not in rows:
            raise Damaged(chain, seq, "missing", "it is missing")
        before = rows.get(seq - 1)
        if before is None or keys.tag(before.header) != before.tag:  # Reported in its own place.
            return Entry(seq, events.read(keys, chain, rows[seq]))
        link = Link(chain, before.seq, events.leaf_hash(before.header))
        return Entry(seq, events.read_next(keys, link, rows[seq]))
    except Damaged as damage:
        return Entry(seq, None, damage)
