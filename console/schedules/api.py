"""Schedules, which start an agent at set times."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.http import HttpRequest
from pydantic import Field

from console.http.api import lists, payloads
from console.http.api.inputs import Body
from console.http.api.lists import Page
from console.http.api.outputs import Created, Output, absolute
from console.http.api.routing import route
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


def list_schedules(request: HttpRequest, actor: Actor, query: lists.Paging) -> Page[Schedule]:
    """List schedules, by agent and name"""
    rows, next = lists.page(request, managing.visible(actor), query, order=["agent", "name"])
    return Page[Schedule](results=[Schedule(**_fields(row)) for row in rows], next=next)


def add_schedule(request: HttpRequest, actor: Actor, body: NewSchedule) -> Created[ScheduleDetail]:
    """Add a schedule

    Whoever adds or changes a schedule cannot approve the calls of its tasks.
    """
    row = managing.add(actor, body.agent, body.name, body.choices())
    return Created(_detail(actor, row), absolute(request, f"/api/v1/schedules/{row.id}"))


def get_schedule(actor: Actor, id: UUID) -> ScheduleDetail:
    """Get a schedule, with its input and its next ticks"""
    return _detail(actor, managing.get(actor, id))


def change_schedule(actor: Actor, id: UUID, body: ScheduleChanges) -> ScheduleDetail:
    """Change a schedule

    What is not given stays. A new expression or zone counts from now.
    """
    return _detail(actor, managing.change(actor, id, body.choices()))


def pause_schedule(actor: Actor, id: UUID) -> ScheduleDetail:
    """Pause a schedule"""
    return _detail(actor, managing.pause(actor, id))


def resume_schedule(actor: Actor, id: UUID) -> ScheduleDetail:
    """Resume a schedule

    Ticks that fell in the pause are not made up for.
    """
    return _detail(actor, managing.resume(actor, id))


def remove_schedule(actor: Actor, id: UUID) -> Schedule:
    """Remove a schedule and its input

    Tasks that it started go on.
    """
    return Schedule(**_fields(managing.remove(actor, id)))


def _fields(row: models.Schedule) -> dict[str, Any]:
    own = {name: getattr(row, name) for name in Schedule.model_fields if name != "status"}
    return own | {"status": "active" if row.next_at else "paused"}


def _detail(actor: Actor, row: models.Schedule) -> ScheduleDetail:
    omitted: dict[str, Any]
    try:
        input, upcoming = managing.shown_input(actor, row), managing.upcoming(row)
        omitted = {"input": "withheld"} if input is None else {}
    except Conflict:
        input, upcoming, omitted = None, [], {"input": "damaged"}
    return ScheduleDetail(**_fields(row), upcoming=upcoming, input=input, omitted=omitted)


urlpatterns = [
    route("schedules", get=list_schedules, post=add_schedule),
    route("schedules/<id>", get=get_schedule, patch=change_schedule, delete=remove_schedule),
    route("schedules/<id>/pause", post=pause_schedule),
    route("schedules/<id>/resume", post=resume_schedule),
]
