"""The one SQL statement with which `ledger.store.writer` commits a draft.

A single prepared statement is one round trip, and commits about five times as fast as the same work
through the ORM. It is a series of common table expressions:

- `guards` tests that the shared state that the decision read is unchanged (see `guards`).
- `head` moves the chain's head, in the task's row or in `ledger_log`. This is the compare-and-swap.
  For an existing task it matches only if the chain ends where the draft begins, the draft is
  recent, the guards hold, and the worker's lease (if it gave an epoch) is live and of that epoch.
- `events`, `queued`, `parts` and `rows…` add the events, queue them for sealing, store the parts
  and update the query tables. Each reads from `head`, so nothing is written unless the head moved.

Only the columns that changed are sent. The text therefore depends on the shape of the draft, and is
built and prepared once for each shape.
"""

import functools
import itertools
import operator
from collections.abc import Collection, Iterable, Iterator
from datetime import timedelta
from typing import Any, NamedTuple

from django.conf import settings
from msgspec.structs import astuple
from psycopg.types.numeric import Int4, Int8

from ledger.format.facts import TaskClaimed
from ledger.format.records import Record, encode
from ledger.store import clock, compaction, durability, guards, tables
from ledger.store.database import query
from ledger.store.draft import Draft, TaskDraft

Columns = dict[str, str]

STALE_AFTER = timedelta(seconds=10)
"""An older draft is decided again, since its process may have been frozen past a deadline."""


_PROGRESS = set(map(tables.TASKS.columns.index, ("seq", "head", "last_at", "calls", "running_ms")))
"""The places of the columns that most events change. Always writing them means fewer shapes."""

_EVENT = ", ".join(compaction.COLUMNS)
_PART = {"prefix": "uuid", "suffix": "uuid", "ciphertext": "bytea"}
_FEW = 3
"""Up to this many rows go as plain parameters, which cost far less to send than arrays or JSON."""


class _Change(NamedTuple):
    """The columns to write in one row. Their parameters' names begin with `prefix`."""

    table: tables.StateTable[Any]
    prefix: str
    is_new: bool
    columns: tuple[str, ...]

    def value(self, column: str) -> str:
        return self.table.stored(column, f"%({self.prefix}{column})s::{self.table.types[column]}")

    @property
    def values(self) -> str:
        return ", ".join(map(self.value, self.columns))

    @property
    def assignments(self) -> str:
        return ", ".join(f'"{column}" = {self.value(column)}' for column in self.columns)


def write(draft: Draft, epoch: int | None) -> tuple[bool, bool]:
    """Returns whether the draft was written, and whether it was too old or its guards had moved."""
    compaction.require_rebuildable(draft)
    parameters: dict[str, Any] = {
        "chain": draft.after.chain,
        "after": Int8(draft.after.seq),
        "second": draft.at.replace(microsecond=0),
        "micros": Int4(draft.at.microsecond),
        "fresh_until": draft.at + STALE_AFTER,
        "actor": draft.actor,
        "agent": draft.events[0].header.agent,
        "key": draft.keys.current,
        "waived": durability.waived,
    }
    parameters |= {f"guard_{name}": Int8(version) for name, version in draft.guards.items()}
    events = list(map(compaction.values_of, draft.events, draft.stored))
    parts = [(name[:32], name[32:], sealed) for name, sealed in draft.ciphertexts.items()]
    counts = (
        _bind_rows(parameters, compaction.COLUMNS, events),
        _bind_rows(parameters, _PART, parts),
    )
    if isinstance(draft, TaskDraft):
        claimed = any(type(event.facts) is TaskClaimed for event in draft.events)
        parameters["epoch"], parameters["lease"] = _as_bigint(epoch), settings.LEASE_SECONDS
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
    """A change for each row, or the table itself if its rows are many and are sent as JSON."""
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
    always: Collection[int] = (),
) -> _Change:
    columns, after = [], astuple(new)
    before = astuple(old) if old else (None,) * len(after)
    # Nearly all values are the very same objects as before, and this passes over those quickly.
    replaced = itertools.compress(range(len(after)), map(operator.is_not, before, after))
    for place in sorted({*replaced, *always}):
        if (value := after[place]) != before[place] or place in always:
            columns.append(name := table.columns[place])
            is_json = table.types[name] == "jsonb" and value is not None
            parameters[prefix + name] = encode(value).decode() if is_json else _as_bigint(value)
    return _Change(table, prefix, old is None, tuple(columns))


def _as_bigint(value: object) -> object:
    """Send integers as bigint. psycopg would otherwise prepare a statement per mix of sizes."""
    return Int8(value) if type(value) is int else value


def _bind_rows(parameters: dict[str, Any], columns: Columns, rows: Collection[Any]) -> int | None:
    """Add rows to the parameters. Returns how many, or None if they were added as arrays."""
    if not 0 < len(rows) <= _FEW:
        parameters |= {name: [row[i] for row in rows] for i, name in enumerate(columns)}
        return None
    names = _parameter_names(tuple(columns), len(rows))
    parameters.update(zip(names, itertools.chain.from_iterable(rows), strict=True))
    return len(rows)


@functools.cache
def _parameter_names(columns: tuple[str, ...], count: int) -> list[str]:
    return [f"{name}{number}" for number in range(1, count + 1) for name in columns]


def _bound_rows(columns: Columns, count: int | None) -> str:
    """SQL for the rows of `_bind_rows`, as a table `new` with each row's number in `n`."""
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

# After a failover, a writer may know of events that this database lacks, and must not append to
# them. But if the events exist and only the row is behind, it was tampered with, and may move on.
_MAY_MOVE = """
           task.id = %(chain)s AND ledger_now() < %(fresh_until)s
       AND CASE WHEN task.seq = %(after)s::bigint
                THEN task.head IS NOT DISTINCT FROM %(after_hash)s::text
                ELSE task.seq < %(after)s::bigint AND EXISTS (
                     SELECT FROM ledger_compactevent
                      WHERE chain = %(chain)s AND seq = %(after)s::bigint)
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


def _guards(names: frozenset[str]) -> str:
    tests = (f"{guards.VERSION[name]} = %(guard_{name})s" for name in sorted(names))
    return f"guards (hold) AS (SELECT {' AND '.join(tests) or 'true'})"


def _write_rows(change: _Change | tables.StateTable[Any]) -> str:
    if isinstance(change, tables.StateTable):
        columns = change.columns
        return f"""
        {change.insert_sql(f"%({change.name})s")}, head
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
    return f"""
    WITH {_guards(guarded)}
    , head AS ({_move_head(task, lease)} RETURNING 1)
    , events AS (
        INSERT INTO ledger_compactevent (chain, seq, at_second, at_micros, agent, actor, {_EVENT})
        SELECT %(chain)s, %(after)s::bigint + n, %(second)s, %(micros)s::int, %(agent)s, %(actor)s,
               {_EVENT} FROM head, {_bound_rows(compaction.COLUMNS, events)}
        RETURNING chain, seq)
    , queued AS (INSERT INTO ledger_unsealed (chain, seq) SELECT chain, seq FROM events)
    , parts AS (
        INSERT INTO ledger_part (chain, key, prefix, suffix, ciphertext)
        SELECT %(chain)s, %(key)s, prefix, suffix, ciphertext
          FROM head, {_bound_rows(_PART, parts)})
    {"".join(f", rows{n} AS ({_write_rows(change)})" for n, change in enumerate(changed))}
    SELECT EXISTS (SELECT FROM head), (SELECT hold FROM guards), ledger_now(),
           {durability.REQUIRE}"""
