"""Asks a target what became of an attempt in doubt.

A readback needs no lease, so it runs for paused, blocked and ended tasks too. Its start is
recorded first: that claims it, bounds how often it can crash, and dates its answer.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast
from uuid import UUID

from counterfoil.hosting import Tool
from counterfoil.protocol import Described, Raised, ReadBack, ReadbackResult, Returned
from ledger.format import facts as f
from ledger.format.events import Damaged
from ledger.format.state import IntentState
from ledger.models import Definition
from ledger.store import reading
from ledger.store.database import query
from ledger.store.draft import TaskDraft
from workers.engine.intents import outcomes, recovery

DUE = """
FROM ledger_intent WHERE next = 'readback' AND due_at <= %(now)s
   AND (SELECT NOT remote FROM ledger_task WHERE id = task)"""
"""Those for workers. A remote task's readback runs when its own process comes back."""
_NEXT = f"""SELECT task, id {DUE} AND agent = ANY(%(agents)s) AND task <> ALL(%(skip)s::uuid[])
            ORDER BY due_at LIMIT 1"""


@dataclass(frozen=True)
class StartedReadback:
    intent: IntentState
    attempt: int
    asked_at: datetime
    timeout: float


def next_due(
    agents: Collection[str], skip: Collection[UUID], by: datetime
) -> tuple[UUID, UUID] | None:
    """The task and intent whose readback has been due longest."""
    rows = query(_NEXT, {"now": by, "agents": list(agents), "skip": list(skip)})
    return (rows[0][0], rows[0][1]) if rows else None


def is_due(intent: IntentState, at: datetime) -> bool:
    return intent.next == "readback" and intent.due_at is not None and intent.due_at <= at


def begin(draft: TaskDraft, id: UUID, reader: str | None = None) -> StartedReadback | None:
    intent = draft.state.intents[id]
    if not is_due(intent, draft.at):
        return None  # Another worker got there first.
    if intent.misses >= recovery.READBACKS.attempts:
        recovery.advance(draft, id, bar="inconclusive")
        return None
    attempt = intent.attempts_in("in_doubt")[-1]
    timeout = attempt.deadline - attempt.started_at
    deadline = draft.at + timeout
    draft.add(
        f.ReadbackStarted(intent=id, attempt=attempt.number, deadline=deadline, reader=reader)
    )
    return StartedReadback(intent, attempt.number, draft.at, timeout.total_seconds())


def ask(
    readback: StartedReadback,
    tools: Mapping[str, Tool[..., Any]],
    about_to: Callable[[float], None] = lambda timeout: None,
) -> ReadbackResult:
    """Run the readback in this process. `about_to` hears when the user's code begins."""
    intent = readback.intent
    if intent.tool not in tools:
        return _inconclusive(f"This worker has no tool {intent.tool}.")
    try:
        arguments = reading.part(intent.task, intent.arguments, secrets=True)
    except Damaged as damage:
        return _inconclusive(str(damage))
    about_to(readback.timeout)
    work = ReadBack(arguments, str(intent.id), readback.attempt)
    return cast(ReadbackResult, tools[intent.tool].perform(str(intent.task), work))


def _inconclusive(why: str) -> ReadbackResult:
    return ReadbackResult("inconclusive", Raised("Inconclusive", why))


def record(
    draft: TaskDraft, id: UUID, number: int, asked_at: datetime, said: ReadbackResult
) -> None:
    intent = draft.state.intents[id]
    cleared = tuple(
        attempt.number
        for attempt in intent.attempts_in("in_doubt")
        if said.answer == "absent" and intent.is_open and attempt.is_quiet_at(asked_at)
    )
    answered = f.ReadbackAnswered(
        intent=id, attempt=number, answer=said.answer, asked_at=asked_at, cleared=cleared
    )
    detail = said.detail
    draft.learn_secrets([(intent.task, intent.arguments)])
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
        record(draft, id, intent.attempts_in("in_doubt")[-1].number, draft.at, _inconclusive(why))
