"""Asks a target what became of an attempt in doubt.

A readback needs no lease, so it runs for paused, blocked and ended tasks too. Its start is recorded
first. That keeps other workers off it, limits how often it can crash, and dates its answer.
"""

from collections.abc import Callable, Mapping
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
from ledger.store.draft import TaskDraft
from workers.engine.intents import outcomes, recovery


@dataclass(frozen=True)
class StartedReadback:
    intent: IntentState
    attempt: int
    asked_at: datetime
    timeout: float


def is_due(intent: IntentState, at: datetime) -> bool:
    return intent.next == "readback" and intent.due_at is not None and intent.due_at <= at


def begin(draft: TaskDraft, id: UUID, reader: str | None = None) -> StartedReadback | None:
    intent = draft.state.intents[id]
    if not is_due(intent, draft.at):
        return None  # Another worker got there first.
    if intent.misses >= recovery.READBACKS.attempts:
        recovery.advance(draft, id, no_repeat="inconclusive")
        return None
    attempt = intent.attempts_in("in_doubt")[-1]
    timeout = attempt.deadline - attempt.started_at
    deadline = draft.at + timeout
    started = f.ReadbackStarted(intent=id, attempt=attempt.number, deadline=deadline, reader=reader)
    draft.add(started)
    return StartedReadback(intent, attempt.number, draft.at, timeout.total_seconds())


def ask(
    readback: StartedReadback,
    tools: Mapping[str, Tool[..., Any]],
    about_to: Callable[[float], None] = lambda timeout: None,
) -> ReadbackResult:
    """Run the readback in this process. `about_to` is called just before the user's code."""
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
    """Record an answer. "Absent" clears only the attempts that could no longer land when asked."""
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
    intent = draft.state.intents[id]
    attempt = intent.attempts[number - 1]
    # If a later attempt has begun, the effect that was found may be that attempt's.
    current = attempt.state == "in_doubt" or number == len(intent.attempts)
    if isinstance(detail, Returned | Described) and current and attempt.state != "succeeded":
        tool = Definition.objects.filter(version=intent.version).first()
        secret = tool.document["secret"] if tool else ()
        outcomes.succeed(draft, intent, attempt, "readback", detail, secret)
    recovery.advance(draft, id)


def abandon(draft: TaskDraft, id: UUID, cause: f.Cause) -> None:
    """Record the readback as inconclusive, because the process that was running it has died."""
    intent = draft.state.intents[id]
    if intent.next == "readback" and intent.misses:
        why = "It ran past its timeout." if cause == "timeout" else "Its worker stopped."
        record(draft, id, intent.attempts_in("in_doubt")[-1].number, draft.at, _inconclusive(why))
