"""Claims, annotates and closes items, each with an event.

A claim tells colleagues who is on an item, and bars nobody from acting. Claims and notes are read
from the events themselves. Those from before an item's `since` were about an earlier occurrence.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from django.db import transaction

from approvals.policy import controls
from approvals.stops import integrity, restores
from counterfoil import codec
from ledger.access import accounts
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Forbidden, Invalid, Refusal
from ledger.format import events
from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged
from ledger.models import Event, Intent, Task
from ledger.models.record import ROUTINE
from ledger.statements import differences
from ledger.store import keyfile, reading, writer
from ledger.store.draft import TaskDraft, text
from ledger.store.preconditions import Precondition, always
from ledger.viewing import timeline
from workers import actions
from workers.attention.items import Board, Item
from workers.attention.sources import ability

LONGEST_NOTE = 2000
MOST_CLOSED = 200
_OF_ENDED_TASKS = ("failed", "partial", "standing")
_OF_CALLS = ("conflict", "verification", "compensation")
CLOSED_BY_HAND = ("alarm", "restore", "difference", *_OF_CALLS, *_OF_ENDED_TASKS)
"""An item of any other kind goes away when its cause is settled."""


@dataclass(frozen=True)
class Note:
    by: str
    at: datetime
    commitment: str


@dataclass
class Handling:
    claimant: str | None = None
    claimed_at: datetime | None = None
    notes: list[Note] = field(default_factory=list)


def of(items: Sequence[Item]) -> list[Handling]:
    """The claim and the notes of each item, in one query."""
    if not items:
        return []
    found = {(item.chain, item.kind, item.subject): (item, Handling()) for item in items}
    since = min(item.since for item in items)
    rows = Event.objects.filter(chain__in={item.chain for item in items}, at__gte=since)
    # Excluding the routine types lets PostgreSQL use the partial index on the others.
    rows = rows.exclude(type__in=ROUTINE).filter(type__startswith="item.").order_by("chain", "seq")
    for chain, *stored in rows.values_list("chain", "seq", "header", "facts", "salt", "tag"):
        try:
            event = events.read(keyfile.keys(), chain, stored)
        except Damaged:
            continue  # Timelines and checks report a damaged event.
        facts, header = event.facts, event.header
        if not isinstance(facts, f.ItemFacts):
            continue
        item, handling = found.get((chain, facts.kind, facts.subject), (None, Handling()))  # type: ignore[arg-type]
        if item is None or header.at < item.since:
            continue
        # A vote ends the voter's part in a request, and so ends their claim.
        voters = [vote["actor"] for vote in item.row.votes] if item.kind == "approval" else []
        if isinstance(facts, f.ItemNoted):
            handling.notes.append(Note(header.actor, header.at, facts.parts["text"]))
        elif isinstance(facts, f.ItemClaimed) and header.actor not in voters:
            handling.claimant, handling.claimed_at = header.actor, header.at
        else:
            handling.claimant = handling.claimed_at = None
    return [found[item.chain, item.kind, item.subject][1] for item in items]


def words(actor: Actor, notes: Sequence[tuple[Item, Note]]) -> dict[str, timeline.Payload]:
    """The notes' texts, by commitment. They are payloads, so they are withheld from a viewer."""
    own = [(item.chain, note.commitment) for item, note in notes if item.task]
    payloads = timeline.Payloads(actor, own)
    parts = {commitment: payloads.get(task, commitment) for task, commitment in own}
    rest = {n.commitment: actor.may(May.READ, item.scope) for item, n in notes if not item.task}
    contents = reading.values([(SYSTEM, commitment) for commitment in rest if rest[commitment]])
    for commitment, readable in rest.items():
        if content := contents.get(commitment):
            parts[commitment] = timeline.Payload(commitment, "shown", len(content), content)
        else:
            parts[commitment] = timeline.Payload(commitment, "damaged" if readable else "withheld")
    return parts


def claim(
    actor: Actor,
    item: Item,
    *,
    take_over: bool = False,
    precondition: Precondition[Handling] = always,
) -> None:
    actor.require(ability(item.kind), item.scope)
    if item.section != "mine":
        raise Forbidden("not_asked", "This does not wait for you, so you cannot claim it.")

    def decide(now: Handling) -> f.Facts | None:
        if now.claimant == actor.id:
            return None
        precondition(now)
        if now.claimant and not take_over:
            name = accounts.names([now.claimant])[now.claimant]
            raise Conflict("already_claimed", f"{name} has claimed it. Take it over if you must.")
        return f.ItemClaimed(kind=item.kind, subject=item.subject)

    _record(actor, item, decide)


def release(actor: Actor, item: Item) -> None:
    actor.require(ability(item.kind), item.scope)

    def decide(now: Handling) -> f.Facts:
        if now.claimant != actor.id:
            raise Conflict("not_claimed", "You have no claim to this item.")
        return f.ItemReleased(kind=item.kind, subject=item.subject)

    _record(actor, item, decide)


def annotate(actor: Actor, item: Item, note: str) -> None:
    """Add a note. The same person's same note is ignored, so a form may be sent twice."""
    actor.require(ability(item.kind), item.scope)
    if not 0 < len(note := note.strip()) <= LONGEST_NOTE:
        message = f"A note has from 1 to {LONGEST_NOTE:,} characters, and this has {len(note):,}."
        raise Invalid("invalid_note", message)

    def decide(now: Handling) -> f.Facts | None:
        last = [(item.chain, said.commitment) for said in now.notes[-1:] if said.by == actor.id]
        if note in map(codec.plain, reading.values(last).values()):
            return None
        return f.ItemNoted(kind=item.kind, subject=item.subject)

    _record(actor, item, decide, text=text(note))


def closer(item: Item) -> May:
    """The permission needed to close the item."""
    return May.ADMINISTER if item.kind in ("alarm", "restore") else ability(item.kind)


def close(actor: Actor, item: Item, reason: str, precondition: Precondition[Item] = always) -> None:
    actor.require(closer(item), item.scope)
    if item.kind not in CLOSED_BY_HAND:
        message = "This item goes by itself once its cause is settled, and cannot be closed."
        raise Conflict("not_closable", message)

    def check_again(_: object = None) -> None:
        # Its task or call may have become an item of another kind, which is not to be closed.
        precondition(Board(actor).get(item.kind, item.subject))

    if item.kind in _OF_ENDED_TASKS:
        actions.acknowledge_task(actor, item.row.id, reason, check_again)
    elif item.kind in _OF_CALLS:
        actions.acknowledge(actor, item.row.id, reason, check_again)
    elif item.kind == "restore":
        with controls.changing():
            check_again()
            restores.close(actor, reason)
    # An alarm and a difference have ids of their own, and cannot change but only end.
    elif item.kind == "alarm":
        integrity.close_alarm(actor, UUID(item.subject), reason)
    else:
        differences.explain(actor, item.row.id, reason)


def closing(actor: Actor, kind: str, subject: str) -> events.Event | None:
    """The event by which someone closed an item that is no longer open, if the actor may see it."""
    if kind == "restore" and actor.may(May.INSPECT):
        return _last(reading.system_events([f.RestoreClosed.TYPE], skip_damaged=True))
    try:
        id = UUID(subject)
    except ValueError:
        return None
    if kind == "alarm" and actor.may(May.INSPECT):
        closed = reading.system_events([f.AlarmClosed.TYPE], skip_damaged=True)
        return _last([event for event in closed if getattr(event.facts, "alarm", None) == id])
    if kind in _OF_CALLS and (call := actor.visible(Intent).filter(id=id).first()):
        closed = reading.events_of(call.task, [f.IntentAcknowledged.TYPE], call.seq)
        return _last([event for event in closed if getattr(event.facts, "intent", None) == id])
    if kind in _OF_ENDED_TASKS and (task := actor.visible(Task).filter(id=id).first()):
        closed = reading.events_of(id, [f.TaskAcknowledged.TYPE])
        # One from before a retry closed an earlier failure.
        return _last([event for event in closed if event.header.at >= task.status_at])
    return None


def _last(found: list[events.Event]) -> events.Event | None:
    return found[-1] if found else None


def close_all(
    board: Board,
    kind: str,
    subjects: Sequence[str],
    reason: str,
    precondition: Precondition[Item] = always,
) -> dict[str, Refusal]:
    """Close each with an event of its own. Returns those that were refused, and why."""
    if not 1 <= len(subjects) <= MOST_CLOSED:
        message = f"Choose from 1 to {MOST_CLOSED} items, not {len(subjects):,}."
        raise Invalid("invalid_field", message)
    if not reason.strip():
        raise Invalid("reason_required", "Say what you did about them.")
    refused = {}
    for subject in dict.fromkeys(subjects):
        try:
            close(board.actor, board.get(kind, subject), reason, precondition)
        except Refusal as refusal:
            refused[subject] = refusal
    return refused


def _record(
    actor: Actor, item: Item, decide: Callable[[Handling], f.Facts | None], **parts: bytes | None
) -> None:
    def add(draft: TaskDraft) -> None:
        if facts := decide(of([item])[0]):
            draft.add(facts, ref=None, **parts)

    if item.task:
        writer.append(writer.FromTables(item.task), actor.id, add)
        return
    with transaction.atomic():
        writer.lock_system_chain()
        if facts := decide(of([item])[0]):
            writer.record(actor.id, facts, **parts)
