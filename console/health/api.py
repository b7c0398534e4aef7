"""The health figures, and the tasks behind them."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from django.http import HttpRequest

from console.http.api import lists
from console.http.api.inputs import Parameters
from console.http.api.lists import Page
from console.http.api.outputs import Output
from console.http.api.routing import route
from ledger.access.actors import Actor
from workers.health import reports, rollups
from workers.health.figures import FIGURES, Figure, Sums


class Scope(Parameters):
    window: Literal["1h", "24h", "7d", "30d", "90d"] = "24h"
    agent: str | None = None
    """Only this agent."""


class Selection(Scope, lists.Paging):
    measure: str | None = None
    """One of the figure's `measures`. The default is the first that has any task."""
    bucket: str | None = None
    """Only the bucket with this `start`."""


class Reading(Output):
    value: float | None
    """Null when nothing was counted."""
    count: int
    out_of: int | None
    """What a ratio's count is divided by."""
    flagged: bool
    """Whether the value is above the figure's limit."""


class Bucket(Reading):
    start: datetime


class HealthFigure(Output):
    title: str
    definition: str
    unit: Literal["ratio", "seconds", "money"]
    limit: float | None
    measures: list[str]
    """What the tasks behind it can be listed by."""
    total: Reading
    buckets: list[Bucket]
    agents: dict[str, Reading]


class Health(Output):
    since: datetime
    bucket_seconds: int
    events_behind: int
    """Sealed events that the figures do not include yet."""
    figures: dict[str, HealthFigure]


class TaskShare(Output):
    task: UUID
    agent: str
    measure: str
    start: datetime
    """The start of the five minutes in which it counted."""
    count: int
    amount: float | None
    """Its seconds or its money, unless the figure is a ratio."""


def get_health(actor: Actor, query: Scope) -> Health:
    """Get the health figures, over time and for each agent"""
    found = reports.report(actor, query.window, query.agent)
    return Health(
        since=found.since,
        bucket_seconds=found.window.seconds,
        events_behind=rollups.backlog(),
        figures={name: _present(figure, found) for name, figure in FIGURES.items()},
    )


def list_tasks_behind(
    request: HttpRequest, actor: Actor, figure: str, query: Selection
) -> Page[TaskShare]:
    """List the tasks behind a figure

    Times and spend come largest first, and the rest newest first.
    """
    of, found = reports.figure(figure), reports.report(actor, query.window, query.agent)
    behind = reports.drill_down(actor, found, of, query.measure, query.bucket)
    rows, next = lists.page(request, behind.rows, query, behind.order)
    results = [
        TaskShare(
            task=row.task,
            agent=row.agent,
            measure=row.measure,
            start=row.start,
            count=row.times,
            amount=None if of.unit == "ratio" else of.scaled(int(row.amount)),
        )
        for row in rows
    ]
    return Page[TaskShare](results=results, next=next)


def _present(figure: Figure, found: reports.HealthReport) -> HealthFigure:
    def read(sums: Sums) -> Reading:
        return Reading.model_validate(figure.read(sums))

    return HealthFigure(
        title=figure.title,
        definition=figure.definition,
        unit=figure.unit,
        limit=figure.limit,
        measures=list(figure.drilldowns),
        total=read(found.total),
        buckets=[Bucket(start=at, **vars(figure.read(s))) for at, s in found.buckets.items()],
        agents={agent: read(sums) for agent, sums in found.agents.items()},
    )


urlpatterns = [
    route("health", get=get_health),
    route("health/<figure>/tasks", get=list_tasks_behind),
]
