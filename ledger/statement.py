"""The one prepared statement that `ledger.writer` commits a draft with.

It moves the chain's head, if nobody else has, and in the same commit writes the events and their
parts, queues them for sealing and updates the query tables.
"""

import functools
from collections.abc import Collection
from datetime import timedelta
from operator import attrgetter
from typing import Any

from django.conf import settings
from psycopg.types.numeric import Int8

from ledger import clock, guards, tables
from ledger.database import query
from ledger.draft import Draft, TaskDraft
from ledger.pure.facts import TaskClaimed

Columns = dict[str, str]

STALE_AFTER = timedelta(seconds=10)
"""A decision older than this is made again: its process may have been frozen past an expiry."""


_PROGRESS = ("seq", "head", "last_at", "calls", "running_ms", "tokens", "cost_nanos", "crashes")
"""All that most events change of their task. Writing only these is much the quicker."""
_the_rest = attrgetter(*(name for name in tables.TASKS.columns if name not in _PROGRESS))

_EVENT = {"type": "text", "header": "bytea", "facts": "bytea", "salt": "bytea", "tag": "bytea"}
_PART = {"commitment": "text", "ciphertext": "bytea"}
_FEW = 3
"""Up to this many rows go as plain parameters, which cost far less to send than arrays."""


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
    }
    events = [(e.header.type, *s[1:]) for e, s in zip(draft.events, draft.stored, strict=True)]
    counts = _give(parameters, _EVENT, events), _give(parameters, _PART, draft.ciphertexts.items())
    if isinstance(draft, TaskDraft):
        pairs = zip(tables.ROWS, draft.state.changed.rows, strict=True)
        changed = {table: rows for table, rows in pairs if rows}
        parameters |= {table.name: table.to_json(rows.values()) for table, rows in changed.items()}
        head = _head(draft, parameters)
        parameters["epoch"] = epoch
    else:
        parameters |= {"seq": draft.end.seq, "head": draft.end.hash}
        head, changed = _MOVE_SYSTEM, {}
    sql = _statement(head, frozenset(draft.guards), tuple(changed), *counts)
    [(written, guards_hold, now)] = query(sql, parameters)
    clock.observe(now)
    if not guards_hold:
        guards.forget()
    return written, not guards_hold or now >= parameters["fresh_until"]


def _head(draft: TaskDraft, parameters: dict[str, Any]) -> str:
    task = draft.state.task
    if draft.before and _the_rest(draft.before) == _the_rest(task) and task.worker:
        parameters |= {name: _wide(getattr(task, name)) for name in _PROGRESS}
        return _ADVANCE_TASK
    claimed = any(isinstance(event.facts, TaskClaimed) for event in draft.events)
    parameters["lease"] = settings.LEASE_SECONDS if claimed else None
    parameters["ledger_task"] = tables.TASKS.to_json([task])
    return _MOVE_TASK if draft.after.seq else _CREATE_TASK


def _wide(value: object) -> object:
    """An integer's type would follow its size, and each mix of types is prepared afresh."""
    return Int8(value) if isinstance(value, int) else value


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
        arrays = ", ".join(f"%({name})b::{kind}[]" for name, kind in columns.items())
        return f"unnest({arrays}) WITH ORDINALITY {names}"
    row = ", ".join(f"%({name}{{0}})s::{kind}" for name, kind in columns.items())
    return f"(VALUES {', '.join(f'({row.format(n)}, {n})' for n in range(1, count + 1))}) {names}"


def _names(table: tables.Table[Any], prefix: str = "") -> str:
    return ", ".join(f'{prefix}"{column}"' for column in table.columns)


def _rows(table: tables.Table[Any]) -> str:
    return f"json_populate_recordset(NULL::{table.name}, %({table.name})s::json) new"


_CREATE_TASK = f"""
    INSERT INTO ledger_task ({_names(tables.TASKS)}, lease_until)
    SELECT {_names(tables.TASKS)}, ledger_now() + make_interval(secs => %(lease)s)
      FROM {_rows(tables.TASKS)}
    ON CONFLICT DO NOTHING"""

_MAY_MOVE = """
           task.id = %(chain)s AND task.seq <= %(after)s::bigint AND ledger_now() < %(fresh_until)s
       AND (%(epoch)s::bigint IS NULL OR task.epoch = %(epoch)s AND task.lease_until > ledger_now())
       AND (SELECT hold FROM guards)"""

_MOVE_TASK = f"""
    UPDATE ledger_task task
       SET ({_names(tables.TASKS)}) = ({_names(tables.TASKS, "new.")}),
           lease_until = CASE WHEN new.worker IS NOT NULL THEN coalesce(
               ledger_now() + make_interval(secs => %(lease)s), task.lease_until) END
      FROM {_rows(tables.TASKS)} WHERE {_MAY_MOVE}"""

_ADVANCE_TASK = f"""
    UPDATE ledger_task task SET {", ".join(f"{name} = %({name})s" for name in _PROGRESS)}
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


_MOVE_SYSTEM = "UPDATE ledger_log SET seq = %(seq)s, head = %(head)s WHERE seq = %(after)s"


def _upsert(table: tables.Table[Any]) -> str:
    return f"""
    , {table.name}_rows AS (
        INSERT INTO {table.name} ({_names(table)})
        SELECT {_names(table, "new.")} FROM head, {_rows(table)}
        ON CONFLICT (id) DO UPDATE SET ({_names(table)}) = ({_names(table, "excluded.")}))"""


@functools.cache
def _statement(
    move_head: str,
    guarded: frozenset[str],
    changed: tuple[tables.Table[Any], ...],
    events: int | None,
    parts: int | None,
) -> str:
    """Everything joins on `head`, so nothing at all is written unless the head moved."""
    return f"""
    WITH {_guards(guarded)}
    , head AS ({move_head} RETURNING 1)
    , events AS (
        INSERT INTO ledger_event (chain, seq, {", ".join(_EVENT)}, at, agent, actor)
        SELECT %(chain)s, %(after)s::bigint + n, {", ".join(_EVENT)}, %(at)s, %(agent)s, %(actor)s
          FROM head, {_given(_EVENT, events)}
        RETURNING chain, seq)
    , queued AS (INSERT INTO ledger_unsealed (chain, seq) SELECT chain, seq FROM events)
    , parts AS (
        INSERT INTO ledger_part (chain, key, commitment, ciphertext)
        SELECT %(chain)s, %(key)s, commitment, ciphertext FROM head, {_given(_PART, parts)})
    {"".join(map(_upsert, changed))}
    SELECT EXISTS (SELECT FROM head), (SELECT hold FROM guards), ledger_now()"""
