"""Retention, legal holds and erasure."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api.inputs import Body, FreeText, RequiredReason
from console.http.api.outputs import Output
from console.http.api.pagination import LimitQuery, Page, link, page
from console.http.api.viewsets import ApiRouter, ApiViewSet
from counterfoil.protocol.messages import published_as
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
    reason: FreeText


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
    reason: FreeText
    """It is kept for ever, so it should not name the person."""


@published_as("Erasure")
class ErasureOutput(Output):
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


class ErasureQuery(LimitQuery):
    before: int | None = Field(None, ge=1, le=2**53 - 1)
    """Where to go on from. Follow `next`, which has it."""


class RetentionViewSet(ApiViewSet):
    @extend_schema("list_retention", responses=Page[Retention])
    def list(self, request: Request) -> Response:
        """List each agent's retention, on one page"""
        periods = retention.visible(self.actor).items()
        return page([Retention(agent=a, days=days) for a, days in periods])

    @extend_schema("set_retention", responses={200: Retention})
    def create(self, request: Request, body: RetentionChange) -> Response:
        """Set an agent's retention"""
        agent = retention.set_period(self.actor, body.agent, body.days, confirmed=body.confirm)
        return Response(Retention(agent=agent, days=body.days))


class HoldViewSet(ApiViewSet):
    @extend_schema("list_holds", responses=Page[Hold])
    def list(self, request: Request) -> Response:
        """List the legal holds in force, on one page"""
        return page(_holds(holds.visible(self.actor)))

    @extend_schema("place_hold", responses={200: Hold})
    def create(self, request: Request, body: NewHold) -> Response:
        """Place a legal hold"""
        hold = holds.place(
            self.actor, body.reason, task=body.task, agent=body.agent, subject=body.subject
        )
        return Response(_holds([hold])[0])

    @extend_schema("release_hold", responses=Hold)
    @action(["post"], detail=True)
    def release(self, request: Request, id: UUID, body: RequiredReason) -> Response:
        """Release a legal hold

        The answer is the hold as it was.
        """
        return Response(_holds([holds.release(self.actor, id, body.reason)])[0])


class ErasureViewSet(ApiViewSet):
    @extend_schema("preview_erasure", responses=ErasurePreview)
    @action(["post"], detail=False)
    def preview(self, request: Request, body: ErasureScope) -> Response:
        """See what erasing a task or a data subject would remove

        It changes nothing. It is a POST so that the subject stays out of addresses and logs.
        """
        plan = requests.preview(self.actor, body.task, body.subject)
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
        preview = ErasurePreview.of(
            plan,
            payloads=plan.parts,
            tasks=tasks,
            kept=[task.id for task in plan.kept],
            schedules=[schedule.id for schedule in plan.schedules],
            kept_schedules=[schedule.id for schedule in plan.kept_schedules],
            may_remain=requests.MAY_REMAIN,
        )
        return Response(preview)

    @extend_schema("erase", responses={200: ErasureOutput})
    def create(self, request: Request, body: NewErasure) -> Response:
        """Erase what a preview showed

        It is a 409, and nothing is erased, if that has changed or if any task is held, unfinished
        or in doubt.
        """
        erasure = requests.erase(self.actor, body.reason, body.digest, body.task, body.subject)
        return Response(_erasure(erasure))

    @extend_schema("list_erasures", responses=Page[ErasureOutput])
    def list(self, request: Request, query: ErasureQuery) -> Response:
        """List the erasures that people asked for, newest first"""
        found = requests.history(self.actor, query.before, query.limit + 1)
        more = link(request, before=found[-2].seq) if found[query.limit :] else None
        return page(map(_erasure, found[: query.limit]), more)


def _holds(found: list[holds.LegalHold]) -> list[Hold]:
    words = holds.words(found)
    return [
        Hold.of(
            hold.facts,
            id=hold.facts.hold,
            subject=words.get(hold.facts.parts.get("subject", "")),
            tasks=hold.count_tasks(),
            reason=words.get(hold.facts.parts["reason"]),
            actor=hold.by,
            at=hold.at,
        )
        for hold in found
    ]


def _erasure(erasure: requests.Erasure) -> ErasureOutput:
    return ErasureOutput.of(
        erasure.facts,
        id=erasure.facts.request,
        status="pending" if erasure.pending else "erased",
        payloads=erasure.facts.erased,
        may_remain=list(requests.MAY_REMAIN),
        reason=erasure.reason,
        actor=erasure.by,
        at=erasure.at,
    )


router = ApiRouter()
router.register("retention", RetentionViewSet)
router.register("holds", HoldViewSet)
router.register("erasures", ErasureViewSet)
