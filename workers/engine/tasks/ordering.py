"""Runs a subscriber's tasks for one message key in order. Each function needs a transaction.

Such tasks form an ordering group, which is stored as `lane`.
"""

from counterfoil import codec
from ledger.format import facts as f
from ledger.format.state import TaskState
from ledger.store import keyfile, writer
from ledger.store.database import lock
from ledger.store.draft import TaskDraft
from ledger.store.queries.waits import first_in_group, next_position

TURN = f.Wait(kind="turn")


def join(agent: str, topic: str, key: str) -> tuple[str, int]:
    """The group for a new task, and its position there, which is 0 if it need not wait."""
    group = keyfile.keys().mac("lane", codec.encode([agent, topic, key])).hex()
    lock(group)
    return group, next_position(group)


def pass_turn(ended: TaskState) -> None:
    def wake(draft: TaskDraft) -> None:
        if TURN in draft.state.task.waits:
            draft.add(f.TaskWoken())

    assert ended.lane
    lock(ended.lane)
    if first := first_in_group(ended.lane):
        writer.append(writer.FromTables(first), f"task:{ended.id}", wake)
