"""Runs a subscriber's tasks for one key one after another. Both functions need a transaction."""

from counterfoil import _codec
from ledger import keyfile, writer
from ledger.database import lock, query
from ledger.draft import TaskDraft
from ledger.pure import facts as f
from ledger.pure.state import TaskState

TURN = f.Wait(kind="turn")

_LAST = "SELECT max(position) FROM ledger_task WHERE lane = %(lane)s AND ended IS NULL"
_FIRST = """SELECT id FROM ledger_task WHERE lane = %(lane)s AND ended IS NULL
             ORDER BY position LIMIT 1"""


def join(agent: str, topic: str, key: str) -> tuple[str, int]:
    """The lane and the next position in it, which is 0 if it is empty."""
    lane = keyfile.keys().mac("lane", _codec.encode([agent, topic, key])).hex()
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
