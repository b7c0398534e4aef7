"""Records what became of an attempt. An outcome is always accepted, however late it comes."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from approvals.policy import caps
from counterfoil import codec
from counterfoil.protocol import Described, NotSent, Outcome, Raised, Request, Returned
from ledger.format import facts as f
from ledger.format.state import AttemptState, IntentState
from ledger.store import reading
from ledger.store.draft import TaskDraft, text
from workers.engine.intents import recovery


def error_part(error: Raised) -> bytes:
    return codec.encode(
        {"type": error.type, "message": error.message, "traceback": error.traceback}
    )


def result_part(result: Returned | Described) -> tuple[f.Form, bytes]:
    if isinstance(result, Returned):
        return "value", result.value
    return "described", codec.encode(result.description)


def refuse(draft: TaskDraft, call: Request, reason: str, **facts: Any) -> None:
    """Answer a call with an error, before it has an intent. `facts` has the error's `code`."""
    refused = f.CallRefused(address=call.address, name=call.name, **facts)
    draft.add(refused, arguments=draft.hide(call.arguments, call.secret), reason=text(reason))


def record(
    draft: TaskDraft,
    id: UUID,
    number: int,
    outcome: Outcome,
    secret: Collection[str] = (),
) -> None:
    """Record the report of the process that made attempt `number`, and decide the next move."""
    intent = draft.state.intents[id]
    attempt = intent.attempts[number - 1]
    match outcome:
        case Returned() | Described():
            succeed(draft, intent, attempt, "tool", outcome, secret)
        case NotSent():
            facts = f.AttemptFailed(
                intent=id,
                attempt=number,
                retryable=outcome.retryable,
                retry_after=outcome.error.retry_after,
            )
            draft.add(facts, error=error_part(outcome.error))
            if attempt.state == "succeeded" and attempt.witness == "person":
                draft.add(f.IntentConflicted(intent=id, attempt=number, kind="contradicts_verdict"))
        case Raised():
            doubt(draft, id, attempt, "raised", stopped=outcome.stopped, raised=outcome)
    recovery.advance(draft, id)


def succeed(
    draft: TaskDraft,
    intent: IntentState,
    attempt: AttemptState,
    witness: f.Witness,
    result: Returned | Described,
    secret: Collection[str],
) -> None:
    """`secret` names the tool's secret arguments, which its result may repeat."""
    form, part = result_part(result)
    if secret:
        sent = reading.values([(intent.task, intent.arguments)], secrets=True)
        part = draft.hide_echoes(part, sent.get(intent.arguments, b"{}"), secret)
    others = [other for other in intent.attempts if other is not attempt]
    # Another attempt cannot be a second effect if it did nothing, or had the same idempotency key.
    safe = (o.state == "absent" or (o.state == "in_doubt" and o.idempotent_until) for o in others)
    ends_it = intent.is_open and attempt.state != "absent" and all(safe)
    kind = f.IntentSucceeded if ends_it else f.AttemptSucceeded
    succeeded = kind(intent=intent.id, attempt=attempt.number, witness=witness, form=form)
    draft.add(succeeded, result=part)
    if not (intent.is_open or intent.result):
        caps.count_late_success(draft, intent)
    conflict: f.ConflictKind | None = None
    if any(o.state == "succeeded" and not o.idempotent_until for o in others):
        conflict = "second_success"
    elif attempt.state == "absent":
        conflict = "contradicts_verdict"
    if conflict:
        draft.add(f.IntentConflicted(intent=intent.id, attempt=attempt.number, kind=conflict))


def doubt(
    draft: TaskDraft,
    intent: UUID,
    attempt: AttemptState,
    cause: f.Cause,
    *,
    stopped: bool,
    raised: Raised | None = None,
) -> None:
    """Put an attempt in doubt. `stopped` says that its sender is known to have stopped."""
    number, error = attempt.number, error_part(raised) if raised else None
    if attempt.state == "in_flight":
        doubted = f.AttemptDoubted(
            intent=intent,
            attempt=number,
            cause=cause,
            stopped=stopped,
            retry_after=raised.retry_after if raised else None,
        )
        draft.add(doubted, error=error)
    elif stopped and attempt.stopped_at is None:
        draft.add(f.AttemptStopped(intent=intent, attempt=number, cause=cause), error=error)
