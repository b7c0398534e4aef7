"""The part of the fold that derives a task's status, and the time from which it may be claimed."""

from datetime import datetime
from typing import Any, get_args

from ledger.format import facts as f
from ledger.format.events import Event
from ledger.format.records import replace
from ledger.format.state import IntentState, State, TaskState, TaskStatus, WaitingFor

_SHOWN_FIRST = get_args(WaitingFor)
_ENDED_ELSEWHERE = ("key", "stop", "conversation")

_WaitStatus = tuple[WaitingFor | None, datetime | None]
"""What a wait is for at this moment, and when it ends, if that is known."""


def summarise(
    state: State,
    task: TaskState,
    event: Event,
    changes: dict[str, Any],
    earlier: IntentState | None = None,
) -> TaskState:
    """Derive the task's status and `ready_at` from its other fields, and apply `changes`.

    If the event is about an intent that existed already, `earlier` is that intent as it was.
    """
    now = event.header.at
    status: TaskStatus
    ready_at = waiting_for = None
    if task.ended:
        status = task.ended
    elif task.blocked:
        status = "blocked"
    elif task.paused:
        status = "paused"
    elif task.worker:
        status = "running"
    else:
        reason, ready_at = _all_waits(state, task, now, earlier)
        if ready_at and ready_at <= now:
            status, ready_at = "queued", min(task.ready_at or now, now)  # Keep its place in line.
        else:
            status, waiting_for = "waiting", reason
    changes["seq"], changes["head"] = event.header.seq, event.hash
    if now > task.last_at:
        changes["last_at"] = now
    summoned = type(event.facts) is f.TaskSummoned
    if summoned or task.summoned or not status == task.status == "running":
        changes.update(
            status=status,
            status_at=task.status_at if status == task.status else now,
            ready_at=ready_at,
            summoned=summoned,
            waiting_for=waiting_for,
            held_up=status == "waiting" and any(w.kind in _ENDED_ELSEWHERE for w in task.waits),
        )
    return replace(task, **changes)


def _all_waits(
    state: State, task: TaskState, now: datetime, earlier: IntentState | None
) -> _WaitStatus:
    """The reason to show for the task's waits, and when the first of them ends."""
    if not task.waits:
        return None, now
    if earlier and (known := _after_change(state, task, now, earlier)):
        return known
    waits = [
        _one_wait(wait, state.intents.get(wait.intent) if wait.intent else None, now)
        for wait in task.waits
    ]
    reason = min((reason for reason, _ in waits), key=_SHOWN_FIRST.index)
    return reason, min((due for _, due in waits if due), default=None)


def _after_change(
    state: State, task: TaskState, now: datetime, earlier: IntentState
) -> _WaitStatus | None:
    """The same, if it follows from the one intent that changed. Otherwise None.

    It does if the wait for that intent has ended, or is as it was. Every decision on a request is
    one of the two, so a vote needs no other intent, however many the task waits for.
    """
    if now < task.last_at:
        return None  # The clock went back, so a wait that was over may not be any longer.
    id, intent = earlier.id.int, state.intents[earlier.id]
    own = [wait for wait in task.waits if wait.intent and wait.intent.int == id]
    statuses = [_one_wait(wait, intent, now) for wait in own]
    if any(due and due <= now for _, due in statuses):
        return None, now
    if statuses == [_one_wait(wait, earlier, now) for wait in own]:
        return task.waiting_for, task.ready_at
    return None


def _one_wait(
    wait: f.Wait, intent: IntentState | None, now: datetime
) -> tuple[WaitingFor, datetime | None]:
    if wait.kind != "intent" and wait.kind != "stop":
        return wait.kind, wait.until
    if intent is None or not intent.is_open or intent.edit:
        return "timer", now
    if wait.kind == "stop":
        return "stop", None
    if intent.status == "awaiting_approval":
        return "approval", None
    due_at = intent.due_at if intent.next == "attempt" else None
    return ("timer" if intent.status == "ready" else "reconciliation"), due_at
