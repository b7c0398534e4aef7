"""Starting, following and stopping tasks."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import HttpRequest
from pydantic import Field

from console.api import lists
from console.api.answers import Created, Output, absolute
from console.api.inputs import Body, Parameters, Words
from console.api.lists import Page
from console.api.payloads import Omitted, fields
from ledger import accounts, models
from ledger.access import Actor
from ledger.pure.facts import BlockReason
from ledger.pure.state import TaskStatus, WaitingFor
from ledger.timeline import Payloads
from workers import actions


class Task(Output):
    id: UUID
    agent: str
    version: str
    status: TaskStatus
    waiting_for: WaitingFor | None
    blocked: BlockReason | None
    starter: str
    starter_name: str
    on_behalf_of: str | None
    """The actor that it runs for."""
    on_behalf_of_name: str | None
    seq: int
    """The number of its latest event."""
    created_at: datetime
    status_at: datetime


class TaskDetail(Task):
    input: Any
    result: Any
    """What the agent returned, once the task is `completed`."""
    error: Any
    """What the agent raised, with its `type` and `message`, once the task has `failed`."""
    reason: Any
    """Text that says why the task is `blocked` or was `killed`, if any was recorded."""
    omitted: Omitted


class TaskFilters(lists.Filters):
    status: TaskStatus | None = None


class NewTask(Body):
    agent: str = Field(min_length=1, max_length=100)
    input: dict[str, Any] = {}
    """The agent's keyword arguments."""
    on_behalf_of: str | None = Field(None, min_length=1, max_length=254)
    """The name of the account of whoever asked for the work. They cannot approve its calls."""


class Idempotency(Parameters):
    key: str | None = Field(None, alias="Idempotency-Key", min_length=1, max_length=255)
    """Makes the request safe to repeat. Keys belong to the account, and never expire."""


class Reason(Body):
    reason: Words = ""


def list_tasks(request: HttpRequest, actor: Actor, query: TaskFilters) -> Page[Task]:
    """List tasks, newest first"""
    rows, next = lists.page(request, lists.matching(actor, models.Task, query), query)
    people = _people(rows)
    results = [Task.of(row, **people[row.id]) for row in rows]
    return Page[Task](results=results, next=next)


def start_task(
    request: HttpRequest, actor: Actor, headers: Idempotency, body: NewTask
) -> Created[TaskDetail] | TaskDetail:
    """Start a task

    A repeat with the same Idempotency-Key, agent and input answers 200 with the first task.
    """
    id, new = actions.start(
        actor, body.agent, body.input, headers.key, on_behalf_of=body.on_behalf_of
    )
    task = get_task(actor, id)
    return Created(task, absolute(request, f"{request.path}/{id}")) if new else task


def get_task(actor: Actor, id: UUID) -> TaskDetail:
    """Get a task, with its input and outcome"""
    row = actor.get(models.Task, id)
    outcome: dict[str, str | None] = {"result": None, "error": None, "reason": None}
    outcome[{"completed": "result", "failed": "error"}.get(row.status, "reason")] = row.outcome
    payloads = Payloads(actor, [(id, row.input), (id, row.outcome)])
    return TaskDetail.of(
        row,
        **_people([row])[id],
        **fields(payloads, id, input=row.input, **outcome),
    )


def kill_task(actor: Actor, id: UUID, body: Reason) -> TaskDetail:
    """Kill a task

    It ends at once. A call in flight is left in doubt, to be reconciled.
    """
    actions.kill(actor, id, body.reason)
    return get_task(actor, id)


def pause_task(actor: Actor, id: UUID, body: Reason) -> TaskDetail:
    """Pause a task

    Its current call finishes and is recorded, and no other starts.
    """
    actions.pause(actor, id, body.reason)
    return get_task(actor, id)


def resume_task(actor: Actor, id: UUID, body: Reason) -> TaskDetail:
    """Resume a paused or blocked task"""
    actions.resume(actor, id, body.reason)
    return get_task(actor, id)


def _people(rows: list[models.Task]) -> dict[UUID, dict[str, str | None]]:
    names = accounts.names(id for row in rows for id in (row.starter, row.on_behalf_of) if id)
    return {
        row.id: {
            "starter_name": names[row.starter],
            "on_behalf_of_name": row.on_behalf_of and names[row.on_behalf_of],
        }
        for row in rows
    }
