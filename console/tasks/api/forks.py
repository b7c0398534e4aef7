"""A task's state at an earlier event, and the forks and retries that continue from there."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api.inputs import Reason, read_body, read_headers
from console.http.api.outputs import Output, created
from console.http.api.payloads import Omitted, fields
from console.http.api.viewsets import ApiViewSet
from console.tasks.api import shapes
from console.tasks.api.events import SeqQuery
from console.tasks.api.tasks import Idempotency, takes_idempotency_key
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


class TaskForkViewSet(ApiViewSet):
    query_models = {"state": SeqQuery, "preview_fork": SeqQuery}

    @extend_schema("get_state", responses=PastState)
    @action(detail=True)
    def state(self, request: Request, id: UUID) -> Response:
        """Get a task's state as of one of its events"""
        return Response(_past_state(self.actor, id, self.query.seq))

    @extend_schema("preview_fork", responses=ForkPreview)
    @action(detail=True, url_path="fork")
    def preview_fork(self, request: Request, id: UUID) -> Response:
        """See what a fork from an event would inherit, and what has already happened"""
        return Response(_preview(actions.preview_fork(self.actor, id, self.query.seq)))

    @extend_schema("preview_retry", responses=ForkPreview)
    @action(detail=True, url_path="retry")
    def preview_retry(self, request: Request, id: UUID) -> Response:
        """See what a retry of a failed task would keep, and what has already happened"""
        return Response(_preview(actions.preview_retry(self.actor, id)))

    @takes_idempotency_key
    @extend_schema("fork_task", request=NewFork, responses={201: shapes.TaskDetail})
    @preview_fork.mapping.post
    def fork_task(self, request: Request, id: UUID) -> Response:
        """Fork a task

        The new task inherits the results before the event, and no unused approval. A repeat with
        the same Idempotency-Key answers with the first fork.
        """
        key = read_headers(request, Idempotency).key
        body = read_body(request, NewFork)
        fork = actions.fork(self.actor, id, body.seq, body.reason, key)
        return created(request, shapes.detail(self.actor, fork), f"/api/v1/tasks/{fork}")

    @takes_idempotency_key
    @extend_schema("retry_task", request=Reason, responses={201: shapes.TaskDetail})
    @preview_retry.mapping.post
    def retry_task(self, request: Request, id: UUID) -> Response:
        """Retry a failed task

        It goes on under the same id, and makes again only the calls that made it fail. The answer
        is the task to follow. A repeat with the same Idempotency-Key does nothing more.
        """
        key = read_headers(request, Idempotency).key
        body = read_body(request, Reason)
        task = actions.retry(self.actor, id, body.reason, key)
        return created(request, shapes.detail(self.actor, task), f"/api/v1/tasks/{task}")


def _past_state(actor: Actor, id: UUID, seq: int) -> PastState:
    state = past.state_at(actor.get(models.Task, id), seq)
    task = state.task
    copied = ("seq", "status", "waiting_for", "blocked", "unwinding", "due_at")
    case = shapes.case(descriptions.as_of(actor, task))
    parts = fields(timeline.Payloads(actor, [(id, task.saved)]), id, state=task.saved)
    unread = [signal for signal in state.signals.values() if not signal.taken]
    return PastState(
        **{name: getattr(task, name) for name in (*copied, "continuation", "children")},
        **case | parts | {"omitted": case["omitted"] | parts["omitted"]},
        **shapes.spending(task),
        at=task.last_at,
        intents=list(map(TaskCall.model_validate, past.recent_calls(state))),
        unread_signals=list(map(shapes.UnreadSignal.model_validate, unread)),
    )


def _preview(preview: Preview) -> ForkPreview:
    return ForkPreview(
        seq=preview.seq,
        inherited=preview.replayed,
        already_happened=list(map(TaskCall.model_validate, preview.happened)),
        relatives=preview.relatives,
        already_started=preview.started,
        carried_on=preview.carried_on,
    )
