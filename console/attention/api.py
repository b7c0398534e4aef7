"""What needs a person, and claiming, annotating and closing it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Self, get_args
from uuid import UUID

from django.http import HttpRequest
from pydantic import Field

from console.http.api import lists
from console.http.api.inputs import Body, RequiredReason
from console.http.api.lists import Page
from console.http.api.outputs import BulkResult, Output
from console.http.api.payloads import Omitted, plain, titles
from console.http.api.routing import route
from ledger.access import accounts
from ledger.access.actors import Actor
from ledger.errors import Refusal
from workers.attention import handling, items
from workers.attention.items import KINDS, Board
from workers.attention.sources import Kind, Section


class ItemNote(Output):
    actor: str
    actor_name: str
    at: datetime
    note: str | None
    omitted: Omitted


class Item(Output):
    kind: Kind
    subject: str
    """The id of its approval, question, intent, task, schedule or alarm, or its agent's name."""
    section: Section
    since: datetime
    agent: str | None
    task: UUID | None
    title: str | None
    """The task's."""
    tool: str | None
    claimed_by: str | None
    claimed_by_name: str | None
    claimed_at: datetime | None
    notes: list[ItemNote]
    closable: bool
    """Whether it stays until someone closes it. Others go when their cause does."""


class ItemFilters(lists.Paging):
    section: Section = "mine"
    """`mine` is what this account can act on. `slow` and `checking` need nobody yet."""
    kind: Kind | None = None


class ItemCount(Output):
    section: Section
    kind: Kind
    count: int


class Claim(Body):
    take_over: bool = False
    """Without this, an item that someone else has claimed is a 409."""


class NewNote(Body):
    note: str = Field(min_length=1, max_length=handling.LONGEST_NOTE)


class ItemsClosing(RequiredReason):
    kind: Kind
    subjects: list[str] = Field(min_length=1, max_length=handling.MOST_CLOSED)


class Closed(BulkResult):
    subject: str

    @classmethod
    def unless(cls, why: Refusal | None, subject: str) -> Self:
        code, detail = (why.code, str(why)) if why else (None, None)
        return cls(subject=subject, done=not why, code=code, detail=detail)


class ClosedItems(Output):
    results: list[Closed]


def list_items(request: HttpRequest, actor: Actor, query: ItemFilters) -> Page[Item]:
    """List what needs attention, oldest first"""
    kinds = [query.kind] if query.kind else KINDS
    found = Board(actor).oldest(query.section, kinds, query.limit + 1, query.cursor)
    next = lists.link(request, query, cursor=found[-2].cursor) if found[query.limit :] else None
    return Page[Item](results=_present(actor, found[: query.limit]), next=next)


def count_items(actor: Actor) -> Page[ItemCount]:
    """Count what needs attention, by section and kind"""
    counts = Board(actor).counts(*get_args(Section)).items()
    results = [ItemCount(section=s, kind=k, count=n) for (s, k), n in counts]
    return Page[ItemCount](results=results, next=None)


def get_item(actor: Actor, kind: str, subject: str) -> Item:
    """Get an item that needs attention"""
    return _present(actor, [Board(actor).get(kind, subject)])[0]


def claim_item(actor: Actor, kind: str, subject: str, body: Claim) -> Item:
    """Claim an item

    This tells others who is on it. It bars nobody from acting.
    """
    handling.claim(actor, item := Board(actor).get(kind, subject), take_over=body.take_over)
    return _present(actor, [item])[0]


def release_item(actor: Actor, kind: str, subject: str) -> Item:
    """Give up your claim to an item"""
    handling.release(actor, item := Board(actor).get(kind, subject))
    return _present(actor, [item])[0]


def annotate_item(actor: Actor, kind: str, subject: str, body: NewNote) -> Item:
    """Add a note to an item"""
    handling.annotate(actor, item := Board(actor).get(kind, subject), body.note)
    return _present(actor, [item])[0]


def close_item(actor: Actor, kind: str, subject: str, body: RequiredReason) -> Closed:
    """Close an item that nothing else closes"""
    handling.close(actor, item := Board(actor).get(kind, subject), body.reason)
    return Closed.unless(None, item.subject)


def close_items(actor: Actor, body: ItemsClosing) -> ClosedItems:
    """Close many items of one kind

    Each has a result of its own, and one that is refused stops no other.
    """
    refused = handling.close_all(Board(actor), body.kind, body.subjects, body.reason)
    return ClosedItems(
        results=[Closed.unless(refused.get(s), s) for s in dict.fromkeys(body.subjects)]
    )


def _present(actor: Actor, found: Sequence[items.Item]) -> list[Item]:
    handled = handling.of(found)
    said = [(item, n) for item, each in zip(found, handled, strict=True) for n in each.notes]
    parts, named = handling.words(actor, said), titles(actor, [i.task for i in found if i.task])
    names = accounts.names({n.by for _, n in said} | {h.claimant for h in handled if h.claimant})

    def present_note(note: handling.Note) -> ItemNote:
        given, omitted = plain({"note": parts[note.commitment]})
        who = {"actor": note.by, "actor_name": names[note.by]}
        return ItemNote.model_validate(
            who | {"at": note.at, "note": given.get("note"), "omitted": omitted}
        )

    return [
        Item(
            kind=item.kind,
            subject=item.subject,
            section=item.section,
            since=item.since,
            agent=item.agent,
            task=item.task,
            title=named.get(item.chain),
            tool=getattr(item.row, "tool", None),
            claimed_by=each.claimant,
            claimed_by_name=names.get(each.claimant or ""),
            claimed_at=each.claimed_at,
            notes=list(map(present_note, each.notes)),
            closable=item.kind in handling.CLOSED_BY_HAND,
        )
        for item, each in zip(found, handled, strict=True)
    ]


_ITEM = "attention/<kind>/<subject>"
urlpatterns = [
    route("attention", get=list_items),
    route("attention/counts", get=count_items),
    route("attention/close", post=close_items),
    route(_ITEM, get=get_item),
    route(f"{_ITEM}/claim", post=claim_item),
    route(f"{_ITEM}/release", post=release_item),
    route(f"{_ITEM}/notes", post=annotate_item),
    route(f"{_ITEM}/close", post=close_item),
]
