"""Saves a task's folded state, so that a reader need not fold every earlier event.

A worker saves a snapshot when a task begins a new continuation, and resumes from it at the next
claim. The pages save one at intervals in a long task, to show its past. A snapshot has the task,
whatever it has open, and perhaps some recent intents. It holds commitments, and never a payload.

Snapshots are only a cache. Each has a keyed tag over its task, its mark, its bytes and the schema
of the state. One that is missing, altered or from a release with another schema fails that check,
and the reader folds the events instead.
"""

import hashlib
import hmac
from functools import cache
from uuid import UUID

import msgspec

from ledger.format import state as s
from ledger.format.records import Record, encode, reader
from ledger.format.state import IntentState, State
from ledger.store import keyfile
from ledger.store.database import query

CONTINUATION = 0
"""The mark of the snapshot that a worker resumes from. Any other's is its last event's number."""


class _Snapshot(Record):
    task: s.TaskState
    intents: dict[UUID, IntentState]
    approvals: dict[UUID, s.ApprovalState]
    questions: dict[UUID, s.QuestionState]
    signals: dict[UUID, s.SignalState]

    def state(self) -> State:
        return State(self.task, self.intents, self.approvals, self.questions, self.signals)


_SAVE = """
INSERT INTO ledger_snapshot (task, mark, state, tag) VALUES (%(task)s, %(mark)s, %(state)s, %(tag)s)
    ON CONFLICT (task, mark) DO UPDATE SET state = excluded.state, tag = excluded.tag"""
_LATEST = """
SELECT mark, state, tag FROM ledger_snapshot
 WHERE task = %(task)s AND mark BETWEEN %(least)s AND %(most)s ORDER BY mark DESC LIMIT 1"""


def recent(state: State, count: int) -> list[IntentState]:
    """The latest `count` intents, preceded by any earlier ones that are still open."""
    first = len(state.intents) - count
    return [i for number, i in enumerate(state.intents.values()) if number >= first or i.is_open]


def save(state: State, mark: int, settled: int = 0) -> State:
    """Save what is open, and the latest `settled` intents. Returns the state that was saved."""
    intents = {intent.id: intent for intent in recent(state, settled)}
    kept = _Snapshot(
        task=state.task,
        intents=intents,
        approvals={id: a for id, a in state.approvals.items() if a.intent in intents},
        questions={id: q for id, q in state.questions.items() if q.status == "pending"},
        signals={id: signal for id, signal in state.signals.items() if not signal.taken},
    )
    text = encode(kept)
    write(state.task.id, mark, text, _tag(state.task.id, mark, text))
    return kept.state()


def latest(task: UUID, least: int, most: int) -> State | None:
    """The snapshot with the highest mark in that range, if its tag is right."""
    for mark, text, tag in read(task, least, most):
        if hmac.compare_digest(tag, _tag(task, mark, text)):
            return reader(_Snapshot)(text).state()
    return None


def write(chain: UUID, mark: int, text: bytes, tag: bytes) -> None:
    query(_SAVE, {"task": chain, "mark": mark, "state": text, "tag": tag})


def read(chain: UUID, least: int, most: int) -> list[tuple[int, bytes, bytes]]:
    return query(_LATEST, {"task": chain, "least": least, "most": most})


def _tag(task: UUID, mark: int, text: bytes) -> bytes:
    return keyfile.keys().mac("snapshot", shape(_Snapshot) + task.bytes + mark.to_bytes(8) + text)


@cache
def shape(kind: object) -> bytes:
    return hashlib.sha256(encode(msgspec.json.schema(kind))).digest()
