"""What operators do to a task."""

from collections.abc import Callable, Mapping
from uuid import UUID

from counterfoil import Budget, DefinitionError
from counterfoil.hosting import Money, budget_limits
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.format.records import replace
from ledger.format.state import TaskState
from ledger.models import Task
from ledger.store import cases, row_checks, tables, writer
from ledger.store.draft import TaskDraft, text
from ledger.store.preconditions import Precondition, always
from workers.actions.starting import derived_id
from workers.engine.tasks import endings, retries


def _operate(
    actor: Actor,
    task: UUID,
    precondition: Precondition[TaskState],
    decide: Callable[[TaskDraft], None],
) -> None:
    actor.require(May.OPERATE, actor.get(Task, task).agent)

    def unless_ended(draft: TaskDraft) -> None:
        if ended := draft.state.task.ended:
            raise Conflict("task_ended", f"This task has already ended: it is {ended}.")
        precondition(draft.state.task)
        decide(draft)

    writer.append(writer.FromTables(task), actor.id, unless_ended)


def kill(
    actor: Actor, task: UUID, reason: str = "", precondition: Precondition[TaskState] = always
) -> None:
    """End the task now, and its children."""
    _operate(actor, task, precondition, lambda draft: endings.kill(draft, reason.strip()))


def cancel(
    actor: Actor, task: UUID, reason: str = "", precondition: Precondition[TaskState] = always
) -> None:
    """Let the current calls finish, cancel the children, and undo what can be undone."""

    def decide(draft: TaskDraft) -> None:
        if draft.state.task.unwinding:
            message = "This task is already being wound up. Kill it if that must not finish."
            raise Conflict("already_unwinding", message)
        endings.wind_up(draft, "cancelled", reason=text(reason.strip()))

    _operate(actor, task, precondition, decide)


def pause(
    actor: Actor, task: UUID, reason: str = "", precondition: Precondition[TaskState] = always
) -> None:
    """Let the current call finish and be recorded, and start no other."""

    def decide(draft: TaskDraft) -> None:
        if (status := draft.state.task.status) in ("paused", "blocked"):
            raise Conflict("already_paused", f"This task is already {status}.")
        draft.add(f.TaskPaused(), reason=text(reason.strip()))

    _operate(actor, task, precondition, decide)


def resume(
    actor: Actor, task: UUID, reason: str = "", precondition: Precondition[TaskState] = always
) -> None:
    def decide(draft: TaskDraft) -> None:
        if (status := draft.state.task.status) not in ("paused", "blocked"):
            message = f"This task is {status}. Only a paused or blocked task can be resumed."
            raise Conflict("not_paused", message)
        draft.add(f.TaskResumed(), reason=text(reason.strip()))

    _operate(actor, task, precondition, decide)


def retry(
    actor: Actor,
    task: UUID,
    reason: str = "",
    idempotency_key: str | None = None,
    precondition: Precondition[TaskState] = always,
) -> UUID:
    """Retry a failed task. `workers.engine.tasks.retries` explains how."""
    actor.require(May.OPERATE, actor.get(Task, task).agent)
    receipt = derived_id(f"retry {task}", actor, idempotency_key)
    retries.retry(retries.load(task), actor.id, reason.strip(), receipt, precondition)
    return task


def raise_budget(
    actor: Actor,
    task: UUID,
    reason: str = "",
    *,
    calls: int | None = None,
    tokens: int | None = None,
    cost: Money | None = None,
    running: float | None = None,
    repeats: int | None = None,
) -> None:
    """Raise every budget that binds the task to at least these limits.

    Tasks that those budgets had blocked are resumed, if the actor may operate them.
    """
    row = actor.get(Task, task)
    actor.require(May.OPERATE, row.agent)
    limits = _limits(calls=calls, tokens=tokens, cost=cost, running=running, repeats=repeats)
    owners = map(tables.TASKS.of, Task.objects.filter(id__in=[*row.lineage, task]))
    short = [owner for owner in owners if _raised(owner.budget, limits)]
    if not short:
        raise Invalid("budget_not_raised", "Give at least one limit that is higher than it is now.")
    ownerships = row_checks.ownerships([owner.id for owner in short])
    for owner in short:
        if not (owner.id in ownerships and actor.may(May.OPERATE, ownerships[owner.id].agent)):
            message = "It shares the budget of an ancestor that you may not operate. Ask an admin."
            raise Conflict("shared_budget", message)

    def record(draft: TaskDraft) -> None:
        if budget := _raised(draft.state.task.budget, limits):
            draft.add(f.BudgetRaised(budget=budget), reason=text(reason.strip()))

    def unblock(draft: TaskDraft) -> None:
        state = draft.state.task
        # A restore pauses blocked tasks too, and that pause is for a person to lift.
        if state.blocked in ("budget", "repeating") and not state.paused:
            draft.add(f.TaskResumed())

    for owner in short:
        writer.append(writer.FromTables(owner.id), actor.id, record)
    family = Task.objects.filter(root=row.root, blocked="budget") if row.root else ()
    # A relative on another agent stays blocked, until an operator of that agent resumes it.
    blocked = row_checks.ownerships([relative.id for relative in family])
    for id in {task, *(id for id, its in blocked.items() if actor.may(May.OPERATE, its.agent))}:
        writer.append(writer.FromTables(id), actor.id, unblock)


def _limits(**given: Money | None) -> dict[str, int]:
    named = {name: limit for name, limit in given.items() if limit is not None}
    try:
        budget = Budget(**named)  # type: ignore[arg-type]
    except DefinitionError as error:
        message = str(error).replace("Budget(", "").replace("=)", "")
        raise Invalid("invalid_budget", message) from None
    units = {"cost": "cost_nanos", "running": "running_ms"}
    wanted = {units.get(name, name) for name in named}
    return {name: limit for name, limit in budget_limits(budget).items() if name in wanted}


def _raised(budget: f.Budget | None, limits: Mapping[str, int]) -> f.Budget | None:
    higher = {name: n for name, n in limits.items() if budget and n > getattr(budget, name)}
    return replace(budget, **higher) if budget and higher else None


def describe(actor: Actor, task: UUID, case: Mapping[str, object]) -> None:
    """Change a task's key, title, stage, labels or data subjects, even after it has ended."""
    actor.require(May.START, actor.get(Task, task).agent)
    writer.append(writer.FromTables(task), actor.id, lambda draft: cases.change(draft, case))


def judge(
    actor: Actor,
    task: UUID,
    *,
    right: bool,
    reason: str = "",
    precondition: Precondition[TaskState] = always,
) -> None:
    """Mark a result right or wrong. The latest mark counts."""
    actor.require(May.JUDGE, actor.get(Task, task).agent)

    def decide(draft: TaskDraft) -> None:
        if (status := draft.state.task.status) != "completed":
            raise Conflict("no_result", f"This task is {status}, so it has no result to mark.")
        precondition(draft.state.task)
        draft.add(f.ResultJudged(right=right), reason=text(reason.strip()))

    writer.append(writer.FromTables(task), actor.id, decide)
