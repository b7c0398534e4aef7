"""Searching the whole ledger."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import HttpRequest

from console.http.api import lists
from console.http.api.lists import Page
from console.http.api.outputs import Output
from console.tasks.api.events import Damage
from ledger.access import accounts
from ledger.access.actors import Actor
from ledger.format import records
from ledger.format.events import SYSTEM
from ledger.viewing import search


class Criteria(lists.Paging):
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


def search_events(request: HttpRequest, actor: Actor, query: Criteria) -> Page[FoundEvent]:
    """Search every chain, newest first

    It carries no payload. An auditor of some agents finds only their events.
    """
    filters = search.EventFilters(**query.model_dump(exclude={"limit"}))
    hits, cursor = search.find(actor, filters, query.limit)
    names = accounts.names(hit.event.header.actor for hit in hits if hit.event)
    results = [_present(hit, names) for hit in hits]
    return Page[FoundEvent](
        results=results, next=lists.link(request, query, cursor=cursor) if cursor else None
    )


def _present(hit: search.Hit, names: dict[str, str]) -> FoundEvent:
    fields: dict[str, Any] = dict.fromkeys(FoundEvent.model_fields)
    fields |= {"task": None if hit.chain == SYSTEM else hit.chain, "seq": hit.seq}
    if damage := hit.damage:
        fields["damage"] = Damage(kind=damage.kind, detail=str(damage))
    if event := hit.event:
        fields |= records.fields(event.header, "type", "at", "agent", "actor")
        fields["actor_name"] = names[event.header.actor]
        fields["facts"] = records.plain(event.facts)
    return FoundEvent(**fields)
