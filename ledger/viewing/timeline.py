"""Tasks' events and payloads as one reader may see them. Damage is shown, never passed over."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal
from uuid import UUID

from ledger.access.actors import Actor, May
from ledger.errors import Invalid, not_found
from ledger.format import events, packing
from ledger.format.events import SYSTEM, ChainEnd, Damaged, Event, Stored
from ledger.format.facts import IntentFacts, ModelReplied
from ledger.models import Intent, Log, Task
from ledger.store import keyfile, reading
from ledger.store.queries.timeline import events_at, part_sizes
from ledger.viewing import kinds, openings

MOST_BYTES = 16 * 1024 * 1024
"""A page of entries ends early once its parts add up to this many bytes."""

PartId = tuple[UUID, str]
"""A task, and the commitment to one of its parts."""


@dataclass(frozen=True)
class Payload:
    commitment: str
    state: Literal["shown", "withheld", "large", "erased", "damaged"]
    size: int | None = None
    content: bytes | None = None


@dataclass(frozen=True)
class Entry:
    """`event` is None if it is missing or cannot be trusted, and `damage` then says why."""

    seq: int
    event: Event | None
    damage: Damaged | None = None
    parts: dict[str, Payload] = field(default_factory=dict)


class Payloads:
    """Loads parts of any number of tasks in three queries, except those above `largest` bytes."""

    def __init__(
        self, actor: Actor, wanted: Iterable[tuple[UUID, str | None]], largest: int = MOST_BYTES
    ) -> None:
        places = {(task, commitment) for task, commitment in wanted if commitment}
        tasks = Task.objects.filter(id__in={task for task, _ in places})
        tasks = tasks.only("agent", "starter", "remote")
        readable = actor.reads([task.id for task in tasks])
        openings.record(actor, tasks)
        allowed = {place for place in places if place[0] in readable}
        self._parts = _load(allowed, part_sizes(allowed), largest)
        self._parts |= {place: Payload(place[1], "withheld") for place in places - allowed}

    def get(self, task: UUID, commitment: str) -> Payload:
        return self._parts[task, commitment]


def read(
    actor: Actor, task: Task, after: int, limit: int, largest: int = MOST_BYTES
) -> list[Entry]:
    """Up to `limit` entries that follow `after`. A part above `largest` bytes is not loaded."""
    return _with_parts(actor, task, outline(task, after, limit), largest)


def pick(actor: Actor, task: Task, seqs: Sequence[int], largest: int = MOST_BYTES) -> list[Entry]:
    """Like `read`, for events that need not be next to each other."""
    rows = events_at(task.id, [near for seq in seqs for near in (seq - 1, seq)])
    return _with_parts(actor, task, [_entry(task.id, seq, rows) for seq in seqs], largest)


def of_intent(
    actor: Actor, task: Task, intent: Intent, types: Collection[str], limit: int, largest: int
) -> list[Entry]:
    """A call's latest `limit` events of these types (or of any), and any damage between them."""
    seqs = kinds.of_intent(intent, types, limit)
    entries: list[Entry] = []
    while seqs:
        # Read neighbours as one stretch, which shows whether an event between them is damaged.
        last = max(seq for seq in seqs if seq < seqs[0] + limit)
        entries += read(actor, task, seqs[0] - 1, last - seqs[0] + 1, largest)
        seqs = [seq for seq in seqs if seq > last]

    def is_wanted(event: Event) -> bool:
        is_own = isinstance(event.facts, IntentFacts) and event.facts.intent == intent.id
        return is_own and (not types or event.header.type in types)

    return [entry for entry in entries if entry.event is None or is_wanted(entry.event)]


def one(actor: Actor, task: Task, seq: int, largest: int = MOST_BYTES) -> tuple[Event, Entry]:
    """One event with its parts. Raises `Damaged` if it cannot be trusted."""
    if not 1 <= seq <= task.seq:
        raise not_found("event", seq)
    [entry] = pick(actor, task, [seq], largest)
    if entry.event is None:
        raise entry.damage or not_found("event", seq)
    return entry.event, entry


def model_call(actor: Actor, task: Task, seq: int) -> tuple[ModelReplied, dict[str, Payload]]:
    event, entry = one(actor, task, seq)
    if not isinstance(event.facts, ModelReplied):
        raise Invalid("invalid_event", f"Event {seq} is {event.header.type}, not a model's reply.")
    return event.facts, entry.parts


def outline(task: Task, after: int, limit: int) -> list[Entry]:
    """Entries without their parts. Anyone who may see the task may see these."""
    return _entries(task.id, task.seq, after, limit)


def _with_parts(actor: Actor, task: Task, entries: list[Entry], largest: int) -> list[Entry]:
    places = {(task.id, c) for entry in entries for c in _commitments(entry).values()}
    if not actor.may_read(task):
        return _attach(task.id, entries, {p: Payload(p[1], "withheld") for p in places})
    openings.record(actor, [task] if places else [])
    sizes, places, total = part_sizes(places), set(), 0
    for count, entry in enumerate(entries, 1):
        new = {(task.id, c) for c in _commitments(entry).values()} - places
        places |= new
        total += sum(sizes[place] for place in new & sizes.keys() if sizes[place] <= largest)
        if total >= MOST_BYTES:
            entries = entries[:count]
            break
    return _attach(task.id, entries, _load(places, sizes, largest))


def _attach(chain: UUID, entries: list[Entry], parts: dict[PartId, Payload]) -> list[Entry]:
    return [
        replace(entry, parts={name: parts[chain, c] for name, c in _commitments(entry).items()})
        for entry in entries
    ]


def read_system(actor: Actor, after: int, limit: int) -> list[Entry]:
    """Like `read`, for the system chain, whose parts are all small."""
    actor.require(May.INSPECT)
    entries = _entries(SYSTEM, Log.objects.get().seq, after, limit)
    places = {(SYSTEM, c) for entry in entries for c in _commitments(entry).values()}
    return _attach(SYSTEM, entries, _load(places, part_sizes(places), MOST_BYTES))


def part(actor: Actor, task: Task, commitment: str) -> bytes:
    """One part, of any size. Raises `Damaged` if it has been altered."""
    if not actor.may_read(task):
        actor.require(May.READ, task.agent)
    if not part_sizes([(task.id, commitment)]):
        erased = commitment.isalnum() and reading.erased([(task.id, commitment)])
        raise reading.was_erased(task.id) if erased else not_found("part", commitment)
    openings.record(actor, [task])
    return reading.part(task.id, commitment)


def _load(
    places: Collection[PartId], sizes: dict[PartId, int], largest: int
) -> dict[PartId, Payload]:
    """Load the parts up to `largest` bytes, smallest first, until they fill twice `MOST_BYTES`."""
    stored = reading.stored_parts([place for place in places if sizes.get(place, 0) <= largest])
    sizes = sizes | {p: packing.size(stored[p[1]]) for p in places if p[1] in stored}
    small, room = set(), 2 * MOST_BYTES
    for place in sorted(places, key=lambda place: sizes.get(place, 0)):
        room -= sizes.get(place, 0)
        if place[1] in stored and sizes[place] <= largest and room >= 0:
            small.add(place)
    contents = reading.values(small, stored)

    def found(place: PartId) -> Payload:
        commitment, size = place[1], sizes.get(place)
        if place in small and commitment in contents:
            return Payload(commitment, "shown", len(contents[commitment]), contents[commitment])
        unread = size and place not in small and (size > largest or commitment in stored)
        return Payload(commitment, "large" if unread else "damaged", size)

    parts = {place: found(place) for place in places}
    absent = [place for place, part in parts.items() if part.state == "damaged"]
    return parts | {place: Payload(place[1], "erased") for place in reading.erased(absent, stored)}


def _commitments(entry: Entry) -> dict[str, str]:
    parts = entry.event.facts.parts if entry.event else {}
    return {name: c for name, c in parts.items() if not name.startswith(packing.INNER)}


def _entries(chain: UUID, count: int, after: int, limit: int) -> list[Entry]:
    """Also reads the event before the first, to check the link between them."""
    rows = {row.seq: row for row in reading.stored_events(chain, after - 1, limit + 1)}
    last = min(after + limit, max([count, *rows]))
    return [_entry(chain, seq, rows) for seq in range(after + 1, last + 1)]


def _entry(chain: UUID, seq: int, rows: dict[int, Stored]) -> Entry:
    keys = keyfile.keys()
    try:
        if seq not in rows:
            raise Damaged(chain, seq, "missing", "it is missing")
        before = rows.get(seq - 1)
        if before is None or keys.tag(before.header) != before.tag:  # Its own entry shows that.
            return Entry(seq, events.read(keys, chain, rows[seq]))
        link = ChainEnd(chain, before.seq, events.leaf_hash(before.header))
        return Entry(seq, events.read_next(keys, link, rows[seq]))
    except Damaged as damage:
        return Entry(seq, None, damage)
