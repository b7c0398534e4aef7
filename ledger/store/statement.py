"""The one prepared statement that `ledger.store.writer` commits a draft with.

It moves the chain's head, if nobody else has, and in the same commit writes the events and their
parts, queues them for sealing and updates the query tables.
"""

import functools
import itertools
from collections.abc import Collection, Iterable, Iterator
from datetime import timedelta
from typing import Any, NamedTuple

from django.conf import settings
from msgspec.structs import astuple
from psycopg.types.numeric import Int8

from ledger.format.facts import TaskClaimed
from ledger.format.records import Record, encode
from ledger.store import clock, durability, guards, tables
from ledger.store.database import query
from ledger.store.draft import Draft, TaskDraft

Columns = dict[str, str]

STALE_AFTER = timedelta(seconds=10)
"""A decision older than this is made again: its process may have been frozen past an expiry."""


_PROGRESS = {"seq", "head", "last_at", "calls", "running_ms"}
"""What most events change of their task. Always writing these makes for fewer statements."""

_EVENT = {"type": "text", "header": "bytea", "facts": "bytea", "salt": "bytea", "tag": "bytea"}
_PART = {"commitment": "text", "ciphertext": "bytea"}
_FEW = 3
"""Up to this many rows go as plain parameters, which cost far less to send than arrays or JSON."""


class _Change(NamedTuple):
    """Which of a row's columns are written. Each is a parameter, named with `prefix`."""

    table: tables.StateTable[Any]
    prefix: str
    is_new: bool
    columns: tuple[str, ...]

    def value(self, column: str) -> str:
        return f"%({self.prefix}{column})s::{self.table.types[column]}"

    @property
    def values(self) -> str:
        return ", ".join(map(self.value, self.columns))

    @property
    def assignments(self) -> str:
        return ", ".join(f'"{column}" = {self.value(column)}' for column in self.columns)


def write(draft: Draft, epoch: int | None) -> tuple[bool, bool]:
    """Whether the draft was written, and if not, whether what it went by is out of date."""
    parameters: dict[str, Any] = {
        "chain": draft.after.chain,
        "after": Int8(draft.after.seq),
        "at": draft.at,
        "fresh_until": draft.at + STALE_AFTER,
        "actor": draft.actor,
        "agent": draft.events[0].header.agent,
        "controls": draft.guards.get(guards.CONTROLS),
        "tally": draft.guards.get(guards.TALLY),
        "key": draft.keys.current,
        "waived": durability.waived,
    }
    events = [(e.header.type, *s[1:]) for e, s in zip(draft.events, draft.stored, strict=True)]
    counts = _give(parameters, _EVENT, events), _give(parameters, _PART, draft.ciphertexts.items())
    if isinstance(draft, TaskDraft):
        claimed = any(type(event.facts) is TaskClaimed for event in draft.events)
        parameters["epoch"], parameters["lease"] = _wide(epoch), settings.LEASE_SECONDS
        parameters["after_hash"] = draft.after.hash
        before, task = draft.base.task if draft.after.seq else None, draft.state.task
        lease = "begins" if claimed and task.worker else "goes on" if task.worker else "ends"
        head = _change(parameters, tables.TASKS, "task_", before, task, _PROGRESS)
        rows = tuple(_changes(parameters, draft))
    else:
        parameters |= {"seq": draft.end.seq, "head": draft.end.hash}
        head, lease, rows = None, "", ()
    sql = _statement(head, lease, frozenset(draft.guards), rows, *counts)
    [(written, guards_hold, now, _)] = query(sql, parameters)
    clock.observe(now)
    if written:
        durability.note_commit()
    if not guards_hold:
        guards.forget()
    return written, not guards_hold or now >= parameters["fresh_until"]


def _changes(
    parameters: dict[str, Any], draft: TaskDraft
) -> Iterator[_Change | tables.StateTable[Any]]:
    """A table stands for many of its rows, which are then given whole."""
    for table, old, new in zip(tables.ROWS, draft.base.rows, draft.state.changed.rows, strict=True):
        if len(new) > _FEW:
            parameters[table.name] = table.to_json(new.values())
            yield table
            continue
        for number, (id, row) in enumerate(new.items()):
            prefix = f"{table.name}{number}_"
            parameters[f"{prefix}id"] = id
            if (change := _change(parameters, table, prefix, old.get(id), row)).columns:
                yield change


def _change(
    parameters: dict[str, Any],
    table: tables.StateTable[Any],
    prefix: str,
    old: Record | None,
    new: Record,
    always: Collection[str] = (),
) -> _Change:
    columns, before = [], astuple(old) if old else itertools.repeat(None)
    for name, was, value in zip(table.columns, before, astuple(new), strict=False):
        if (value is not was and value != was) or name in always:
            columns.append(name)
            is_json = table.types[name] == "jsonb" and value is not None
            parameters[prefix + name] = encode(value).decode() if is_json else _wide(value)
    return _Change(table, prefix, old is None, tuple(columns))


def _wide(value: object) -> object:
    """An integer's type would follow its size, and each mix of types is prepared afresh."""
    return Int8(value) if type(value) is int else value


def _give(parameters: dict[str, Any], columns: Columns, rows: Collection[Any]) -> int | None:
    """How many rows are given one by one, or None for arrays."""
    if not 0 < len(rows) <= _FEW:
        parameters |= {name: [row[i] for row in rows] for i, name in enumerate(columns)}
        return None
    for number, row in enumerate(rows, 1):
        for name, value in zip(columns, row, strict=True):
            parameters[f"{name}{number}"] = value
    return len(rows)


def _given(columns: Columns, count: int | None) -> str:
    """What `_give` gave, as a table `new` with each row's number in `n`."""
    names = f"new ({', '.join(columns)}, n)"
    if count is None:
        arrays = ", ".join(f"%({name})s::{kind}[]" for name, kind in columns.items())
        return f"unnest({arrays}) WITH ORDINALITY {names}"
    row = ", ".join(f"%({name}{{0}})s::{kind}" for name, kind in columns.items())
    return f"(VALUES {', '.join(f'({row.format(n)}, {n})' for n in range(1, count + 1))}) {names}"


def _names(columns: Iterable[str], prefix: str = "") -> str:
    return ", ".join(f'{prefix}"{column}"' for column in columns)


_LEASE_UNTIL = {
    "begins": "ledger_now() + make_interval(secs => %(lease)s)",
    "goes on": "lease_until",
    "ends": "NULL::timestamptz",
}

# A writer that outlived a failover may know of events that this database lacks, and must not add
# to them. A row that is merely behind its events was set back, and may still be moved on.
_MAY_MOVE = """
           task.id = %(chain)s AND ledger_now() < %(fresh_until)s
       AND CASE WHEN task.seq = %(after)s::bigint
                THEN task.head IS NOT DISTINCT FROM %(after_hash)s::text
                ELSE task.seq < %(after)s::bigint AND EXISTS (
                     SELECT FROM ledger_event WHERE chain = %(chain)s AND seq = %(after)s::bigint)
           END
       AND (%(epoch)s::bigint IS NULL OR task.epoch = %(epoch)s AND task.lease_until > ledger_now())
       AND (SELECT hold FROM guards)"""


def _move_head(task: _Change | None, lease: str) -> str:
    if task is None:
        return "UPDATE ledger_log SET seq = %(seq)s, head = %(head)s WHERE seq = %(after)s"
    if task.is_new:
        return f"""
        INSERT INTO ledger_task ({_names(task.columns)}, lease_until)
        VALUES ({task.values}, {_LEASE_UNTIL[lease]}) ON CONFLICT DO NOTHING"""
    return f"""
    UPDATE ledger_task task SET {task.assignments}, lease_until = {_LEASE_UNTIL[lease]}
     WHERE {_MAY_MOVE}"""


_CONTROLS_HOLD = f"""
    SELECT version = %(controls)s::bigint FROM ledger_guard WHERE name = '{guards.CONTROLS}'"""
# Of two commits that saw one tally, the second waits for the first's row lock and then misses.
_TALLY = f"""
    tally AS (
        UPDATE ledger_guard SET version = version + 1
         WHERE name = '{guards.TALLY}' AND version = %(tally)s::bigint RETURNING 1),"""


def _guards(names: frozenset[str]) -> str:
    tests = [f"({_CONTROLS_HOLD})" if guards.CONTROLS in names else "true"]
    tests += ["EXISTS (SELECT FROM tally)"] if guards.TALLY in names else []
    return (
        f"{_TALLY if guards.TALLY in names else ''} guards (hold) AS (SELECT {' AND '.join(tests)})"
    )


def _write_rows(change: _Change | tables.StateTable[Any]) -> str:
    if isinstance(change, tables.StateTable):
        name, columns = change.name, change.columns
        return f"""
        INSERT INTO {name} ({_names(columns)}) SELECT {_names(columns, "new.")}
          FROM head, json_populate_recordset(NULL::{name}, %({name})s::json) new
        ON CONFLICT (id) DO UPDATE SET ({_names(columns)}) = ({_names(columns, "excluded.")})"""
    name = change.table.name
    if change.is_new:
        return f"INSERT INTO {name} ({_names(change.columns)}) SELECT {change.values} FROM head"
    return f"UPDATE {name} SET {change.assignments} FROM head WHERE id = {change.value('id')}"


@functools.lru_cache(maxsize=512)
def _statement(
    task: _Change | None,
    lease: str,
    guarded: frozenset[str],
    changed: tuple[_Change | tables.StateTable[Any], ...],
    events: int | None,
    parts: int | None,
) -> str:
    """Everything joins on `head`, so nothing at all is written unless the head moved."""
    return f"""
    WITH {_guards(guarded)}
    , head AS ({_move_head(task, lease)} RETURNING 1)
    , events AS (
        INSERT INTO ledger_event (chain, seq, {", ".join(_EVENT)}, at, agent, actor)
        SELECT %(chain)s, %(after)s::bigint + n, {", ".join(_EVENT)}, %(at)s, %(agent)s, %(actor)s
          FROM head, {_given(_EVENT, events)}
        RETURNING chain, seq)
    , queued AS (INSERT INTO ledger_unsealed (chain, seq) SELECT chain, seq FROM events)
    , parts AS (
        INSERT INTO ledger_part (chain, key, commitment, ciphertext)
        SELECT %(chain)s, %(key)s, commitment, ciphertext FROM head, {_given(_PART, parts)})
    {"".join(f", rows{n} AS ({_write_rows(change)})" for n, change in enumerate(changed))}
    SELECT EXISTS (SELECT FROM head), (SELECT hold FROM guards), ledger_now(),
           {durability.REQUIRE}"""
