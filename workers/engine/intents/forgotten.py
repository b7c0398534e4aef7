"""Finds the calls that a restored or newly promoted database may have sent and then forgotten.

Such a call is not simply sent. It gets an attempt that stands for the forgotten one and is in doubt
from the start. `recovery` settles that like any other: by idempotency key, readback or a person.
"""

from datetime import timedelta
from typing import Literal
from uuid import UUID

from approvals.policy.controls import OpenRestore
from counterfoil.protocol import ToolCall
from ledger.format import facts as f
from ledger.format.records import replace
from ledger.format.state import IntentState
from ledger.models import Signal
from ledger.store import reading
from ledger.store.draft import TaskDraft
from workers.engine.intents import recovery

Risk = Literal["same key", "other key"]
"""Whether the forgotten call would have had this call's idempotency key."""


def doubt(
    draft: TaskDraft,
    restore: OpenRestore,
    call: ToolCall,
    intent: IntentState,
    start: f.AttemptStarted,
) -> bool:
    """Record `start` as already in doubt, if the call may be forgotten. Returns whether it did."""
    if intent.status == "in_doubt":
        return False  # It is being repeated under an idempotency key that covers any earlier send.
    if any(a.doubted_at and a.doubted_at >= restore.noticed_at for a in intent.attempts):
        return False  # A readback or a person has looked at the target since the restore.
    # A business key was freed if the task that held it was forgotten, so any task may repeat it.
    risk = _risk(intent.task, restore) or ("other key" if intent.key else None)
    if risk is None:
        return False

    # The forgotten call was sent no earlier than `since`, so its key lasts at least this long.
    idempotent_until = None
    if risk == "same key" and call.idempotent_for is not None and start.idempotent_until:
        earliest_end = restore.since + timedelta(seconds=call.idempotent_for)
        idempotent_until = min(start.idempotent_until, earliest_end)
    # A readback that finds nothing is believed from `quiet_at`. A restore is declared only with
    # every process stopped. If it was detected instead, a worker may still be making the call.
    running = 0 if restore.sign == "declared" else call.timeout
    quiet_at = restore.until + timedelta(seconds=running + call.settle)
    settle = max((quiet_at - draft.at).total_seconds(), 0)
    draft.add(replace(start, idempotent_until=idempotent_until, settle=settle))
    number = start.attempt
    draft.add(f.AttemptDoubted(intent=intent.id, attempt=number, cause="restore", stopped=True))
    recovery.advance(draft, intent.id)
    return True


def _risk(task: UUID, restore: OpenRestore) -> Risk | None:
    """None if the task is certainly new, and so has done nothing that was forgotten."""
    risk: Risk = "same key"
    while True:
        first = reading.event(task, 1)
        created = first.facts
        assert isinstance(created, f.TaskCreated)
        if min(first.header.at, created.tick or first.header.at) <= restore.until:
            return risk
        if created.origin is None:
            # Its caller's key gives it the id that a forgotten task with that key would have had.
            if created.remote or created.keyed:
                return risk
            # A signal with an idempotency key may start a task a second time too, under a new id.
            opening = Signal.objects.filter(task=task, created_at=first.header.at)
            return "other key" if opening.exclude(receipt=None).exists() else None
        if created.origin.kind == "fork":
            risk = "other key"
        task = created.origin.task
