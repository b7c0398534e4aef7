"""A task's folded state at a continuation, so that a worker need not read what came before.

It is a cache, and holds no payload. Only a holder of the keys can make one, and one that is
missing, altered or made by another version is passed over in favour of the events.
"""

import hashlib
import hmac
from functools import cache
from uuid import UUID

import msgspec

from ledger import keyfile
from ledger.database import query
from ledger.pure.records import Record, encode, reader
from ledger.pure.state import SignalState, State, TaskState

EVERY = 50
"""Fewer events than this are quicker to read than to save."""


class _Snapshot(Record):
    task: TaskState
    unread: list[SignalState]


_SAVE = """INSERT INTO workers_snapshot (task, state, tag) VALUES (%(task)s, %(state)s, %(tag)s)
           ON CONFLICT (task) DO UPDATE SET state = excluded.state, tag = excluded.tag"""


def save(state: State) -> State | None:
    """What is left of the state to carry on with. None while it has a call still open."""
    if state.open_intents() or any(q.status == "pending" for q in state.questions.values()):
        return None
    unread = [signal for signal in state.signals.values() if not signal.taken]
    text = encode(_Snapshot(task=state.task, unread=unread))
    query(_SAVE, {"task": state.task.id, "state": text, "tag": _tag(state.task.id, text)})
    return State(state.task, signals={signal.id: signal for signal in unread})


def read(task: UUID) -> State | None:
    sql = "SELECT state, tag FROM workers_snapshot WHERE task = %(task)s"
    for text, tag in query(sql, {"task": task}):
        if hmac.compare_digest(tag, _tag(task, text)):
            saved = reader(_Snapshot)(text)
            return State(saved.task, signals={signal.id: signal for signal in saved.unread})
    return None


def _tag(task: UUID, text: bytes) -> bytes:
    return keyfile.keys().mac("snapshot", _shape() + task.bytes + text)


@cache
def _shape() -> bytes:
    return hashlib.sha256(encode(msgspec.json.schema(_Snapshot))).digest()
