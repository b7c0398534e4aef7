"""The log, its proofs, its alarms and its checks."""

from datetime import datetime
from typing import Any, Self
from uuid import UUID

from django.http import HttpRequest
from pydantic import Field

from approvals.stops import integrity
from console.audit.api import exports, search
from console.erasure import api
from console.http.api import lists
from console.http.api.inputs import Parameters, RequiredReason, referred
from console.http.api.lists import Page
from console.http.api.outputs import Created, Output, Text, absolute
from console.http.api.routing import route
from console.tasks.api import events
from ledger import jobs
from ledger.access import accounts
from ledger.access.actors import Actor, May
from ledger.errors import not_found
from ledger.format import facts as f
from ledger.format import records
from ledger.format.events import SYSTEM
from ledger.models import Task
from ledger.sealing import alarms, proofs, tree
from ledger.viewing import timeline

_MOST = 2**53 - 1


class Sizes(Parameters):
    old: int = Field(ge=1, le=_MOST)
    """The size of the earlier checkpoint, which is its second line."""
    new: int | None = Field(None, ge=1, le=_MOST)
    """The size of a later one that you hold. Without it, the latest follows the proof."""


class Cursor(Parameters):
    start: int = Field(0, ge=0, le=_MOST)
    """The first leaf's index. To go on, pass the `resume` of the last page."""
    origin: str | None = None
    """The `origin` of the last page. It is a 409 if a restore has begun another log since."""
    limit: int = Field(200, ge=1, le=1000)


class After(lists.Limited):
    after: int = Field(0, ge=0, le=_MOST)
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


class Alarm(Output):
    id: UUID
    cause: f.AlarmCause
    at: datetime
    detail: str
    task: UUID | None
    seq: int | None

    @classmethod
    def showing(cls, alarm: alarms.Alarm) -> Self:
        more = {"id": alarm.facts.alarm, "at": alarm.at, "detail": alarm.detail}
        return cls.model_validate(records.fields(alarm.facts) | more)


def get_checkpoint(actor: Actor) -> Text:
    """Get the latest checkpoint, as a signed note"""
    return Text(tree.durable_head().note)


def prove_event(actor: Actor, id: UUID, query: events.AtEvent) -> Text:
    """Get the proof that an event of a task is sealed

    It is a c2sp.org/tlog-proof, whose `extra` is the event's header.
    """
    return Text(proofs.inclusion(actor, actor.get(Task, id).id, query.seq).text)


def prove_system_event(actor: Actor, query: events.AtEvent) -> Text:
    """Get the proof that an event of the system chain is sealed"""
    proof = referred("seq", lambda by, seq: proofs.inclusion(by, SYSTEM, seq), actor, query.seq)
    return Text(proof.text)


def prove_consistency(actor: Actor, query: Sizes) -> Text:
    """Get the proof that the log only grew since an earlier checkpoint"""
    return Text(proofs.consistency(query.old, query.new))


def list_sealed_events(request: HttpRequest, actor: Actor, query: Cursor) -> Feed:
    """Follow the sealed events, in the log's order

    It carries no payload. An auditor of some agents gets only their events, so a page may be empty
    and still have a next.
    """
    found, resume, at = proofs.feed(actor, query.start, query.limit, query.origin)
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
    more = lists.link(request, query, start=resume, origin=at.origin) if resume < at.size else None
    return Feed(results=results, next=more, resume=resume, origin=at.origin, checkpoint=at.note)


def list_system_events(request: HttpRequest, actor: Actor, query: After) -> Page[events.Event]:
    """List the system chain's events with their reasons, oldest first"""
    found = timeline.read_system(actor, query.after, query.limit + 1)
    entries = found[: query.limit]
    names = accounts.names(entry.event.header.actor for entry in entries if entry.event)
    return Page[events.Event](
        results=[events.present(entry, names) for entry in entries],
        next=lists.link(request, query, after=entries[-1].seq) if found[query.limit :] else None,
    )


def list_alarms(actor: Actor) -> Page[Alarm]:
    """List the integrity alarms in force, on one page"""
    actor.require(May.INSPECT)
    return Page[Alarm](results=list(map(Alarm.showing, alarms.in_force())), next=None)


def close_alarm(actor: Actor, id: UUID, body: RequiredReason) -> Alarm:
    """Close an integrity alarm

    The answer is the alarm as it was.
    """
    return Alarm.showing(integrity.close_alarm(actor, id, body.reason))


def start_check(request: HttpRequest, actor: Actor) -> Created[exports.Job]:
    """Have a watchdog check the whole ledger"""
    job = jobs.start_check(actor)
    return Created(exports.Job.showing(job), absolute(request, f"{request.path}/{job.id}"))


def list_checks(request: HttpRequest, actor: Actor, query: lists.Paging) -> Page[exports.Job]:
    """List the checks of the ledger, newest first"""
    found, next = lists.page(request, jobs.checks(actor), query)
    return Page[exports.Job](results=list(map(exports.Job.showing, found)), next=next)


def get_check(actor: Actor, id: UUID) -> exports.Job:
    """Get a check's progress or findings"""
    if job := jobs.checks(actor).filter(id=id).first():
        return exports.Job.showing(job)
    raise not_found("check", id)


urlpatterns = [
    route("checkpoint", get=get_checkpoint),
    route("tasks/<id>/proof", get=prove_event),
    route("log/proof", get=prove_system_event),
    route("log/consistency", get=prove_consistency),
    route("log/events", get=list_sealed_events),
    route("log/search", get=search.search_events),
    route("log/system", get=list_system_events),
    route("alarms", get=list_alarms),
    route("alarms/<id>/close", post=close_alarm),
    route("checks", get=list_checks, post=start_check),
    route("checks/<id>", get=get_check),
    route("exports", get=exports.list_exports, post=exports.start_export),
    route("exports/<id>", get=exports.get_export),
    route("exports/<id>/download", get=exports.download_export),
    *api.urlpatterns,
]
