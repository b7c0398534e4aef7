"""A task as it stood at an earlier event.

A request starts from the nearest snapshot. A watchdog saves those as a long task grows (see
`workers.engine.tasks.outlines`), and a request saves closer ones among the events that it folds.
"""

import contextlib

from ledger.errors import not_found
from ledger.format.events import Damaged
from ledger.format.state import IntentState, State
from ledger.models import Task
from ledger.store import snapshots

RECENT_CALLS = 50
STRIDE = 500


def state_at(task: Task, seq: int) -> State:
    """The state just after event `seq`. Older settled calls may be left out of it."""
    if not 1 <= seq <= task.seq:
        raise not_found("event", seq)
    if seq > STRIDE and (start := snapshots.latest(task.id, 1, seq - 1)):
        with contextlib.suppress(Damaged):  # An event may be about a call that the snapshot lacks.
            return _fold(task, start, seq)
    return _fold(task, None, seq)


def recent_calls(state: State) -> list[IntentState]:
    return snapshots.recent(state, RECENT_CALLS)


def _fold(task: Task, state: State | None, seq: int) -> State:
    for mark in range((state.task.seq if state else 0) + STRIDE, seq, STRIDE):
        state = snapshots.fold_events(task.id, state, mark)
        snapshots.save(state, mark, RECENT_CALLS)
    return snapshots.fold_events(task.id, state, seq)
