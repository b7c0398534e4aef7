"""Retention, legal holds and erasure."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from django.http import HttpRequest
from pydantic import Field

from console.http.api import lists
from console.http.api.inputs import Body, RequiredReason, Words
from console.http.api.lists import Page
from console.http.api.outputs import Output
from console.http.api.routing import route
from ledger.access.actors import Actor
from ledger.erasure import copies, holds, requests, retention


class Retention(Output):
    agent: str
    days: int | None
    """How long a task keeps its payloads after it ends. Null means for ever."""


class RetentionChange(Body):
    agent: str
    days: int | None
    confirm: bool = False
    """Needed if tasks are older than that already, since they are erased at once."""


class ErasureScope(Body):
    task: UUID | None = Field(None, strict=False)
    subject: str | None = None


class NewHold(ErasureScope):
    """Give one of `task`, `subject` and `agent`."""

    agent: str | None = None
    reason: Words


class Hold(Output):
    id: UUID
    task: UUID | None
    agent: str | None
    subject: str | None
    tasks: int
    """How many tasks it covers now. With none, check the subject's spelling."""
    reason: str | None
    actor: str
    at: datetime


class AffectedTask(Output):
    task: UUID
    agent: str
    why: copies.Why
    whole: bool
    """False if only the copies in it go."""
    payloads: int
    obstacle: str | None
    """Why it cannot be erased now. One such task stops the whole erasure."""


class ErasurePreview(Output):
    digest: str
    payloads: int
    exports: int
    """How many stored exports would be deleted."""
    tasks: list[AffectedTask]
    kept: list[UUID]
    """Tasks that began with the same input and are no copies, such as a fork's source."""
    schedules: list[UUID]
    """Schedules whose input names the subject. Each would lose its input, and be paused."""
    kept_schedules: list[UUID]
    """Other schedules that started one of the tasks. They keep their input."""
    obstacles: list[str]
    """Everything that stops the erasure now."""
    may_remain: list[str]
    """What no erasure reaches."""


class NewErasure(ErasureScope):
    digest: str
    """That of the preview."""
    reason: Words
    """It is kept for ever, so it should not name the person."""


class Erasure(Output):
    id: UUID
    status: Literal["pending", "erased"]
    """It is pending until it has been sealed and its payloads deleted."""
    task: UUID | None
    """Null for a data subject, of whom nothing is recorded."""
    tasks: int
    payloads: int
    may_remain: list[str]
    """What no erasure reaches."""
    reason: str | None
    actor: str
    at: datetime


class Before(lists.Limited):
    before: int | None = Field(None, ge=1, le=2**53 - 1)
    """Where to go on from. Follow `next`, which has it."""


def list_retention(actor: Actor) -> Page[Retention]:
    """List each agent's retention, on one page"""
    periods = retention.visible(actor).items()
    return Page[Retention](
        results=[Retention(agent=a, days=days) for a, days in periods], next=None
    )


def set_retention(actor: Actor, body: RetentionChange) -> Retention:
    """Set an agent's retention"""
    agent = retention.set_period(actor, body.agent, body.days, confirmed=body.confirm)
    return Retention(agent=agent, days=body.days)


def list_holds(actor: Actor) -> Page[Hold]:
    """List the legal holds in force, on one page"""
    return Page[Hold](results=_holds(holds.visible(actor)), next=None)


def place_hold(actor: Actor, body: NewHold) -> Hold:
    """Place a legal hold"""
    scope = {"task": body.task, "agent": body.agent, "subject": body.subject}
    return _holds([holds.place(actor, body.reason, **scope)])[0]  # type: ignore[arg-type]


def release_hold(actor: Actor, id: UUID, body: RequiredReason) -> Hold:
    """Release a legal hold

    The answer is the hold as it was.
    """
    return _holds([holds.release(actor, id, body.reason)])[0]


def preview_erasure(actor: Actor, body: ErasureScope) -> ErasurePreview:
    """See what erasing a task or a data subject would remove

    It changes nothing. It is a POST so that the subject stays out of addresses and logs.
    """
    plan = requests.preview(actor, body.task, body.subject)
    tasks = [
        AffectedTask(
            task=entry.task.id,
            agent=entry.task.agent,
            why=entry.why,
            whole=entry.only is None,
            payloads=entry.parts,
            obstacle=entry.obstacle and f"It {entry.obstacle}.",
        )
        for entry in plan.entries
    ]
    return ErasurePreview(
        digest=plan.digest,
        payloads=plan.parts,
        exports=plan.exports,
        tasks=tasks,
        kept=[task.id for task in plan.kept],
        schedules=[schedule.id for schedule in plan.schedules],
        kept_schedules=[schedule.id for schedule in plan.kept_schedules],
        obstacles=plan.obstacles,
        may_remain=list(requests.MAY_REMAIN),
    )


def erase(actor: Actor, body: NewErasure) -> Erasure:
    """Erase what a preview showed

    It is a 409, and nothing is erased, if that has changed or if any task is held, unfinished or
    in doubt.
    """
    return _erasure(requests.erase(actor, body.reason, body.digest, body.task, body.subject))


def list_erasures(request: HttpRequest, actor: Actor, query: Before) -> Page[Erasure]:
    """List the erasures that people asked for, newest first"""
    found = requests.history(actor, query.before, query.limit + 1)
    more = lists.link(request, query, before=found[-2].seq) if found[query.limit :] else None
    return Page[Erasure](results=list(map(_erasure, found[: query.limit])), next=more)


def _holds(found: list[holds.LegalHold]) -> list[Hold]:
    words = holds.words(found)
    return [
        Hold(
            id=hold.facts.hold,
            task=hold.facts.task,
            agent=hold.facts.agent,
            subject=words.get(hold.facts.parts.get("subject", "")),
            tasks=hold.count_tasks(),
            reason=words.get(hold.facts.parts["reason"]),
            actor=hold.by,
            at=hold.at,
        )
        for hold in found
    ]


def _erasure(erasure: requests.Erasure) -> Erasure:
    return Erasure(
        id=erasure.facts.request,
        status="pending" if erasure.pending else "erased",
        task=erasure.facts.task,
        tasks=erasure.facts.tasks,
        payloads=erasure.facts.erased,
        may_remain=list(requests.MAY_REMAIN),
        reason=erasure.reason,
        actor=erasure.by,
        at=erasure.at,
    )


urlpatterns = [
    route("retention", get=list_retention, post=set_retention),
    route("holds", get=list_holds, post=place_hold),
    route("holds/<id>/release", post=release_hold),
    route("erasures", get=list_erasures, post=erase),
    route("erasures/preview", post=preview_erasure),
]
