"""What people say about calls that the ledger cannot settle by itself."""

from collections.abc import Callable
from uuid import UUID

from ledger import schemas
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.format.state import IntentState, State, TaskState
from ledger.models import Definition, Intent, Task
from ledger.store import writer
from ledger.store.draft import TaskDraft, text
from ledger.store.preconditions import Precondition, always
from workers.engine.intents import readbacks, recovery


def _reconcile(actor: Actor, intent: UUID, decide: Callable[[TaskDraft], None]) -> None:
    row = actor.get(Intent, intent)
    actor.require(May.RECONCILE, row.agent)
    writer.append(writer.FromTables(row.task, intent), actor.id, decide)


def resolve(
    actor: Actor, intent: UUID, attempt: int, verdict: f.Verdict, reason: str, result: object = None
) -> None:
    """A person's verdict on an intent in doubt. `attempt` is the latest one that they knew of."""

    def decide(draft: TaskDraft) -> None:
        current = draft.state.intents[intent]
        check_verdict(draft.state, current, attempt, verdict)
        if not reason.strip():
            raise Invalid("reason_required", "Say what you checked. A verdict needs a reason.")
        resolved = f.IntentResolved(intent=intent, attempt=attempt, verdict=verdict)
        reason_part = draft.add(resolved, reason=text(reason.strip())).facts.parts
        if verdict == "happened":
            stored = check_result(current.version, current.tool, result)
            doubted = current.attempts_in("in_doubt")[-1].number
            happened = f.IntentSucceeded(
                intent=intent, attempt=doubted, witness="person", form="typed"
            )
            draft.add(happened, result=stored)
        elif verdict == "fail" and not current.attempts_in("succeeded"):
            draft.add(f.IntentFailed(intent=intent, why="verdict", parts=reason_part))
        else:
            recovery.advance(draft, intent)

    _reconcile(actor, intent, decide)


def check_again(actor: Actor, intent: UUID) -> None:
    """Have a worker run the tool's readback now, whatever earlier ones said."""

    def decide(draft: TaskDraft) -> None:
        current = draft.state.intents[intent]
        check_readable(current)
        if not readbacks.is_due(current, draft.at):
            doubted = current.attempts_in("in_doubt")[-1].number
            draft.add(f.ReadbackRequested(intent=intent, attempt=doubted))

    _reconcile(actor, intent, decide)


def acknowledge(
    actor: Actor, intent: UUID, reason: str, precondition: Precondition[IntentState] = always
) -> None:
    """Take a conflict or a failed check off the attention page, saying what was done about it."""

    def decide(draft: TaskDraft) -> None:
        if not draft.state.intents[intent].flagged:
            raise Conflict("not_flagged", "This call has no open conflict or failed check.")
        precondition(draft.state.intents[intent])
        if not reason.strip():
            raise Invalid("reason_required", "Say what you did about it.")
        draft.add(f.IntentAcknowledged(intent=intent), reason=text(reason.strip()))

    _reconcile(actor, intent, decide)


def acknowledge_task(
    actor: Actor, task: UUID, reason: str, precondition: Precondition[TaskState] = always
) -> None:
    """Take a failed or partly done task off the attention page, saying what was done about it."""
    actor.require(May.OPERATE, actor.get(Task, task).agent)

    def decide(draft: TaskDraft) -> None:
        if not draft.state.task.flagged:
            raise Conflict("not_flagged", "This task has no open failure or unfinished work.")
        precondition(draft.state.task)
        if not reason.strip():
            raise Invalid("reason_required", "Say what you did about it.")
        draft.add(f.TaskAcknowledged(), reason=text(reason.strip()))

    writer.append(writer.FromTables(task), actor.id, decide)


def check_readable(intent: IntentState) -> None:
    """Raise `Conflict` unless a readback could settle the call."""
    _check_in_doubt(intent)
    if not all(attempt.readback for attempt in intent.attempts_in("in_doubt")):
        message = "The tool had no readback when this was sent. Look at the target yourself."
        raise Conflict("no_readback", message)
    if intent.next == "attempt":
        message = "It is about to be sent again with the same idempotency key, which settles it."
        raise Conflict("being_repeated", message)


def _check_in_doubt(intent: IntentState) -> None:
    if intent.status != "in_doubt":
        status = intent.status.replace("_", " ")
        raise Conflict("not_in_doubt", f"This call is not in doubt: it is {status}.")


def check_verdict(state: State, intent: IntentState, attempt: int, verdict: f.Verdict) -> None:
    _check_in_doubt(intent)
    if attempt != len(intent.attempts):
        raise Conflict(
            "stale_attempt",
            f"Your verdict is about attempt {attempt}, but the latest is {len(intent.attempts)}. "
            "Look at the call again before you decide.",
        )
    if verdict == "retry" and not state.wants(intent):
        ended = state.task.ended or (
            "being wound up" if state.task.unwinding else "no longer waiting for it"
        )
        raise Conflict(
            "task_ended",
            f"The task is {ended}, so the call cannot run again. Say whether it happened or not.",
        )


def check_result(version: str, name: str, result: object) -> bytes:
    """Check that the tool could have returned this result, and encode it."""
    tool = Definition.objects.filter(version=version).first()
    if tool:
        subject = f"The agent needs a result like those that {name} returns"
        schemas.check(tool.document["result"], result, "invalid_result", subject)
    return schemas.encode(result, "invalid_result")
