"""Runs a subscriber's tasks for one key one after another. Both functions need a transaction."""

from counterfoil import codec
from ledger.format import facts as f
from ledger.format.state import TaskState
from ledger.store import keyfile, writer
from ledger.store.database import lock, query
from ledger.store.draft import TaskDraft

TURN = f.Wait(kind="turn")

_LAST = "SELECT max(position) FROM ledger_task WHERE lane = %(lane)s AND ended IS NULL"
_FIRST = """SELECT id FROM ledger_task WHERE lane = %(lane)s AND ended IS NULL
             ORDER BY position LIMIT 1"""


def join(agent: str, topic: str, key: str) -> tuple[str, int]:
    """The lane and the next position in it, which is 0 if it is empty."""
    lane = keyfile.keys().mac("lane", codec.encode([agent, topic, key])).hex()
    lock(lane)
    [(last,)] = query(_LAST, {"lane": lane})
    return lane, 0 if last is None else last + 1


def pass_turn(ended: TaskState) -> None:
    def wake(draft: TaskDraft) -> None:
        if TURN in draft.state.task.waits:
            draft.add(f.TaskWoken())

    assert ended.lane
    lock(ended.lane)
    for (first,) in query(_FIRST, {"lane": ended.lane}):
        writer.append(writer.FromTables(first), f"task:{ended.id}", wake)
