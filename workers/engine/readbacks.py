"""Asks a target what became of an attempt in doubt.

A readback needs no lease, so it runs for paused, blocked and ended tasks too. Its start is
recorded first: that claims it, bounds how often it can crash, and dates its answer.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from counterfoil._protocol import Described, Raised, Reading, Returned
from ledger import clock
from ledger.database import query
from ledger.draft import TaskDraft
from ledger.models import Definition
from ledger.pure import facts as f
from ledger.pure.state import IntentState
from workers.engine import outcomes, recovery

_DUE = """
SELECT task, id FROM ledger_intent
 WHERE next = 'readback' AND due_at <= %(now)s
   AND agent = ANY(%(agents)s) AND task <> ALL(%(skip)s::uuid[])
 ORDER BY due_at LIMIT 1
"""


@dataclass(frozen=True)
class Question:
    intent: IntentState
    attempt: int
    asked_at: datetime
    timeout: float


def next_due(agents: Collection[str], skip: Collection[UUID]) -> tuple[UUID, UUID] | None:
    """The task and intent whose readback has been due longest."""
    rows = query(_DUE, {"now": clock.now(), "agents": list(agents), "skip": list(skip)})
    return (rows[0][0], rows[0][1]) if rows else None


def begin(draft: TaskDraft, id: UUID) -> Question | None:
    intent = draft.state.intents[id]
    if intent.next != "readback" or intent.due_at is None or intent.due_at > draft.at:
        return None  # Another worker got there first.
    if intent.misses >= recovery.READBACKS.attempts:
        recovery.advance(draft, id, bar="inconclusive")
        return None
    attempt = intent.attempts_in("in_doubt")[-1]
    timeout = attempt.deadline - attempt.started_at
    draft.add(f.ReadbackStarted(intent=id, attempt=attempt.number, deadline=draft.at + timeout))
    return Question(intent, attempt.number, draft.at, timeout.total_seconds())


def record(draft: TaskDraft, id: UUID, number: int, asked_at: datetime, reading: Reading) -> None:
    intent = draft.state.intents[id]
    cleared = tuple(
        attempt.number
        for attempt in intent.attempts_in("in_doubt")
        if reading.answer == "absent" and intent.is_open and attempt.is_quiet_at(asked_at)
    )
    answered = f.ReadbackAnswered(
        intent=id, attempt=number, answer=reading.answer, asked_at=asked_at, cleared=cleared
    )
    detail = reading.detail
    draft.add(answered, error=outcomes.error_part(detail) if isinstance(detail, Raised) else None)
    attempt = (intent := draft.state.intents[id]).attempts[number - 1]
    # Once a later attempt has begun, what was found may be that one's doing.
    current = attempt.state == "in_doubt" or number == len(intent.attempts)
    if isinstance(detail, Returned | Described) and current and attempt.state != "succeeded":
        tool = Definition.objects.filter(version=intent.version).first()
        secret = tool.document["secret"] if tool else ()
        outcomes.succeed(draft, intent, attempt, "readback", detail, secret)
    recovery.advance(draft, id)


def abandon(draft: TaskDraft, id: UUID, cause: f.Cause) -> None:
    """The process that was running the readback is dead."""
    intent = draft.state.intents[id]
    if intent.next == "readback" and intent.misses:
        why = "It ran past its timeout." if cause == "timeout" else "Its worker stopped."
        reading = Reading("inconclusive", Raised("Inconclusive", why))
        record(draft, id, intent.attempts_in("in_doubt")[-1].number, draft.at, reading)
