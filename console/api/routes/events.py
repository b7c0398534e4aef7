"""A task's history."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import HttpRequest
from pydantic import Field

from console.api import lists, payloads
from console.api.answers import Output
from console.api.lists import Page
from ledger import accounts, timeline
from ledger.access import Actor
from ledger.models import Task
from ledger.pure.events import DamageKind


class Damage(Output):
    kind: DamageKind
    detail: str


class Event(Output):
    """One that is missing or cannot be trusted has only `seq` and `damage`."""

    seq: int
    type: str | None
    at: datetime | None
    actor: str | None
    actor_name: str | None
    ref: int | None
    """The `seq` of the event that caused this one."""
    action: str | None
    """The digest of the call that it is about."""
    hash: str | None
    facts: dict[str, Any] | None
    """Permanent, and free of payload. Its own `parts` has the commitment to each payload."""
    parts: dict[str, Any]
    """The payloads, by name."""
    omitted: payloads.Omitted
    damage: Damage | None


class Stretch(lists.Limited):
    after: int = Field(0, ge=0, le=2**53 - 1)
    """Only events whose `seq` is above this. To follow a task, pass the last that you saw."""


def list_events(request: HttpRequest, actor: Actor, id: UUID, query: Stretch) -> Page[Event]:
    """List a task's events, oldest first

    A page ends early once its payloads add up to 16 MiB.
    """
    task = actor.get(Task, id)
    found = timeline.read(actor, task, query.after, query.limit + 1)
    entries = found[: query.limit]
    names = accounts.names(entry.event.header.actor for entry in entries if entry.event)
    more = entries and entries[-1].seq < max(task.seq, found[-1].seq)
    return Page[Event](
        results=[_present(entry, names) for entry in entries],
        next=lists.link(request, query, after=entries[-1].seq) if more else None,
    )


def _present(entry: timeline.Entry, names: Mapping[str, str]) -> Event:
    parts, omitted = payloads.plain(entry.parts)
    fields: dict[str, Any] = dict.fromkeys(Event.model_fields)
    fields |= {"seq": entry.seq, "parts": parts, "omitted": omitted}
    if damage := entry.damage:
        fields["damage"] = Damage(kind=damage.kind, detail=str(damage))
    if event := entry.event:
        fields |= event.header.model_dump(include={"type", "at", "actor", "ref", "action"})
        fields |= {
            "actor_name": names[event.header.actor],
            "hash": event.hash,
            "facts": event.facts.model_dump(mode="json"),
        }
    return Event(**fields)
