"""Finding tasks, and counting them by stage."""

from typing import Literal
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest

from console.http.api import lists
from console.http.api.inputs import Parameters
from console.http.api.lists import Page
from console.http.api.outputs import Output
from console.tasks.api import shapes
from ledger import models
from ledger.access.actors import Actor
from ledger.format.state import TaskStatus
from workers.search import task_search


class Wanted(task_search.TaskFilter, Parameters):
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
    counts = task_search.stages(_matching(actor, query))
    return Page[StageCount](results=list(map(StageCount.model_validate, counts)), next=None)


def get_task(actor: Actor, id: UUID) -> shapes.TaskDetail:
    """Get a task, with its input and outcome"""
    return shapes.detail(actor, id)


def _matching(actor: Actor, query: Wanted) -> QuerySet[models.Task]:
    rows = lists.matching(actor, models.Task, lists.Filters.model_validate({"agent": query.agent}))
    rows = task_search.with_status(rows, query.status) if query.status else rows
    return task_search.narrow(actor, rows, query)
