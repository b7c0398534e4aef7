"""Suspends and wakes tasks. Both use the same test of whether a wait is over.

Most waits end with an event in the task's own chain, and the fold then queues the task. That works
only if the task was already suspended, so a task must never suspend after that event.

The test reads the tables, inside a draft. If a wait ends between the test and the commit, its event
moves the chain, and the draft is decided again. Keys and stops end in other chains, so the watchdog
looks at those on every tick.
"""

from collections.abc import Sequence

from approvals.policy import controls
from ledger.format import facts as f
from ledger.store.draft import TaskDraft
from ledger.store.queries import waits as queries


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
        case f.Wait():
            draft.add(f.TaskWoken(missed=True))
