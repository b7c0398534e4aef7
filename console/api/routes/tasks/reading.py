"""Finding tasks, and counting them by stage."""

from typing import Literal
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest

from console.api import lists
from console.api.answers import Output
from console.api.inputs import Parameters
from console.api.lists import Page
from console.api.routes.tasks import shapes
from ledger import models
from ledger.access import Actor
from ledger.pure.state import TaskStatus
from workers import finding


class Wanted(finding.Wanted, Parameters):
    status: Literal[TaskStatus, "unfinished"] | None = None
    agent: str | None = None
    """Only those of this agent."""


class TaskFilters(lists.Paging, Wanted):
    pass


class StageCount(Output):
    name: str
    count: int
    overdue: int


def list_tasks(request: HttpRequest, actor: Actor, query: TaskFilters) -> Page[shapes.Task]:
    """List or search tasks, newest first"""
    rows, next = lists.page(request, _matching(actor, query), query)
    return Page[shapes.Task](results=shapes.summaries(actor, rows), next=next)


def count_stages(actor: Actor, query: Wanted) -> Page[StageCount]:
    """Count tasks by stage

    It takes the filters of the list of tasks, and gives the 200 fullest stages.
    """
    counts = finding.stages(_matching(actor, query))
    return Page[StageCount](results=list(map(StageCount.model_validate, counts)), next=None)


def get_task(actor: Actor, id: UUID) -> shapes.TaskDetail:
    """Get a task, with its input and outcome"""
    return shapes.detail(actor, id)


def _matching(actor: Actor, query: Wanted) -> QuerySet[models.Task]:
    rows = lists.matching(actor, models.Task, lists.Filters.model_validate({"agent": query.agent}))
    rows = finding.with_status(rows, query.status) if query.status else rows
    return finding.narrow(actor, rows, query)
