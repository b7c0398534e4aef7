"""The health figures, and the tasks behind them."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api.inputs import Parameters
from console.http.api.outputs import Output
from console.http.api.pagination import Page, PageQuery
from console.http.api.viewsets import ApiRouter, ApiViewSet
from workers.health import reports, rollups
from workers.health.figures import FIGURES, Figure


class HealthQuery(Parameters):
    window: Literal["1h", "24h", "7d", "30d", "90d"] = "24h"
    agent: str | None = None
    """Only this agent."""


class DrilldownQuery(HealthQuery, PageQuery):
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
    at: datetime | None
    """When it last counted in them. Null if it was counted by a release that did not keep this."""
    count: int
    amount: float | None
    """Its seconds or its money, unless the figure is a ratio."""


class HealthViewSet(ApiViewSet):
    lookup_field = "figure"

    @extend_schema("get_health", responses=Health)
    def list(self, request: Request, query: HealthQuery) -> Response:
        """Get the health figures, over time and for each agent"""
        found = reports.report(self.actor, query.window, query.agent)
        health = Health(
            since=found.since,
            bucket_seconds=found.window.seconds,
            events_behind=rollups.FOLLOWER.backlog(),
            figures={name: _present(figure, found) for name, figure in FIGURES.items()},
        )
        return Response(health)

    @extend_schema("list_tasks_behind", responses=Page[TaskShare])
    @action(detail=True)
    def tasks(self, request: Request, figure: str, query: DrilldownQuery) -> Response:
        """List the tasks behind a figure

        Times and spend come largest first, and the rest newest first.
        """
        definition = reports.figure(figure)
        found = reports.report(self.actor, query.window, query.agent)
        behind = reports.drill_down(self.actor, found, definition, query.measure, query.bucket)
        self.ordering = behind.order
        results = []
        for row in self.paginate_queryset(behind.rows):
            amount = None if definition.unit == "ratio" else definition.scaled(int(row.amount))
            results.append(TaskShare.of(row, count=row.times, amount=amount))
        return self.get_paginated_response(results)


def _present(figure: Figure, found: reports.HealthReport) -> HealthFigure:
    return HealthFigure.of(
        figure,
        measures=list(figure.drilldowns),
        total=figure.read(found.total),
        buckets=[Bucket(start=at, **vars(figure.read(s))) for at, s in found.buckets.items()],
        agents={agent: figure.read(sums) for agent, sums in found.agents.items()},
    )


router = ApiRouter()
router.register("health", HealthViewSet)
