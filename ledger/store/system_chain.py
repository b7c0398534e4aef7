"""Keeps each process up to date with the system chain, so that rows can be checked against it.

Anyone who can write to the database can change a row, but only a holder of the keys can add an
event. So a row that grants something counts only while the chain agrees with it. Unlike a tag on
the row, that also defeats putting an old row back.

Each call of `current` costs one indexed query, for the events that this process has not seen.
"""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django import db

from counterfoil import codec
from ledger.format import events, roles, system_state
from ledger.format.events import SYSTEM, Damaged, Event
from ledger.format.records import encode
from ledger.format.system_state import WITH_TEXT, Lost, SystemState
from ledger.store import database, keyfile, reading, snapshots
from ledger.store.database import query

_BATCH = 2000
SNAPSHOT_EVERY = 2000
"""A new process starts from a snapshot, and so reads at most about this many events."""


# These are keyed by the ledger's id. A cached state is never changed, so threads need no lock.
_known: dict[UUID, SystemState] = {}
_saved_at: dict[UUID, int] = {}


def current() -> SystemState:
    """The state as this connection sees the chain now. Do not change it."""
    log, in_transaction = keyfile.keys().log, database.current().in_atomic_block
    known = _known.get(log)
    state = _advance(known) if known and not _was_put_back(known.lost) else None
    if state is None:  # This is the first call, or the database went back in time.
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
    """Fold from the first event, using no snapshot and nothing that this process has cached."""
    return _advance(SystemState()) or SystemState()


def forget() -> None:
    """Start again, as a new process would."""
    _known.clear()


def _advance(known: SystemState) -> SystemState | None:
    """`known` with every later event. None if the chain no longer has its last event."""
    rows = _rows_from(known.seq)
    if known.seq and not (rows and events.leaf_hash(rows[0][1]) == known.hash):
        return None
    state, later = known, rows[1:] if known.seq else rows
    head = (rows[0][5] or 0) if rows else 1
    while later:
        state = _apply(state, later)
        later = _rows_from(rows[-1][0])[1:] if len(rows) == _BATCH else []
        rows = rows[-1:] + later
    if head > state.seq and not state.lost:
        return dataclasses.replace(state, lost=Lost(seq=state.seq + 1))
    return state


def _rows_from(seq: int) -> list[tuple[Any, ...]]:
    """A batch of stored events from this one on. Each row ends with the number of the head."""
    sql = f"""
    SELECT seq, header, facts, salt, tag, (SELECT max(seq) FROM ledger_log) FROM ledger_event
     WHERE chain = '{SYSTEM}' AND seq >= (SELECT %(seq)s::bigint) ORDER BY seq LIMIT {_BATCH}"""
    return query(sql, {"seq": seq})


def _apply(known: SystemState, rows: Sequence[Any]) -> SystemState:
    keys = keyfile.keys()
    steps: list[Event | Lost] = []
    seq, hash = known.seq, known.hash
    for row in rows:
        try:
            header = events.read_header(keys, SYSTEM, row[0], row[1], row[4])
        except Damaged:
            continue  # If it replaced a real event, the next one shows a gap.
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
    with_text = [s for s in steps if isinstance(s, Event) and isinstance(s.facts, WITH_TEXT)]
    stored = reading.values([(SYSTEM, c) for s in with_text for c in s.facts.parts.values()])
    texts = {commitment: str(codec.decode(value)) for commitment, value in stored.items()}
    for step in steps:
        if isinstance(step, Lost):
            state.lose(step)
        else:
            parts = step.facts.parts.items()
            state.apply(step, {name: texts[part] for name, part in parts if part in texts})
    return state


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
    """In JSON an account's id and a group's name look alike, so each grant has a place for both."""

    grants: list[tuple[UUID | None, str | None, str, str | None]]
    members: set[tuple[str, UUID]]
    deactivated: set[UUID]


@dataclasses.dataclass(kw_only=True)
class _Saved(SystemState):
    access: _SavedAccess = dataclasses.field()  # type: ignore[assignment]


def _load() -> SystemState:
    """The saved state. An old snapshot that was put back is harmless: later events are read."""
    if (saved := snapshots.read(_Saved, SYSTEM, 0, 0)) is None:
        return SystemState()
    grants = {(id or group, role, agent) for id, group, role, agent in saved.access.grants}
    access = roles.Access(grants, saved.access.members, saved.access.deactivated)
    fields: dict[str, Any] = vars(saved) | {"access": access}
    return SystemState(**fields)


def _save(state: SystemState) -> None:
    grants = [
        (holder, None, *rest) if isinstance(holder, UUID) else (None, holder, *rest)
        for holder, *rest in state.access.grants
    ]
    text = encode(vars(state) | {"access": vars(state.access) | {"grants": grants}})
    with contextlib.suppress(db.InternalError):  # The database may be read-only just now.
        snapshots.write(_Saved, SYSTEM, 0, text)
