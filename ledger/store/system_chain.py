"""Keeps each process up to date with the system chain, so that rows can be checked against it.

Anyone who can write to the database can change a row, but only a holder of the keys can add an
event. So a row that grants something counts only while the chain agrees with it. Unlike a tag on
the row, that also defeats putting an old row back.

Each look costs one indexed query, for the events that this process has not seen yet.
"""

import contextlib
import dataclasses
import hashlib
import hmac
from collections.abc import Sequence
from functools import cache
from typing import Any
from uuid import UUID

import msgspec
from django import db

from counterfoil import codec
from ledger.format import events, roles, system_state
from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged, Event
from ledger.format.records import encode, reader
from ledger.format.system_state import Lost, SystemState
from ledger.store import database, keyfile, reading
from ledger.store.database import query

_BATCH = 2000
SNAPSHOT_EVERY = 2000
"""A new process starts from a snapshot, and so reads at most about this many events."""

_FROM = f"""
SELECT seq, header, facts, salt, tag, (SELECT max(seq) FROM ledger_log) FROM ledger_event
 WHERE chain = '{SYSTEM}' AND seq >= (SELECT %(seq)s::bigint) ORDER BY seq LIMIT {_BATCH}"""
_LOAD = f"SELECT state, tag FROM ledger_snapshot WHERE task = '{SYSTEM}' AND mark = 0"
_SAVE = f"""
INSERT INTO ledger_snapshot (task, mark, state, tag) VALUES ('{SYSTEM}', 0, %(state)s, %(tag)s)
    ON CONFLICT (task, mark) DO UPDATE SET state = excluded.state, tag = excluded.tag"""

# By ledger. A state in here is never changed, so threads share it without a lock.
_known: dict[UUID, SystemState] = {}
_saved_at: dict[UUID, int] = {}


def current() -> SystemState:
    """The state as this connection sees the chain now. Do not change it."""
    log, in_transaction = keyfile.keys().log, database.current().in_atomic_block
    known = _known.get(log)
    state = _advance(known) if known and not _was_put_back(known.lost) else None
    if state is None:  # The first look, or the database went back to an earlier moment.
        saved = _load()
        _saved_at[log] = saved.seq
        state = _known[log] = _advance(saved) or read_afresh()
    elif not in_transaction:  # What a transaction sees may yet be rolled back.
        _known[log] = state
    if state.seq >= _saved_at[log] + SNAPSHOT_EVERY and not (in_transaction or state.lost):
        _saved_at[log] = state.seq
        _save(state)
    return state


def read_afresh() -> SystemState:
    """From the first event, relying on no snapshot and on nothing that this process remembers."""
    return _advance(SystemState()) or SystemState()


def forget() -> None:
    """Start again, as a new process would."""
    _known.clear()


def _advance(known: SystemState) -> SystemState | None:
    """`known` with every later event. None if the chain no longer has its last event."""
    rows = query(_FROM, {"seq": known.seq})
    if known.seq and not (rows and events.leaf_hash(rows[0][1]) == known.hash):
        return None
    state, later = known, rows[1:] if known.seq else rows
    head = (rows[0][5] or 0) if rows else 1
    while later:
        state = _take_in(state, later)
        later = query(_FROM, {"seq": rows[-1][0]})[1:] if len(rows) == _BATCH else []
        rows = rows[-1:] + later
    if head > state.seq and not state.lost:
        return dataclasses.replace(state, lost=Lost(seq=state.seq + 1))
    return state


def _take_in(known: SystemState, rows: Sequence[Any]) -> SystemState:
    keys = keyfile.keys()
    steps: list[Event | Lost] = []
    seq, hash = known.seq, known.hash
    for row in rows:
        try:
            header = events.read_header(keys, SYSTEM, row[0], row[1], row[4])
        except Damaged:
            continue  # If it stands in the place of a real event, the next one shows a gap.
        if header.prev != hash:
            steps.append(Lost(seq=seq + 1))
        seq, hash = header.seq, events.leaf_hash(row[1])
        if header.type in system_state.TYPES:
            try:
                steps.append(events.read(keys, SYSTEM, row))
            except Damaged:
                steps.append(Lost(seq=seq, type=header.type))
    state = known.copy() if steps else dataclasses.replace(known)
    state.seq, state.hash = seq, hash
    texts = _texts([step for step in steps if isinstance(step, Event)])
    for step in steps:
        if isinstance(step, Lost):
            state.lose(step)
        else:
            parts = step.facts.parts.items()
            state.apply(step, {name: texts[part] for name, part in parts if part in texts})
    return state


def _texts(taken: list[Event]) -> dict[str, str]:
    wanted = [
        (SYSTEM, commitment)
        for event in taken
        if isinstance(event.facts, system_state.WITH_TEXT)
        for commitment in event.facts.parts.values()
    ]
    return {part: str(codec.decode(value)) for part, value in reading.values(wanted).items()}


def _was_put_back(lost: Lost | None) -> bool:
    if lost is None:
        return False
    try:
        reading.event(SYSTEM, lost.seq)
    except Damaged:
        return False
    return True


@dataclasses.dataclass
class _SavedAccess:
    """In JSON an account's id and a group's name look alike, so each grant says which it is."""

    grants: list[f.RoleGranted]
    members: set[tuple[str, UUID]]
    deactivated: set[UUID]


@dataclasses.dataclass(kw_only=True)
class _Saved(SystemState):
    access: _SavedAccess = dataclasses.field()  # type: ignore[assignment]


def _load() -> SystemState:
    """An old snapshot that was put back is harmless, since every later event is still read."""
    for text, tag in query(_LOAD):
        if hmac.compare_digest(tag, _tag(text)):
            saved = reader(_Saved)(text)
            access = roles.Access(set(), saved.access.members, saved.access.deactivated)
            for granted in saved.access.grants:
                access.apply(granted)
            fields: dict[str, Any] = vars(saved) | {"access": access}
            return SystemState(**fields)
    return SystemState()


def _save(state: SystemState) -> None:
    grants = [
        f.RoleGranted(account=holder, role=role, agent=agent)
        if isinstance(holder, UUID)
        else f.RoleGranted(group=holder, role=role, agent=agent)
        for holder, role, agent in state.access.grants
    ]
    text = encode(vars(state) | {"access": vars(state.access) | {"grants": grants}})
    with contextlib.suppress(db.InternalError):  # The database may be read-only just now.
        query(_SAVE, {"state": text, "tag": _tag(text)})


def _tag(text: bytes) -> bytes:
    return keyfile.keys().mac("system state", _shape() + text)


@cache
def _shape() -> bytes:
    return hashlib.sha256(encode(msgspec.json.schema(_Saved))).digest()
