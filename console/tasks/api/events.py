"""A task's history."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api import payloads
from console.http.api.inputs import Parameters
from console.http.api.outputs import Output
from console.http.api.pagination import LimitQuery, Page, link, page
from console.http.api.viewsets import ApiViewSet
from ledger.access import accounts
from ledger.format import records
from ledger.format.events import DamageKind
from ledger.models import Task
from ledger.viewing import kinds, timeline
from workers.engine import budgets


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


class EventQuery(LimitQuery):
    after: int = Field(0, ge=0, le=2**53 - 1)
    """Only events whose `seq` is above this. To follow a task, pass the last that you saw."""
    kind: kinds.Kind | None = None


class SeqQuery(Parameters):
    seq: int = Field(ge=1, le=2**53 - 1)
    """The number of an event."""


class ModelCall(Output):
    seq: int
    name: str
    prompt: Any
    """Every argument of the call, whole, however many earlier calls share its messages."""
    reply: Any
    input_tokens: int
    output_tokens: int
    cost: str | None
    """An exact decimal, if the model has a price."""
    took_ms: int
    omitted: payloads.Omitted


class TaskEventViewSet(ApiViewSet):
    query_models = {"events": EventQuery, "model_call": SeqQuery}

    @extend_schema("list_events", responses=Page[Event])
    @action(detail=True)
    def events(self, request: Request, id: UUID) -> Response:
        """List a task's events, oldest first

        A page ends early once its payloads add up to 16 MiB.
        """
        query: EventQuery = self.query
        task = self.actor.get(Task, id)
        if query.kind:
            seqs = kinds.after(id, query.kind, query.after, query.limit + 1)
            found, last = timeline.pick(self.actor, task, seqs[: query.limit]), max(seqs, default=0)
        else:
            found = timeline.read(self.actor, task, query.after, query.limit + 1)
            last = max([task.seq, *(entry.seq for entry in found)])
        entries = found[: query.limit]
        return event_page(request, entries, more=bool(entries) and entries[-1].seq < last)

    @extend_schema("get_model_call", responses=ModelCall)
    @action(detail=True, url_path="model-call")
    def model_call(self, request: Request, id: UUID) -> Response:
        """Get all that a model saw and said, by the number of its `model.replied` event"""
        facts, parts = timeline.model_call(self.actor, self.actor.get(Task, id), self.query.seq)
        given, omitted = payloads.plain({"prompt": parts["arguments"], "reply": parts["result"]})
        cost = None if facts.cost_nanos is None else f"{budgets.money(facts.cost_nanos):f}"
        fields = records.fields(facts, "name", "input_tokens", "output_tokens", "took_ms")
        fields |= {"prompt": None, "reply": None, **given, "omitted": omitted}
        return Response(ModelCall(**fields, seq=self.query.seq, cost=cost))


def event_page(request: Request, entries: Sequence[timeline.Entry], *, more: bool) -> Response:
    names = accounts.names(entry.event.header.actor for entry in entries if entry.event)
    next = link(request, after=entries[-1].seq) if more else None
    return page([_present(entry, names) for entry in entries], next)


def _present(entry: timeline.Entry, names: Mapping[str, str]) -> Event:
    parts, omitted = payloads.plain(entry.parts)
    fields: dict[str, Any] = dict.fromkeys(Event.model_fields)
    fields |= {"seq": entry.seq, "parts": parts, "omitted": omitted}
    if damage := entry.damage:
        fields["damage"] = Damage(kind=damage.kind, detail=str(damage))
    if event := entry.event:
        fields |= records.fields(event.header, "type", "at", "actor", "ref", "action")
        fields |= {"hash": event.hash, "facts": records.plain(event.facts)}
        fields["actor_name"] = names[event.header.actor]
    return Event(**fields)
