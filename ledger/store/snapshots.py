"""A task's folded state at some event, so that a reader need not fold all that came before.

Snapshots are a cache, and hold no payload. Only a holder of the keys can make one, and one that is
missing, altered or made by another version is passed over in favour of the events.
"""

import hashlib
import hmac
from functools import cache
from uuid import UUID

import msgspec

from ledger.format.records import Record, encode, reader
from ledger.format.state import (
    ApprovalState,
    IntentState,
    QuestionState,
    SignalState,
    State,
    TaskState,
)
from ledger.store import keyfile
from ledger.store.database import query

CONTINUATION = 0
"""The mark of the one that a worker resumes from. Any other is marked with its last event."""


class _Snapshot(Record):
    task: TaskState
    intents: dict[UUID, IntentState]
    approvals: dict[UUID, ApprovalState]
    questions: dict[UUID, QuestionState]
    signals: dict[UUID, SignalState]

    def state(self) -> State:
        return State(self.task, self.intents, self.approvals, self.questions, self.signals)


_SAVE = """
INSERT INTO ledger_snapshot (task, mark, state, tag) VALUES (%(task)s, %(mark)s, %(state)s, %(tag)s)
    ON CONFLICT (task, mark) DO UPDATE SET state = excluded.state, tag = excluded.tag"""
_LATEST = """
SELECT mark, state, tag FROM ledger_snapshot
 WHERE task = %(task)s AND mark BETWEEN %(least)s AND %(most)s ORDER BY mark DESC LIMIT 1"""


def recent(state: State, count: int) -> list[IntentState]:
    """So many of the latest intents, after any earlier one that is still open."""
    first = len(state.intents) - count
    return [i for number, i in enumerate(state.intents.values()) if number >= first or i.is_open]


def save(state: State, mark: int, settled: int = 0) -> State:
    """Keep what is open, and so many of the latest intents besides. Returns what was kept."""
    intents = {intent.id: intent for intent in recent(state, settled)}
    kept = _Snapshot(
        task=state.task,
        intents=intents,
        approvals={id: a for id, a in state.approvals.items() if a.intent in intents},
        questions={id: q for id, q in state.questions.items() if q.status == "pending"},
        signals={id: signal for id, signal in state.signals.items() if not signal.taken},
    )
    task, text = state.task.id, encode(kept)
    query(_SAVE, {"task": task, "mark": mark, "state": text, "tag": _tag(task, mark, text)})
    return kept.state()


def latest(task: UUID, least: int, most: int) -> State | None:
    """The one with the highest mark in that range."""
    for mark, text, tag in query(_LATEST, {"task": task, "least": least, "most": most}):
        if hmac.compare_digest(tag, _tag(task, mark, text)):
            return reader(_Snapshot)(text).state()
    return None


def _tag(task: UUID, mark: int, text: bytes) -> bytes:
    return keyfile.keys().mac("snapshot", _shape() + task.bytes + mark.to_bytes(8) + text)


@cache
def _shape() -> bytes:
    return hashlib.sha256(encode(msgspec.json.schema(_Snapshot))).digest()
