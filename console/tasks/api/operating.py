"""What operators do to one task, or to many."""

from decimal import Decimal
from typing import Annotated
from uuid import UUID

from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api.inputs import Body, FreeText, Reason, read_body
from console.http.api.outputs import BulkItemResult, Output
from console.http.api.viewsets import ApiViewSet
from console.tasks.api.shapes import TaskDetail, detail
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
    reason: FreeText
    action: bulk.Operation
    tasks: list[Annotated[UUID, Field(strict=False)]] = Field(min_length=1, max_length=bulk.MOST)


class BulkOutcome(BulkItemResult):
    task: UUID


class BulkOutcomes(Output):
    results: list[BulkOutcome]


class TaskControlViewSet(ApiViewSet):
    @extend_schema("pause_task", request=Reason, responses=TaskDetail)
    @action(["post"], detail=True)
    def pause(self, request: Request, id: UUID) -> Response:
        """Pause a task

        Its current call finishes and is recorded, and no other starts.
        """
        actions.pause(self.actor, id, read_body(request, Reason).reason)
        return Response(detail(self.actor, id))

    @extend_schema("resume_task", request=Reason, responses=TaskDetail)
    @action(["post"], detail=True)
    def resume(self, request: Request, id: UUID) -> Response:
        """Resume a paused or blocked task"""
        actions.resume(self.actor, id, read_body(request, Reason).reason)
        return Response(detail(self.actor, id))

    @extend_schema("cancel_task", request=Reason, responses=TaskDetail)
    @action(["post"], detail=True)
    def cancel(self, request: Request, id: UUID) -> Response:
        """Cancel a task

        Its current calls finish, its children are cancelled, and its effects are compensated in
        reverse order. Until that is over, `unwinding` is `cancelled`.
        """
        actions.cancel(self.actor, id, read_body(request, Reason).reason)
        return Response(detail(self.actor, id))

    @extend_schema("kill_task", request=Reason, responses=TaskDetail)
    @action(["post"], detail=True)
    def kill(self, request: Request, id: UUID) -> Response:
        """Kill a task

        It ends at once. A call in flight is left in doubt, to be reconciled.
        """
        actions.kill(self.actor, id, read_body(request, Reason).reason)
        return Response(detail(self.actor, id))

    @extend_schema("operate_on_tasks", request=BulkOperation, responses=BulkOutcomes)
    @action(["post"], detail=False)
    def bulk(self, request: Request) -> Response:
        """Pause, resume, cancel or kill many tasks

        Each task has a result of its own, and one that is refused stops no other.
        """
        body = read_body(request, BulkOperation)
        outcomes = bulk.operate_on(self.actor, body.action, body.tasks, body.reason)
        return Response(BulkOutcomes(results=list(map(BulkOutcome.model_validate, outcomes))))

    @extend_schema("raise_budget", request=NewLimits, responses=TaskDetail)
    @action(["post"], detail=True)
    def budget(self, request: Request, id: UUID) -> Response:
        """Raise a task's budget

        An ancestor's budget that binds it is raised too, and what they blocked is resumed.
        """
        body = read_body(request, NewLimits)
        actions.raise_budget(self.actor, id, **dict(body))
        return Response(detail(self.actor, id))

    @extend_schema("judge_result", request=Judgement, responses=TaskDetail)
    @action(["post"], detail=True)
    def judge(self, request: Request, id: UUID) -> Response:
        """Mark a completed task's result right or wrong

        The latest mark counts.
        """
        body = read_body(request, Judgement)
        actions.judge(self.actor, id, right=body.right, reason=body.reason)
        return Response(detail(self.actor, id))
