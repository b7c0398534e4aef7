"""Suspends and wakes tasks. Both use the same test of whether a wait is over.

Most waits end with an event in the task's own chain, and the fold then queues the task. That works
only if the task was already suspended, so a task must never suspend after that event.

The test reads the tables, inside a draft. If a wait ends between the test and the commit, its event
moves the chain, and the draft is decided again. Keys, stops and turns in a conversation end in
other chains, so the watchdog looks at those on every tick.

A subscriber's tasks for one message key form an ordering group, which is stored as `lane`. Each
waits for its turn. `join_group` and `pass_turn` lock the group, and so need a transaction.
"""

from collections.abc import Sequence

from django.db.models import Max

from approvals.policy import controls
from counterfoil import codec
from ledger.format import facts as f
from ledger.format.state import TaskState
from ledger.models import Task
from ledger.store import keyfile, writer
from ledger.store.database import lock
from ledger.store.draft import TaskDraft
from ledger.store.queries import waits as queries

TURN = f.Wait(kind="turn")


def first_over(draft: TaskDraft, waits: Sequence[f.Wait]) -> f.Wait | None:
    """One of these waits that is over. Events in the draft that are not committed do not count."""
    stops = controls.stop_ids() if any(wait.stop for wait in waits) else None
    return queries.first_over(draft.state.task.id, waits, draft.at, stops)


def suspend(draft: TaskDraft, waits: Sequence[f.Wait]) -> bool:
    """Suspend the task until one of these ends. If one has, add nothing and return False."""
    if first_over(draft, waits):
        return False
    draft.add(f.TaskSuspended(waits=tuple(waits)))
    return True


def wake_if_over(draft: TaskDraft) -> None:
    match first_over(draft, draft.state.task.waits):
        case f.Wait(kind="stop", stop=stop):
            draft.add(f.TaskWoken(stop=stop))
        case f.Wait(kind="key", intent=first):
            draft.add(f.TaskWoken(intent=first))
        case f.Wait(kind="conversation"):
            draft.add(f.TaskWoken())
        case f.Wait():
            draft.add(f.TaskWoken(missed=True))


def join_group(agent: str, topic: str, key: str) -> tuple[str, int]:
    """The group for a new task, and its position there, which is 0 if it need not wait."""
    group = keyfile.keys().mac("lane", codec.encode([agent, topic, key])).hex()
    lock(group)
    last = Task.objects.filter(lane=group, ended=None).aggregate(last=Max("position"))["last"]
    return group, 0 if last is None else last + 1


def pass_turn(ended: TaskState) -> None:
    def wake(draft: TaskDraft) -> None:
        if TURN in draft.state.task.waits:
            draft.add(f.TaskWoken())

    assert ended.lane
    lock(ended.lane)
    unfinished = Task.objects.filter(lane=ended.lane, ended=None).order_by("position")
    if first := unfinished.values_list("id", flat=True).first():
        writer.append(writer.FromTables(first), f"task:{ended.id}", wake)
