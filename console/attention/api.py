"""What needs a person, and claiming, annotating and closing it."""

from collections.abc import Sequence
from datetime import datetime
from typing import get_args
from uuid import UUID

from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api.inputs import Body, RequiredReason
from console.http.api.outputs import BulkItemResult, Output
from console.http.api.pagination import Page, PageQuery, link, page
from console.http.api.payloads import Omitted, plain, titles
from console.http.api.viewsets import ApiRouter, ApiViewSet
from counterfoil.protocol.messages import published_as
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


@published_as("Item")
class ItemOutput(Output):
    kind: Kind
    subject: str
    """The id of its approval, question, intent, task, schedule, alarm, restore or webhook, its
    agent's name, or `mail`, `checkpoint-folder` or `checkpoint-webhook`."""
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


class ItemQuery(PageQuery):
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


class Closed(BulkItemResult):
    subject: str


class ClosedItems(Output):
    results: list[Closed]


class AttentionViewSet(ApiViewSet):
    @extend_schema("list_items", responses=Page[ItemOutput])
    def list(self, request: Request, query: ItemQuery) -> Response:
        """List what needs attention, oldest first"""
        kinds = [query.kind] if query.kind else KINDS
        found = Board(self.actor).oldest(query.section, kinds, query.limit + 1, query.cursor)
        next = link(request, cursor=found[-2].cursor) if found[query.limit :] else None
        return page(_present(self.actor, found[: query.limit]), next)

    @extend_schema("count_items", responses=Page[ItemCount])
    @action(detail=False)
    def counts(self, request: Request) -> Response:
        """Count what needs attention, by section and kind"""
        counts = Board(self.actor).counts(*get_args(Section)).items()
        return page(ItemCount(section=s, kind=k, count=n) for (s, k), n in counts)

    @extend_schema("close_items", responses=ClosedItems)
    @action(["post"], detail=False)
    def close(self, request: Request, body: ItemsClosing) -> Response:
        """Close many items of one kind

        Each has a result of its own, and one that is refused stops no other.
        """
        refused = handling.close_all(Board(self.actor), body.kind, body.subjects, body.reason)
        results = [_closed(s, refused.get(s)) for s in dict.fromkeys(body.subjects)]
        return Response(ClosedItems(results=results))


class ItemViewSet(ApiViewSet):
    lookup_field = "subject"

    @extend_schema("get_item", responses=ItemOutput)
    def retrieve(self, request: Request, kind: str, subject: str) -> Response:
        """Get an item that needs attention"""
        return Response(_present(self.actor, [Board(self.actor).get(kind, subject)])[0])

    @extend_schema("claim_item", responses=ItemOutput)
    @action(["post"], detail=True)
    def claim(self, request: Request, kind: str, subject: str, body: Claim) -> Response:
        """Claim an item

        This tells others who is on it. It bars nobody from acting.
        """
        item = Board(self.actor).get(kind, subject)
        handling.claim(self.actor, item, take_over=body.take_over)
        return Response(_present(self.actor, [item])[0])

    @extend_schema("release_item", responses=ItemOutput)
    @action(["post"], detail=True)
    def release(self, request: Request, kind: str, subject: str) -> Response:
        """Give up your claim to an item"""
        item = Board(self.actor).get(kind, subject)
        handling.release(self.actor, item)
        return Response(_present(self.actor, [item])[0])

    @extend_schema("annotate_item", responses=ItemOutput)
    @action(["post"], detail=True)
    def notes(self, request: Request, kind: str, subject: str, body: NewNote) -> Response:
        """Add a note to an item"""
        item = Board(self.actor).get(kind, subject)
        handling.annotate(self.actor, item, body.note)
        return Response(_present(self.actor, [item])[0])

    @extend_schema("close_item", responses=Closed)
    @action(["post"], detail=True)
    def close(self, request: Request, kind: str, subject: str, body: RequiredReason) -> Response:
        """Close an item that nothing else closes"""
        item = Board(self.actor).get(kind, subject)
        handling.close(self.actor, item, body.reason)
        return Response(_closed(item.subject, None))


def _closed(subject: str, refusal: Refusal | None) -> Closed:
    code, detail = (refusal.code, str(refusal)) if refusal else (None, None)
    return Closed(subject=subject, done=not refusal, code=code, detail=detail)


def _present(actor: Actor, found: Sequence[items.Item]) -> list[ItemOutput]:
    handled = handling.of(found)
    notes = [(item, n) for item, each in zip(found, handled, strict=True) for n in each.notes]
    parts = handling.words(actor, notes)
    task_titles = titles(actor, [item.task for item in found if item.task])
    names = accounts.names({n.by for _, n in notes} | {h.claimant for h in handled if h.claimant})

    def present_note(note: handling.Note) -> ItemNote:
        given, omitted = plain({"note": parts[note.commitment]})
        who = {"actor": note.by, "actor_name": names[note.by]}
        return ItemNote.of(note, **who, note=given.get("note"), omitted=omitted)

    return [
        ItemOutput.of(
            item,
            title=task_titles.get(item.chain),
            tool=getattr(item.row, "tool", None),
            claimed_by=each.claimant,
            claimed_by_name=names.get(each.claimant or ""),
            claimed_at=each.claimed_at,
            notes=list(map(present_note, each.notes)),
            closable=item.kind in handling.CLOSED_BY_HAND,
        )
        for item, each in zip(found, handled, strict=True)
    ]


router = ApiRouter()
router.register("attention", AttentionViewSet)
router.register("attention/<str:kind>", ItemViewSet)
