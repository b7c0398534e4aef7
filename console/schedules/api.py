"""Schedules, which start an agent at set times."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api import payloads
from console.http.api.inputs import Body
from console.http.api.outputs import Output, created
from console.http.api.pagination import Page, PageQuery
from console.http.api.viewsets import ApiRouter, ApiViewSet
from ledger.access.actors import Actor
from ledger.errors import Conflict
from ledger.format.facts import Missed, Overlap, SkipReason
from workers import models
from workers.schedules import managing


class Schedule(Output):
    id: UUID
    agent: str
    name: str
    cron: str
    zone: str
    missed: Missed
    overlap: Overlap
    status: Literal["active", "paused"]
    next_at: datetime | None
    """The first tick that is neither started nor skipped."""
    actor: str
    """The `starter` of its tasks, by which they can be listed."""
    last_task: UUID | None
    started: int
    skipped: int
    skipped_at: datetime | None
    """The latest tick that was skipped."""
    skipped_for: SkipReason | None
    created_at: datetime


class ScheduleDetail(Schedule):
    upcoming: list[datetime]
    input: dict[str, Any] | None
    """Without its secret arguments."""
    omitted: payloads.Omitted


class ScheduleChanges(Body):
    cron: str | None = None
    """Five fields, such as `30 9 * * MON-FRI`."""
    zone: str | None = None
    """An IANA name, such as `Europe/Paris`."""
    missed: Missed | None = None
    """Of ticks that were missed, run the `latest` (the default), `all`, or `skip` them."""
    overlap: Overlap | None = None
    """While its previous task is unfinished, `skip` a tick (the default), `wait`, or `allow` it."""
    input: dict[str, Any] | None = None
    """The agent's keyword arguments, whole."""

    def choices(self) -> managing.ScheduleChoices:
        return managing.ScheduleChoices(self.cron, self.zone, self.missed, self.overlap, self.input)


class NewSchedule(ScheduleChanges):
    agent: str = Field(min_length=1, max_length=100)
    name: str
    """One that no other schedule of this agent has."""
    cron: str
    """Five fields, such as `30 9 * * MON-FRI`."""
    zone: str
    """An IANA name, such as `Europe/Paris`."""


class ScheduleViewSet(ApiViewSet):
    ordering = ["agent", "name"]

    @extend_schema("list_schedules", responses=Page[Schedule])
    def list(self, request: Request, query: PageQuery) -> Response:
        """List schedules, by agent and name"""
        rows = self.paginate_queryset(managing.visible(self.actor))
        return self.get_paginated_response(map(_summary, rows))

    @extend_schema("add_schedule", responses=ScheduleDetail)
    def create(self, request: Request, body: NewSchedule) -> Response:
        """Add a schedule

        Whoever adds or changes a schedule cannot approve the calls of its tasks.
        """
        row = managing.add(self.actor, body.agent, body.name, body.choices())
        return created(request, _detail(self.actor, row), f"/api/v1/schedules/{row.id}")

    @extend_schema("get_schedule", responses=ScheduleDetail)
    def retrieve(self, request: Request, id: UUID) -> Response:
        """Get a schedule, with its input and its next ticks"""
        return Response(_detail(self.actor, managing.get(self.actor, id)))

    @extend_schema("change_schedule", responses=ScheduleDetail)
    def partial_update(self, request: Request, id: UUID, body: ScheduleChanges) -> Response:
        """Change a schedule

        What is not given stays. A new expression or zone counts from now.
        """
        return Response(_detail(self.actor, managing.change(self.actor, id, body.choices())))

    @extend_schema("pause_schedule", responses=ScheduleDetail)
    @action(["post"], detail=True)
    def pause(self, request: Request, id: UUID) -> Response:
        """Pause a schedule"""
        return Response(_detail(self.actor, managing.pause(self.actor, id)))

    @extend_schema("resume_schedule", responses=ScheduleDetail)
    @action(["post"], detail=True)
    def resume(self, request: Request, id: UUID) -> Response:
        """Resume a schedule

        Ticks that fell in the pause are not made up for.
        """
        return Response(_detail(self.actor, managing.resume(self.actor, id)))

    @extend_schema("remove_schedule", responses={200: Schedule})
    def destroy(self, request: Request, id: UUID) -> Response:
        """Remove a schedule and its input

        Tasks that it started go on.
        """
        return Response(_summary(managing.remove(self.actor, id)))


def _summary(row: models.Schedule) -> Schedule:
    return Schedule.of(row, status="active" if row.next_at else "paused")


def _detail(actor: Actor, row: models.Schedule) -> ScheduleDetail:
    omitted: dict[str, Any]
    try:
        input, upcoming = managing.shown_input(actor, row), managing.upcoming(row)
        omitted = {"input": "withheld"} if input is None else {}
    except Conflict:
        input, upcoming, omitted = None, [], {"input": "damaged"}
    return ScheduleDetail.of(_summary(row), upcoming=upcoming, input=input, omitted=omitted)


router = ApiRouter()
router.register("schedules", ScheduleViewSet)
