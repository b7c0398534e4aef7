"""A task as it stood at an earlier event, and new tasks that go on from there."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.http import HttpRequest

from console.http.api.inputs import Reason
from console.http.api.outputs import Created, Output
from console.http.api.payloads import Omitted, fields
from console.tasks.api import shapes
from console.tasks.api.events import AtEvent
from console.tasks.api.starting import Idempotency, location
from ledger import models
from ledger.access.actors import Actor
from ledger.format.facts import BlockReason
from ledger.format.state import IntentStatus, TaskStatus, WaitingFor
from ledger.viewing import descriptions, past, timeline
from workers import actions
from workers.actions.previews import Preview


class NewFork(Reason):
    seq: int
    """The first event that the fork does not inherit."""


class TaskCall(Output):
    id: UUID
    task: UUID
    seq: int
    tool: str
    status: IntentStatus
    holds_key: bool
    """Whether its business key stops the same call from being made again."""


class PastState(shapes.TaskCase):
    seq: int
    at: datetime
    status: TaskStatus
    waiting_for: WaitingFor | None
    blocked: BlockReason | None
    unwinding: Literal["cancelled", "failed"] | None
    continuation: int
    state: Any
    """The input of its latest continuation, or else of the task."""
    usage: shapes.TaskUsage
    budget: shapes.TaskBudget | None
    children: int
    intents: list[TaskCall]
    """Its latest 50 calls, and any earlier one that was still open."""
    unread_signals: list[shapes.UnreadSignal]
    omitted: Omitted


class ForkPreview(Output):
    seq: int
    """The first event that it need not agree with."""
    inherited: int
    """How many calls from before that get their recorded answers, and do not run again."""
    already_happened: list[TaskCall]
    """Effects from that point on, and those of its children and `relatives`. A call with the same
    tool and arguments gets such an effect's result, and is not sent."""
    relatives: list[UUID]
    """Tasks that this one was forked from or that were forked from it, at any remove."""
    already_started: list[UUID]
    """Children and subscribers' tasks from that point on. A fork may start others like them."""
    carried_on: list[UUID]
    """For a retry, the failed children that go on too."""


def get_state(actor: Actor, id: UUID, query: AtEvent) -> PastState:
    """Get a task's state as of one of its events"""
    state = past.state_at(actor.get(models.Task, id), query.seq)
    task, copied = state.task, ("seq", "status", "waiting_for", "blocked", "unwinding", "due_at")
    case = shapes.case(descriptions.as_of(actor, task))
    parts = fields(timeline.Payloads(actor, [(id, task.saved)]), id, state=task.saved)
    return PastState(
        **{name: getattr(task, name) for name in (*copied, "continuation", "children")},
        **case | parts | {"omitted": case["omitted"] | parts["omitted"]},
        **shapes.spending(task),
        at=task.last_at,
        intents=list(map(TaskCall.model_validate, past.recent_calls(state))),
        unread_signals=[
            shapes.UnreadSignal.model_validate(s) for s in state.signals.values() if not s.taken
        ],
    )


def preview_fork(actor: Actor, id: UUID, query: AtEvent) -> ForkPreview:
    """See what a fork from an event would inherit, and what has already happened"""
    return _preview(actions.preview_fork(actor, id, query.seq))


def preview_retry(actor: Actor, id: UUID) -> ForkPreview:
    """See what a retry of a failed task would keep, and what has already happened"""
    return _preview(actions.preview_retry(actor, id))


def fork_task(
    request: HttpRequest, actor: Actor, id: UUID, headers: Idempotency, body: NewFork
) -> Created[shapes.TaskDetail]:
    """Fork a task

    The new task inherits the results before the event, and no unused approval. A repeat with the
    same Idempotency-Key answers with the first fork.
    """
    fork = actions.fork(actor, id, body.seq, body.reason, headers.key)
    return Created(shapes.detail(actor, fork), location(request, fork))


def retry_task(
    request: HttpRequest, actor: Actor, id: UUID, headers: Idempotency, body: Reason
) -> Created[shapes.TaskDetail]:
    """Retry a failed task

    It goes on under the same id, and makes again only the calls that made it fail. The answer is
    the task to follow. A repeat with the same Idempotency-Key does nothing more.
    """
    task = actions.retry(actor, id, body.reason, headers.key)
    return Created(shapes.detail(actor, task), location(request, task))


def _preview(preview: Preview) -> ForkPreview:
    return ForkPreview(
        seq=preview.seq,
        inherited=preview.replayed,
        already_happened=list(map(TaskCall.model_validate, preview.happened)),
        relatives=preview.relatives,
        already_started=preview.started,
        carried_on=preview.carried_on,
    )
