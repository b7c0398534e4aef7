"""Saves a task's folded state, so that a reader need not fold every earlier event.

A worker saves a snapshot when a task begins a new continuation, and resumes from it at the next
claim. Watchdogs and pages save one at intervals in a long task, to show its past. A snapshot has
the task, what it has open, and perhaps recent intents. It holds commitments, and never a payload.

Snapshots are only a cache. Each has a keyed tag over its task, its mark, its bytes and the schema
of the state. One that is missing, altered or from a release with another schema fails that check,
and the reader folds the events instead.
"""

import hashlib
import hmac
from collections.abc import Callable
from functools import cache
from typing import TypeVar
from uuid import UUID

import msgspec

from ledger.format import events, fold
from ledger.format import state as s
from ledger.format.events import ChainEnd, Damaged, Event
from ledger.format.records import Record, encode, reader
from ledger.format.state import IntentState, State
from ledger.store import keyfile, reading
from ledger.store.database import query

T = TypeVar("T")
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
    write(_Snapshot, state.task.id, mark, encode(kept))
    return kept.state()


def latest(task: UUID, least: int, most: int) -> State | None:
    found = read(_Snapshot, task, least, most)
    return found.state() if found else None


def last_mark(task: UUID, least: int, most: int) -> int | None:
    """The highest mark in that range. It is only a hint until `read` has checked the tag."""
    sql = f"SELECT mark FROM ({_LATEST}) latest"
    found = query(sql, {"task": task, "least": least, "most": most})
    return found[0][0] if found else None


def fold_events(
    task: UUID, state: State | None, seq: int, each: Callable[[Event, State], None] | None = None
) -> State:
    """Fold the events after `state`, up to `seq`. It reads no parts, which may be erased.

    `each` is called with every event, and the state just after it.
    """
    keys, link = keyfile.keys(), state.link if state else ChainEnd(task)
    while link.seq < seq:
        rows = reading.stored_events(task, link.seq, min(500, seq - link.seq))
        if not rows:
            raise Damaged(task, link.seq + 1, "missing", "it is missing")
        for stored in rows:
            state = fold.step(state, event := events.read_next(keys, link, stored))
            link = state.link
            if each:
                each(event, state)
    if state is None:
        raise Damaged(task, None, "table", "the row of the task is not what the events say")
    return state


def write(kind: type, chain: UUID, mark: int, text: bytes) -> None:
    """Store `text`, which is the JSON of a `kind`."""
    query(_SAVE, {"task": chain, "mark": mark, "state": text, "tag": _tag(kind, chain, mark, text)})


def read(kind: type[T], chain: UUID, least: int, most: int) -> T | None:
    """The snapshot with the highest mark in that range, if its tag is right."""
    for mark, text, tag in query(_LATEST, {"task": chain, "least": least, "most": most}):
        if hmac.compare_digest(tag, _tag(kind, chain, mark, text)):
            return reader(kind)(text)
    return None


def _tag(kind: type, chain: UUID, mark: int, text: bytes) -> bytes:
    return keyfile.keys().mac("snapshot", _schema(kind) + chain.bytes + mark.to_bytes(8) + text)


@cache
def _schema(kind: type) -> bytes:
    return hashlib.sha256(encode(msgspec.json.schema(kind))).digest()
