"""The sealed log: its checkpoint, proofs, feed and alarms, and the search of its events."""

from datetime import datetime
from typing import Any, Self
from uuid import UUID

from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from approvals.stops import integrity
from console.http.api.inputs import Parameters, RequiredReason, referenced_by
from console.http.api.outputs import Output, PlainText
from console.http.api.pagination import LimitQuery, Page, PageQuery, link, page
from console.http.api.viewsets import ApiViewSet
from console.tasks.api.history import Damage, Event, SeqQuery, event_fields, event_page
from counterfoil.protocol.messages import published_as
from ledger.access import accounts
from ledger.access.actors import May
from ledger.format import facts as f
from ledger.format import records
from ledger.format.events import SYSTEM
from ledger.sealing import alarms, proofs, tree
from ledger.viewing import search, timeline

_MAX_JSON_INT = 2**53 - 1


class ConsistencyQuery(Parameters):
    old: int = Field(ge=1, le=_MAX_JSON_INT)
    """The size of the earlier checkpoint, which is its second line."""
    new: int | None = Field(None, ge=1, le=_MAX_JSON_INT)
    """The size of a later one that you hold. Without it, the latest follows the proof."""


class FeedQuery(Parameters):
    start: int = Field(0, ge=0, le=_MAX_JSON_INT)
    """The first leaf's index. To go on, pass the `resume` of the last page."""
    origin: str | None = None
    """The `origin` of the last page. It is a 409 if a restore has begun another log since."""
    limit: int = Field(200, ge=1, le=1000)


class SystemEventQuery(LimitQuery):
    after: int = Field(0, ge=0, le=_MAX_JSON_INT)
    """Only events whose `seq` is above this."""


class SealedEvent(Output):
    index: int
    task: UUID | None
    seq: int
    type: str
    at: datetime
    agent: str | None
    actor: str
    facts: dict[str, Any]
    leaf: str
    """The header's exact text, which is what the tree hashes."""
    body: str
    """The facts' exact text. Its HMAC-SHA256 under `salt` is the header's `body`."""
    salt: str


class Feed(Output):
    results: list[SealedEvent]
    next: str | None
    """The absolute URL of the next page, or null when nothing more is sealed yet."""
    resume: int
    origin: str
    checkpoint: str


@published_as("Alarm")
class AlarmOutput(Output):
    id: UUID
    cause: f.AlarmCause
    at: datetime
    detail: str
    task: UUID | None
    seq: int | None

    @classmethod
    def from_alarm(cls, alarm: alarms.Alarm) -> Self:
        more = {"id": alarm.facts.alarm, "at": alarm.at, "detail": alarm.detail}
        return cls.model_validate(records.fields(alarm.facts) | more)


class SearchQuery(PageQuery):
    actor: str | None = None
    """An account's name, or an actor's id."""
    type: str | None = None
    """Such as `vote.cast`, or a family such as `approval`."""
    agent: str | None = None
    since: str | None = None
    """A day in UTC, or a time with its offset."""
    until: str | None = None
    """The last day in UTC, or the time just after the period."""


class FoundEvent(Output):
    """One that cannot be trusted has only its place and `damage`."""

    task: UUID | None
    """Null in the system chain."""
    seq: int
    type: str | None
    at: datetime | None
    agent: str | None
    actor: str | None
    actor_name: str | None
    facts: dict[str, Any] | None
    damage: Damage | None


class CheckpointViewSet(ApiViewSet):
    @extend_schema("get_checkpoint", responses=PlainText.RESPONSES)
    def list(self, request: Request) -> PlainText:
        """Get the latest checkpoint, as a signed note"""
        return PlainText(tree.durable_head().note)


class AlarmViewSet(ApiViewSet):
    @extend_schema("list_alarms", responses=Page[AlarmOutput])
    def list(self, request: Request) -> Response:
        """List the integrity alarms in force, on one page"""
        self.actor.require(May.INSPECT)
        return page(map(AlarmOutput.from_alarm, alarms.in_force()))

    @extend_schema("close_alarm", responses=AlarmOutput)
    @action(["post"], detail=True)
    def close(self, request: Request, id: UUID, body: RequiredReason) -> Response:
        """Close an integrity alarm

        The answer is the alarm as it was.
        """
        return Response(AlarmOutput.from_alarm(integrity.close_alarm(self.actor, id, body.reason)))


class LogViewSet(ApiViewSet):
    @extend_schema("prove_system_event", responses=PlainText.RESPONSES)
    @action(detail=False)
    def proof(self, request: Request, query: SeqQuery) -> PlainText:
        """Get the proof that an event of the system chain is sealed"""
        with referenced_by("parameter", "seq"):
            return PlainText(proofs.inclusion(self.actor, SYSTEM, query.seq).text)

    @extend_schema("prove_consistency", responses=PlainText.RESPONSES)
    @action(detail=False)
    def consistency(self, request: Request, query: ConsistencyQuery) -> PlainText:
        """Get the proof that the log only grew since an earlier checkpoint"""
        return PlainText(proofs.consistency(query.old, query.new))

    @extend_schema("list_sealed_events", responses=Feed)
    @action(detail=False)
    def events(self, request: Request, query: FeedQuery) -> Response:
        """Follow the sealed events, in the log's order

        It carries no payload. An auditor of some agents gets only their events, so a page may be
        empty and still have a next.
        """
        found, resume, at = proofs.feed(self.actor, query.start, query.limit, query.origin)
        results = [
            SealedEvent(
                index=one.index,
                **records.fields(one.event.header, "task", "seq", "type", "at", "agent", "actor"),
                facts=records.plain(one.event.facts),
                leaf=one.stored.header.decode(),
                body=one.stored.facts.decode(),
                salt=one.stored.salt.hex(),
            )
            for one in found
        ]
        next = link(request, start=resume, origin=at.origin) if resume < at.size else None
        feed = Feed(results=results, next=next, resume=resume, origin=at.origin, checkpoint=at.note)
        return Response(feed)

    @extend_schema("list_system_events", responses=Page[Event])
    @action(detail=False)
    def system(self, request: Request, query: SystemEventQuery) -> Response:
        """List the system chain's events with their reasons, oldest first"""
        found = timeline.read_system(self.actor, query.after, query.limit + 1)
        return event_page(request, found[: query.limit], more=len(found) > query.limit)

    @extend_schema("search_events", responses=Page[FoundEvent])
    @action(detail=False)
    def search(self, request: Request, query: SearchQuery) -> Response:
        """Search every chain, newest first

        It carries no payload. An auditor of some agents finds only their events.
        """
        filters = search.EventFilters(**query.model_dump(exclude={"limit"}))
        hits, cursor = search.find(self.actor, filters, query.limit)
        names = accounts.names(hit.event.header.actor for hit in hits if hit.event)
        next = link(request, cursor=cursor) if cursor else None
        results = [
            FoundEvent(task=None if hit.chain == SYSTEM else hit.chain, **event_fields(hit, names))
            for hit in hits
        ]
        return page(results, next)
