"""What operators do to one task, or to many."""

from decimal import Decimal
from typing import Annotated
from uuid import UUID

from pydantic import Field

from console.http.api.inputs import Body, Reason, Words
from console.http.api.outputs import BulkResult, Output
from console.tasks.api.shapes import TaskDetail, detail
from ledger.access.actors import Actor
from workers import actions
from workers.actions import bulk


class NewLimits(Reason):
    """Each is the new limit in all, not an amount to add."""

    calls: int | None = None
    tokens: int | None = None
    cost: Annotated[Decimal, Field(strict=False)] | None = None
    running: float | None = None
    """Seconds on a worker."""
    repeats: int | None = None


class Judgement(Reason):
    right: bool


class BulkOperation(Body):
    reason: Words
    action: bulk.Operation
    tasks: list[Annotated[UUID, Field(strict=False)]] = Field(min_length=1, max_length=bulk.MOST)


class BulkOutcome(BulkResult):
    task: UUID


class BulkOutcomes(Output):
    results: list[BulkOutcome]


def pause_task(actor: Actor, id: UUID, body: Reason) -> TaskDetail:
    """Pause a task

    Its current call finishes and is recorded, and no other starts.
    """
    actions.pause(actor, id, body.reason)
    return detail(actor, id)


def resume_task(actor: Actor, id: UUID, body: Reason) -> TaskDetail:
    """Resume a paused or blocked task"""
    actions.resume(actor, id, body.reason)
    return detail(actor, id)


def cancel_task(actor: Actor, id: UUID, body: Reason) -> TaskDetail:
    """Cancel a task

    Its current calls finish, its children are cancelled, and its effects are compensated in
    reverse order. Until that is over, `unwinding` is `cancelled`.
    """
    actions.cancel(actor, id, body.reason)
    return detail(actor, id)


def kill_task(actor: Actor, id: UUID, body: Reason) -> TaskDetail:
    """Kill a task

    It ends at once. A call in flight is left in doubt, to be reconciled.
    """
    actions.kill(actor, id, body.reason)
    return detail(actor, id)


def operate_on_tasks(actor: Actor, body: BulkOperation) -> BulkOutcomes:
    """Pause, resume, cancel or kill many tasks

    Each task has a result of its own, and one that is refused stops no other.
    """
    outcomes = bulk.operate_on(actor, body.action, body.tasks, body.reason)
    return BulkOutcomes(results=list(map(BulkOutcome.model_validate, outcomes)))


def raise_budget(actor: Actor, id: UUID, body: NewLimits) -> TaskDetail:
    """Raise a task's budget

    An ancestor's budget that binds it is raised too, and what they blocked is resumed.
    """
    actions.raise_budget(actor, id, **dict(body))
    return detail(actor, id)


def judge_result(actor: Actor, id: UUID, body: Judgement) -> TaskDetail:
    """Mark a completed task's result right or wrong

    The latest mark counts.
    """
    actions.judge(actor, id, right=body.right, reason=body.reason)
    return detail(actor, id)
