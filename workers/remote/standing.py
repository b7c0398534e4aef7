"""How a remote task stands, for a process that must decide whether to go on, wait or give up."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from counterfoil import codec
from ledger.format.state import State, TaskState, TaskStatus, WaitingFor
from ledger.models import Intent
from ledger.store import clock, reading, tables
from workers.engine.intents import readbacks
from workers.remote.holding import Caller

SOONEST, LATEST = 0.2, 5.0
"""A waiting client asks again after a quarter of the time that nothing has happened for."""


@dataclass(frozen=True)
class Standing:
    task: UUID
    status: TaskStatus
    waiting_for: WaitingFor | None
    held: bool
    epoch: int
    unwinding: bool
    readback_due: bool
    detail: str | None
    retry_after: float


def of(caller: Caller, state: State | None = None) -> Standing:
    state, now = state or tables.load(caller.task), clock.now()
    task = state.task
    return Standing(
        task=task.id,
        status=task.status,
        waiting_for=task.waiting_for,
        held=task.worker == caller.worker,
        epoch=task.epoch,
        unwinding=task.unwinding is not None,
        readback_due=any(readbacks.is_due(intent, now) for intent in state.open_intents()),
        detail=_why_blocked(task) if task.blocked else None,
        retry_after=_retry_after(state, now),
    )


def is_replayable(task: TaskState) -> bool:
    """Whether it has ended with its recorded results still true."""
    if task.erased_at:
        return False
    if task.ended == "failed":
        undone = Intent.objects.filter(task=task.id, compensation__in=("done", "failed"))
        return not undone.exists()
    return task.ended == "completed"


def _why_blocked(task: TaskState) -> str:
    stored = reading.values([(task.id, task.outcome)]).get(task.outcome) if task.outcome else None
    crashes = "Its processes keep dying or going silent. Fix that, and resume it."
    return str(codec.plain(stored)) if stored else crashes


def _retry_after(state: State, now: datetime) -> float:
    due = [state.task.ready_at, *(intent.due_at for intent in state.open_intents())]
    coming = [(at - now).total_seconds() for at in due if at and at > now]
    return round(
        max(SOONEST, min(LATEST, (now - state.task.last_at).total_seconds() / 4, *coming)), 3
    )
