"""A remote task's status, from which its client decides whether to go on, wait or give up."""

from datetime import datetime

from counterfoil import codec
from counterfoil.protocol.messages import DoStop, RemoteStatus
from ledger.format.state import State, TaskState
from ledger.models import Intent
from ledger.store import clock, reading, tables
from workers.engine.intents import readbacks
from workers.remote.caller import Caller

MIN_POLL_SECONDS, MAX_POLL_SECONDS = 0.2, 5.0


def of(caller: Caller, state: State | None = None) -> RemoteStatus:
    state, now = state or tables.load(caller.task), clock.now()
    task, detail = state.task, None
    if task.blocked:
        detail = "Its processes keep dying or going silent. Fix that, and resume it."
        if task.outcome and (why := reading.values([(task.id, task.outcome)]).get(task.outcome)):
            detail = str(codec.plain(why))
    return RemoteStatus(
        task=task.id,
        status=task.status,
        waiting_for=task.waiting_for,
        held=task.worker == caller.worker,
        epoch=task.epoch,
        unwinding=task.unwinding is not None,
        readback_due=any(readbacks.is_due(intent, now) for intent in state.open_intents()),
        detail=detail,
        retry_after=_retry_after(state, now),
    )


def stop(caller: Caller) -> DoStop:
    return DoStop(standing=of(caller), intent=None, attempt=None)


def is_replayable(task: TaskState) -> bool:
    """Whether the task has ended, and none of its recorded results was erased or undone."""
    if task.erased_at:
        return False
    if task.ended == "failed":
        undone = Intent.objects.filter(task=task.id, compensation__in=("done", "failed"))
        return not undone.exists()
    return task.ended == "completed"


def _retry_after(state: State, now: datetime) -> float:
    """Poll after a quarter of the time that the task has been idle, or when something is due."""
    due = [state.task.ready_at, *(intent.due_at for intent in state.open_intents())]
    until_due = [(at - now).total_seconds() for at in due if at and at > now]
    idle = (now - state.task.last_at).total_seconds()
    return round(max(MIN_POLL_SECONDS, min(MAX_POLL_SECONDS, idle / 4, *until_due)), 3)
