"""Decides what happens next to an intent, from what its attempts recorded.

Whoever learns something about an intent adds that fact and then calls `advance`, in one commit.
So an open intent always has an attempt in flight, a request pending or a next move on record.
"""

from datetime import datetime, timedelta
from uuid import UUID

from approvals.requests import lifecycle
from counterfoil import Retry
from counterfoil.hosting import backoff
from ledger.format import facts as f
from ledger.format.records import fields
from ledger.format.state import IntentState
from ledger.store.draft import TaskDraft

READBACKS = Retry(6, delay=1, max_delay=60)
"""How often a readback may fail to answer before a person is asked."""


def advance(draft: TaskDraft, id: UUID, *, no_repeat: f.Handover | None = None) -> None:
    """Record the next move. `no_repeat` is the caller's reason not to repeat an attempt."""
    intent = draft.state.intents[id]
    if not intent.is_open or intent.status == "in_flight":
        return
    doubts, successes = intent.attempts_in("in_doubt"), intent.attempts_in("succeeded")
    if successes and all(attempt.idempotent_until for attempt in doubts):
        first = successes[0]
        assert first.witness and intent.result and intent.form
        lifecycle.withdraw(draft, id)
        draft.add(
            f.IntentSucceeded(
                intent=id,
                attempt=first.number,
                witness=first.witness,
                form=intent.form,
                parts={"result": intent.result},
            )
        )
    elif doubts:
        _schedule(draft, intent, _settle_doubt(draft, intent, no_repeat))
    else:
        _advance_without_effect(draft, intent)


def _advance_without_effect(draft: TaskDraft, intent: IntentState) -> None:
    """Every attempt so far, if there was any, is known to have done nothing."""
    last_error = {"reason": intent.error} if intent.error else {}
    if intent.attempts and not intent.attempts[-1].retryable:
        draft.add(f.IntentFailed(intent=intent.id, why="refused", parts=last_error))
    elif not draft.state.wants(intent):
        lifecycle.withdraw(draft, intent.id)
        draft.add(f.IntentWithdrawn(intent=intent.id))
    elif len(intent.attempts) >= intent.attempt_limit:
        draft.add(f.IntentFailed(intent=intent.id, why="attempts_spent", parts=last_error))
    elif intent.status == "ready":
        due_at = _after_backoff(draft.at, intent)
        _schedule(draft, intent, f.IntentScheduled(intent=intent.id, next="attempt", due_at=due_at))
    elif not (intent.edit or lifecycle.live(draft, intent.id)):
        lifecycle.request(draft, intent)


def _schedule(draft: TaskDraft, intent: IntentState, plan: f.IntentScheduled) -> None:
    if (plan.next, plan.why) != (intent.next, intent.why):
        draft.add(plan)


def _after_backoff(now: datetime, intent: IntentState) -> datetime:
    if not intent.attempts or intent.attempts[-1].witness in ("person", "readback"):
        return now  # A person or a readback has already taken time over it.
    last = intent.attempts[-1]
    wait = backoff(Retry(**fields(intent.backoff)), last.number)
    return now + timedelta(seconds=max(wait, last.retry_after or 0))


def key_covers(intent: IntentState, until: datetime) -> bool:
    """Whether the target will still know the idempotency key of every attempt in doubt."""
    return all(
        attempt.idempotent_until and until < attempt.idempotent_until
        for attempt in intent.attempts_in("in_doubt")
    )


def _settle_doubt(
    draft: TaskDraft, intent: IntentState, no_repeat: f.Handover | None
) -> f.IntentScheduled:
    due_at = _after_backoff(draft.at, intent)
    why = _reason_not_to_repeat(draft, intent, due_at) or no_repeat
    if why is None:
        return f.IntentScheduled(intent=intent.id, next="attempt", due_at=due_at)
    if all(attempt.readback for attempt in intent.attempts_in("in_doubt")):
        return _read_back(draft.at, intent)
    return f.IntentScheduled(intent=intent.id, next="person", why=why)


def _reason_not_to_repeat(draft: TaskDraft, intent: IntentState, at: datetime) -> f.Handover | None:
    last = intent.attempts[-1]
    if not all(attempt.idempotent_until for attempt in intent.attempts_in("in_doubt")):
        return "no_recovery"
    if not draft.state.wants(intent):
        return "abandoned" if intent.abandoned else "task_ended"
    if not last.retryable:
        return "refused"
    if len(intent.attempts) >= intent.attempt_limit:
        return "attempts_spent"
    if not key_covers(intent, at + (last.deadline - last.started_at)):
        return "key_expired"
    return None


def _read_back(now: datetime, intent: IntentState) -> f.IntentScheduled:
    """Ask at once, since `Found` is always believed. Ask again once `Absent` can be believed."""
    doubts = intent.attempts_in("in_doubt")
    doubted_at = max(attempt.doubted_at or now for attempt in doubts)
    quiet_at = max((a.stopped_at or doubted_at) + timedelta(seconds=a.settle) for a in doubts)
    if intent.misses >= READBACKS.attempts:
        return f.IntentScheduled(intent=intent.id, next="person", why="inconclusive")
    if intent.misses:
        due_at = now + timedelta(seconds=backoff(READBACKS, intent.misses))
    elif intent.absent_at is None or intent.absent_at < doubted_at:
        due_at = now
    elif intent.absent_at < quiet_at:
        due_at = max(now, quiet_at)
    else:
        return f.IntentScheduled(intent=intent.id, next="person", why="silent")
    return f.IntentScheduled(intent=intent.id, next="readback", due_at=due_at)
