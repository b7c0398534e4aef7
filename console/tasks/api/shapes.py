"""The shapes in which the API describes a task, and the functions that fill them in."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from console.http.api.outputs import Output
from console.http.api.payloads import Omitted, fields
from counterfoil import codec
from ledger import models
from ledger.access import accounts
from ledger.access.actors import Actor
from ledger.format import facts as f
from ledger.format.state import TaskState, TaskStatus, WaitingFor
from ledger.store import cases, reading, tables
from ledger.store.draft import TaskDraft
from ledger.viewing import descriptions
from ledger.viewing.timeline import Payloads
from workers.engine import budgets

_SIGNALS_SHOWN = 100


class TaskCase(Output):
    """The key, the title and the subjects are a payload, which `omitted` calls `case`."""

    key: str | None
    title: str | None
    stage: str | None
    labels: list[str]
    subjects: list[str]
    due_at: datetime | None
    """When its stage is due."""
    overdue: bool


class Task(TaskCase):
    id: UUID
    agent: str
    version: str
    """The hash of the agent's schemas."""
    state_version: int
    """The `version` in the agent's code, as of the task's start or its last continuation."""
    status: TaskStatus
    waiting_for: WaitingFor | None
    blocked: f.BlockReason | None
    unwinding: Literal["cancelled", "failed"] | None
    """How it will end, while its effects are being undone."""
    starter: str
    starter_name: str
    on_behalf_of: str | None
    """The actor that it runs for."""
    on_behalf_of_name: str | None
    source: UUID | None
    """The task that it came of."""
    relation: Literal["child", "topic", "fork"] | None
    parent: UUID | None
    """Its source, if it is a child."""
    judged_right: bool | None
    seq: int
    """The number of its latest event."""
    created_at: datetime
    status_at: datetime
    omitted: Omitted


class TaskUsage(Output):
    calls: int
    tokens: int
    cost: str
    """An exact decimal."""
    running: float
    """Seconds on a worker."""


class TaskBudget(TaskUsage):
    """It is for the task and its descendants together."""

    repeats: int


class UnreadSignal(Output):
    seq: int
    """The event that has its value."""
    name: str
    sender: str
    created_at: datetime


class TaskDetail(Task):
    input: Any
    result: Any
    """What the agent returned, once the task is `completed`."""
    not_done: Any
    """What the agent said that it could not do."""
    error: Any
    """What the agent raised, with its `type` and `message`, once the task has `failed`."""
    reason: Any
    """Text that says why the task is `blocked`, `cancelled` or `killed`, if any was recorded."""
    usage: TaskUsage
    budget: TaskBudget | None
    forked_at: int | None
    """For a fork, the first event of its source that it does not inherit."""
    children: int
    """How many of its children have not ended."""
    unread: int
    unread_signals: list[UnreadSignal]
    """The oldest hundred."""


def summaries(actor: Actor, rows: Sequence[models.Task]) -> list[Task]:
    return [Task.of(row, **own) for row, own in zip(rows, _derived(actor, rows), strict=True)]


def detail(actor: Actor, id: UUID) -> TaskDetail:
    row = actor.get(models.Task, id)
    [own] = _derived(actor, [row])
    state = tables.TASKS.of(row)
    named: dict[str, str | None] = {"result": None, "error": None, "reason": None}
    outcome_field = {"completed": "result", "failed": "error"}.get(row.status, "reason")
    named |= {outcome_field: row.outcome, "input": row.input, "not_done": row.not_done}
    parts = fields(Payloads(actor, [(id, c) for c in named.values()]), id, **named)
    unread = models.Signal.objects.filter(task=id, taken=False).order_by("seq")
    return TaskDetail.of(
        row,
        **own | parts | {"omitted": own["omitted"] | parts["omitted"]},
        **spending(state),
        forked_at=state.origin.seq if state.origin and state.origin.kind == "fork" else None,
        unread_signals=list(unread[:_SIGNALS_SHOWN]) if row.unread else [],
    )


def as_started(draft: TaskDraft, starter_name: str) -> TaskDetail:
    """Describe a task to its starter from the draft that created it, without reading it back.

    Its only payloads are those that the starter has just sent, so this is no look to record.
    """
    task, contents = draft.state.task, dict(draft.contents)
    given = cases.Case.of(reading.part(task.id, task.case, contents) if task.case else None)
    overdue = descriptions.is_overdue(task, task.created_at)
    person = task.on_behalf_of
    return TaskDetail.of(
        task,
        starter_name=starter_name,
        on_behalf_of_name=person and accounts.names([person])[person],
        **case(descriptions.Description(given, overdue=overdue)),
        input=codec.plain(reading.part(task.id, task.input, contents)),
        **dict.fromkeys(
            ("relation", "parent", "forked_at", "result", "not_done", "error", "reason")
        ),
        **spending(task),
        unread_signals=[],
    )


def case(description: descriptions.Description) -> dict[str, Any]:
    omitted = {"case": description.omitted} if description.omitted else {}
    return description.case.shown() | {"overdue": description.overdue, "omitted": omitted}


def spending(task: TaskState) -> dict[str, Any]:
    budget = task.budget and TaskBudget(**_measures(task.budget), repeats=task.budget.repeats)
    return {"usage": TaskUsage(**_measures(task)), "budget": budget}


def _measures(of: TaskState | f.Budget) -> dict[str, Any]:
    cost = f"{budgets.money(of.cost_nanos):f}"
    return {"calls": of.calls, "tokens": of.tokens, "cost": cost, "running": of.running_ms / 1000}


def _derived(actor: Actor, rows: Sequence[models.Task]) -> list[dict[str, Any]]:
    """Return, for each row, the fields of `Task` that are not columns."""
    names = accounts.names(id for row in rows for id in (row.starter, row.on_behalf_of) if id)
    described = descriptions.of(actor, rows)
    return [
        {
            "starter_name": names[row.starter],
            "on_behalf_of_name": row.on_behalf_of and names[row.on_behalf_of],
            "relation": row.origin and row.origin["kind"],
            "parent": row.lineage[-1] if row.lineage else None,
            **case(described[row.id]),
        }
        for row in rows
    ]
