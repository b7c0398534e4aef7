"""What people say about calls that the ledger cannot settle by itself."""

from uuid import UUID

from ledger import schemas, writer
from ledger.access import Actor, May
from ledger.draft import TaskDraft, text
from ledger.errors import Conflict, Invalid
from ledger.models import Definition, Intent
from ledger.pure import facts as f
from ledger.pure.state import IntentState
from workers.engine import recovery


def resolve(
    actor: Actor, intent: UUID, attempt: int, verdict: f.Verdict, reason: str, result: object = None
) -> None:
    """A person's verdict on an intent in doubt. `attempt` is the latest one that they knew of."""
    row = actor.get(Intent, intent)
    actor.require(May.RECONCILE, row.agent)

    def decide(draft: TaskDraft) -> None:
        current = draft.state.intents[intent]
        _check_verdict(draft, current, attempt, verdict)
        if not reason.strip():
            raise Invalid("reason_required", "Say what you checked. A verdict needs a reason.")
        stored = _checked_result(current, result) if verdict == "happened" else None
        resolved = f.IntentResolved(intent=intent, attempt=attempt, verdict=verdict)
        reason_part = draft.add(resolved, reason=text(reason.strip())).facts.parts
        if verdict == "happened":
            doubted = current.attempts_in("in_doubt")[-1].number
            happened = f.IntentSucceeded(
                intent=intent, attempt=doubted, witness="person", form="typed"
            )
            draft.add(happened, result=stored)
        elif verdict == "fail" and not current.attempts_in("succeeded"):
            draft.add(f.IntentFailed(intent=intent, why="verdict", parts=reason_part))
        else:
            recovery.advance(draft, intent)

    writer.append(writer.FromTables(row.task, intent), actor.id, decide)


def acknowledge(actor: Actor, intent: UUID, reason: str) -> None:
    """Take a conflict or a failed check off the attention page, saying what was done about it."""
    row = actor.get(Intent, intent)
    actor.require(May.RECONCILE, row.agent)

    def decide(draft: TaskDraft) -> None:
        if not draft.state.intents[intent].flagged:
            raise Conflict("not_flagged", "This call has no open conflict or failed check.")
        if not reason.strip():
            raise Invalid("reason_required", "Say what you did about it.")
        draft.add(f.IntentAcknowledged(intent=intent), reason=text(reason.strip()))

    writer.append(writer.FromTables(row.task, intent), actor.id, decide)


def _check_verdict(draft: TaskDraft, intent: IntentState, attempt: int, verdict: f.Verdict) -> None:
    if intent.status != "in_doubt":
        status = intent.status.replace("_", " ")
        raise Conflict("not_in_doubt", f"This call is not in doubt: it is {status}.")
    if attempt != len(intent.attempts):
        raise Conflict(
            "stale_attempt",
            f"Your verdict is about attempt {attempt}, but the latest is {len(intent.attempts)}. "
            "Look at the call again before you decide.",
        )
    if verdict == "retry" and not draft.state.wants(intent):
        ended = draft.state.task.ended or "no longer waiting for it"
        raise Conflict(
            "task_ended",
            f"The task is {ended}, so the call cannot run again. Say whether it happened or not.",
        )


def _checked_result(intent: IntentState, result: object) -> bytes:
    tool = Definition.objects.filter(version=intent.version).first()
    if tool:
        subject = f"The agent needs a result like those that {intent.tool} returns"
        schemas.check(tool.document["result"], result, "invalid_result", subject)
    return schemas.encode(result, "invalid_result")
