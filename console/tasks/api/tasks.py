"""Starting, finding, signalling and controlling tasks."""

from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api import filters
from console.http.api.inputs import Body, FreeText, Parameters, Reason
from console.http.api.outputs import BulkItemResult, Output, created
from console.http.api.pagination import Page, PageBase, PageQuery, page
from console.http.api.viewsets import ApiViewSet
from console.tasks.api.shapes import Task, TaskDetail, as_started, detail, summaries
from counterfoil.protocol.messages import published_as
from ledger.access.actors import Actor
from ledger.errors import Invalid
from ledger.format.state import UNFINISHED, TaskStatus
from ledger.store.draft import TaskDraft
from workers import actions
from workers.actions import bulk
from workers.search import task_search, text_search


class CaseChanges(Body):
    key: str | None = None
    """What other systems know it by. One unfinished task of an agent can have it at a time."""
    title: str | None = None
    stage: str | None = None
    """Stored in clear."""
    due: int | None = Field(None, ge=0, le=10**9)
    """In how many seconds the stage is due."""
    labels: list[str] | None = None
    """Stored in clear. They replace those that it has."""
    subjects: list[str] | None = None
    """Whose personal data it holds. They add to those that it has."""

    def case(self) -> dict[str, Any]:
        return self.model_dump(include=set(CaseChanges.model_fields), exclude_none=True)


class NewTask(CaseChanges):
    agent: str = Field(min_length=1, max_length=100)
    input: dict[str, Any] = {}
    """The agent's keyword arguments."""
    on_behalf_of: str | None = Field(None, min_length=1, max_length=254)
    """The name of the account of whoever asked for the work. They cannot approve its calls."""

    def start_options(self) -> dict[str, Any]:
        return {"on_behalf_of": self.on_behalf_of, "case": self.case()}


class Idempotency(Parameters):
    key: str | None = Field(None, alias="Idempotency-Key", min_length=1, max_length=255)
    """Makes the request safe to repeat. Keys belong to the account, and never expire."""


class StartHeaders(Idempotency):
    traceparent: str | None = None
    """The W3C trace context that a new task continues. One that is not valid is ignored."""


class TaskQuery(task_search.TaskFilter, Parameters):
    q: str | None = Field(None, max_length=text_search.LONGEST)
    """Words of the title, the key, a label, a data subject or a short value of the input, or an id
    in a call's arguments or result. Or a business key or an idempotency key. Each of these finds
    the task's forks too. Or the id of a task, a call, an approval or a question, or its first 8
    characters."""
    status: Literal[TaskStatus, "unfinished"] | None = None
    agent: str | None = None
    """Only those of this agent."""


class TaskListQuery(PageQuery, TaskQuery):
    pass


class TaskPage(PageBase):
    results: list[Task]
    index_behind: bool = Field(
        description="Whether more tasks may match `q`, but are not indexed yet. Ask again shortly."
    )


@published_as("StageCount")
class StageCountOutput(Output):
    name: str
    count: int
    overdue: int


class NewSignal(Body):
    name: str
    """As the agent gives it to `cf.wait_for_signal`."""
    value: Any = None


class Interruption(Body):
    message: FreeText


class KeyedSignal(NewTask, NewSignal):
    """All but `agent`, `key`, `name` and `value` is used only if a task has to be started."""

    key: str = Field(min_length=1)
    """What the task is known by."""


class SignalReceipt(Output):
    task: UUID
    started: bool
    """Whether this very request started it."""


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
    status: TaskStatus | None
    """Its status just afterwards. A cancellation is `done` once it is recorded, and the task is
    `cancelled` only when its current calls have ended and its effects are undone."""


class BulkOutcomes(Output):
    results: list[BulkOutcome]


class TaskViewSet(ApiViewSet):
    @extend_schema("list_tasks", responses=TaskPage)
    def list(self, request: Request, query: TaskListQuery) -> Response:
        """List or search tasks, newest first"""
        found = _matching(self.actor, query)
        rows = self.paginate_queryset(found.rows)
        response = self.get_paginated_response(summaries(self.actor, rows))
        response.data["index_behind"] = found.behind
        return response

    @extend_schema("start_task", responses={200: TaskDetail, 201: TaskDetail})
    def create(self, request: Request, headers: StartHeaders, body: NewTask) -> Response:
        """Start a task

        A repeat with the same Idempotency-Key, agent and input answers 200 with the first task.
        """
        options: dict[str, Any] = {"traceparent": headers.traceparent, **body.start_options()}
        drafts: list[TaskDraft] = []
        id, new = actions.start(
            self.actor, body.agent, body.input, headers.key, then=drafts.append, **options
        )
        # If the writer had to try again, only the ledger knows which draft was committed.
        is_known = new and len(drafts) == 1
        task = as_started(drafts[0], self.bearer.name) if is_known else detail(self.actor, id)
        return created(request, task, f"/api/v1/tasks/{id}") if new else Response(task)

    @extend_schema("get_task", responses=TaskDetail)
    def retrieve(self, request: Request, id: UUID) -> Response:
        """Get a task, with its input and outcome"""
        return Response(detail(self.actor, id))

    @extend_schema("change_case", responses=TaskDetail)
    def partial_update(self, request: Request, id: UUID, body: CaseChanges) -> Response:
        """Change a task's key, title, stage, labels or data subjects

        What is not given stays. Empty text clears a key, a title or a stage.
        """
        if not body.case():
            names = ", ".join(CaseChanges.model_fields)
            raise Invalid("invalid_case", f"Give one or more of: {names}.")
        actions.describe(self.actor, id, body.case())
        return Response(detail(self.actor, id))

    @extend_schema("signal_task", responses=TaskDetail)
    @action(["post"], detail=True)
    def signals(
        self, request: Request, id: UUID, headers: Idempotency, body: NewSignal
    ) -> Response:
        """Send a task a signal

        It is kept until the agent waits for it, and is read once.
        """
        actions.signal(self.actor, id, body.name, body.value, headers.key)
        return Response(detail(self.actor, id))

    @extend_schema("interrupt_task", responses=TaskDetail)
    @action(["post"], detail=True)
    def interrupt(
        self, request: Request, id: UUID, headers: Idempotency, body: Interruption
    ) -> Response:
        """Leave the agent a message, which it gets from its next `cf.interrupts()`"""
        actions.interrupt(self.actor, id, body.message, headers.key)
        return Response(detail(self.actor, id))

    @extend_schema("pause_task", responses=TaskDetail)
    @action(["post"], detail=True)
    def pause(self, request: Request, id: UUID, body: Reason) -> Response:
        """Pause a task

        Its current call finishes and is recorded, and no other starts.
        """
        actions.pause(self.actor, id, body.reason)
        return Response(detail(self.actor, id))

    @extend_schema("resume_task", responses=TaskDetail)
    @action(["post"], detail=True)
    def resume(self, request: Request, id: UUID, body: Reason) -> Response:
        """Resume a paused or blocked task"""
        actions.resume(self.actor, id, body.reason)
        return Response(detail(self.actor, id))

    @extend_schema("cancel_task", responses=TaskDetail)
    @action(["post"], detail=True)
    def cancel(self, request: Request, id: UUID, body: Reason) -> Response:
        """Cancel a task

        Its current calls finish, its children are cancelled, and its effects are compensated in
        reverse order. Until that is over, `unwinding` is `cancelled`.
        """
        actions.cancel(self.actor, id, body.reason)
        return Response(detail(self.actor, id))

    @extend_schema("kill_task", responses=TaskDetail)
    @action(["post"], detail=True)
    def kill(self, request: Request, id: UUID, body: Reason) -> Response:
        """Kill a task

        It ends at once. A call in flight is left in doubt, to be reconciled.
        """
        actions.kill(self.actor, id, body.reason)
        return Response(detail(self.actor, id))

    @extend_schema("operate_on_tasks", responses=BulkOutcomes)
    @action(["post"], detail=False)
    def bulk(self, request: Request, body: BulkOperation) -> Response:
        """Pause, resume, cancel or kill many tasks

        Each task has a result of its own, and one that is refused stops no other.
        """
        outcomes = bulk.operate_on(self.actor, body.action, body.tasks, body.reason)
        return Response(BulkOutcomes(results=list(map(BulkOutcome.model_validate, outcomes))))

    @extend_schema("raise_budget", responses=TaskDetail)
    @action(["post"], detail=True)
    def budget(self, request: Request, id: UUID, body: NewLimits) -> Response:
        """Raise a task's budget

        An ancestor's budget that binds it is raised too, and what they blocked is resumed.
        """
        actions.raise_budget(self.actor, id, **dict(body))
        return Response(detail(self.actor, id))

    @extend_schema("judge_result", responses=TaskDetail)
    @action(["post"], detail=True)
    def judge(self, request: Request, id: UUID, body: Judgement) -> Response:
        """Mark a completed task's result right or wrong

        The latest mark counts.
        """
        actions.judge(self.actor, id, right=body.right, reason=body.reason)
        return Response(detail(self.actor, id))


class SignalViewSet(ApiViewSet):
    @extend_schema("signal_or_start", responses={200: SignalReceipt, 201: SignalReceipt})
    def create(self, request: Request, headers: StartHeaders, body: KeyedSignal) -> Response:
        """Signal the unfinished task that has a key, or start it with the signal waiting

        A repeat with the same Idempotency-Key sends nothing, and names the task that was reached.
        """
        options: dict[str, Any] = {"input": body.input, **body.start_options()}
        options["traceparent"] = headers.traceparent
        id, started = actions.deliver(
            self.actor, body.agent, body.key, body.name, body.value, headers.key, **options
        )
        receipt = SignalReceipt(task=id, started=started)
        return created(request, receipt, f"/api/v1/tasks/{id}") if started else Response(receipt)


class StageViewSet(ApiViewSet):
    @extend_schema("count_stages", responses=Page[StageCountOutput])
    def list(self, request: Request, query: TaskQuery) -> Response:
        """Count tasks by stage

        It takes the filters of the list of tasks, and gives the 200 fullest stages.
        """
        if query.status in ("unfinished", *UNFINISHED):
            counts = task_search.unfinished_stages(_matching(self.actor, query).rows)
        else:
            counts = task_search.stages(_matching(self.actor, query, counting=True).rows)
        return page(map(StageCountOutput.model_validate, counts))


def _matching(actor: Actor, query: TaskQuery, *, counting: bool = False) -> text_search.Found:
    found = text_search.find(actor, query.q, counting=counting)
    rows = found.rows
    if query.agent is not None:
        filters.check_agent(actor, query.agent)
        rows = rows.filter(agent=query.agent)
    rows = task_search.with_status(rows, query.status) if query.status else rows
    return text_search.Found(task_search.narrow(actor, rows, query), found.behind)
