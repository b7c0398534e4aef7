"""The one prepared statement that `ledger.writer` commits a draft with.

It moves the chain's head, if nobody else has, and in the same commit writes the events and their
parts, queues them for sealing and updates the query tables.
"""

import functools
from datetime import timedelta
from typing import Any

from django.conf import settings

from ledger import clock, guards, keyfile, tables
from ledger.database import query
from ledger.draft import Draft, TaskDraft
from ledger.pure.facts import TaskClaimed

STALE_AFTER = timedelta(seconds=10)
"""A decision older than this is made again: its process may have been frozen past an expiry."""


def write(draft: Draft, epoch: int | None) -> tuple[bool, bool]:
    """Whether the draft was written, and if not, whether what it went by is out of date."""
    headers = [event.header for event in draft.events]
    _, header, facts, salt, tag = map(list, zip(*draft.stored, strict=True))
    parameters: dict[str, Any] = {
        "chain": draft.after.chain,
        "after": draft.after.seq,
        "at": draft.at,
        "fresh_until": draft.at + STALE_AFTER,
        "actor": draft.actor,
        "agent": headers[0].agent,
        "types": [header.type for header in headers],
        "headers": header,
        "facts": facts,
        "salts": salt,
        "tags": tag,
        "controls": draft.guards.get(guards.CONTROLS),
        "tally": draft.guards.get(guards.TALLY),
        "key": keyfile.keys().current,
        "commitments": list(draft.ciphertexts),
        "ciphertexts": list(draft.ciphertexts.values()),
    }
    if isinstance(draft, TaskDraft):
        changed = {
            table: rows
            for table, rows in zip(tables.ROWS, draft.state.changed.rows, strict=True)
            if rows
        }
        claimed = any(isinstance(event.facts, TaskClaimed) for event in draft.events)
        parameters |= {
            "epoch": epoch,
            "lease": settings.LEASE_SECONDS if claimed else None,
            "ledger_task": tables.TASKS.to_json([draft.state.task]),
            **{table.name: table.to_json(rows.values()) for table, rows in changed.items()},
        }
        head = _MOVE_TASK if draft.after.seq else _CREATE_TASK
        sql = _statement(head, bool(draft.guards), tuple(changed))
    else:
        parameters |= {"seq": draft.end.seq, "head": draft.end.hash}
        sql = _statement(_MOVE_SYSTEM, False, ())
    [(written, guards_hold, now)] = query(sql, parameters)
    clock.observe(now)
    if not guards_hold:
        guards.forget()
    return written, not guards_hold or now >= parameters["fresh_until"]


def _names(table: tables.Table[Any], prefix: str = "") -> str:
    return ", ".join(f'{prefix}"{column}"' for column in table.columns)


def _rows(table: tables.Table[Any]) -> str:
    return f"json_populate_recordset(NULL::{table.name}, %({table.name})s::json) new"


_CREATE_TASK = f"""
    INSERT INTO ledger_task ({_names(tables.TASKS)}, lease_until)
    SELECT {_names(tables.TASKS)}, ledger_now() + make_interval(secs => %(lease)s)
      FROM {_rows(tables.TASKS)}
    ON CONFLICT DO NOTHING"""

_MOVE_TASK = f"""
    UPDATE ledger_task task
       SET ({_names(tables.TASKS)}) = ({_names(tables.TASKS, "new.")}),
           lease_until = CASE WHEN new.worker IS NOT NULL THEN coalesce(
               ledger_now() + make_interval(secs => %(lease)s), task.lease_until) END
      FROM {_rows(tables.TASKS)}
     WHERE task.id = %(chain)s AND task.seq <= %(after)s AND ledger_now() < %(fresh_until)s
       AND (%(epoch)s::bigint IS NULL OR task.epoch = %(epoch)s AND task.lease_until > ledger_now())
       AND (SELECT hold FROM guards)
"""

# Of two commits that saw one tally, the second waits for the first's row lock and then misses.
_GUARDS = f"""
    tally AS (
        UPDATE ledger_guard SET version = version + 1
         WHERE name = '{guards.TALLY}' AND version = %(tally)s::bigint RETURNING 1),
    guards (hold) AS (
        SELECT (%(tally)s::bigint IS NULL OR EXISTS (SELECT FROM tally))
               AND version = coalesce(%(controls)s::bigint, version)
          FROM ledger_guard WHERE name = '{guards.CONTROLS}')"""

_MOVE_SYSTEM = "UPDATE ledger_log SET seq = %(seq)s, head = %(head)s WHERE seq = %(after)s"


def _upsert(table: tables.Table[Any]) -> str:
    return f"""
    , {table.name}_rows AS (
        INSERT INTO {table.name} ({_names(table)})
        SELECT {_names(table, "new.")} FROM head, {_rows(table)}
        ON CONFLICT (id) DO UPDATE SET ({_names(table)}) = ({_names(table, "excluded.")}))"""


@functools.cache
def _statement(move_head: str, guarded: bool, changed: tuple[tables.Table[Any], ...]) -> str:
    """Everything joins on `head`, so nothing at all is written unless the head moved."""
    return f"""
    WITH {_GUARDS if guarded else "guards (hold) AS (SELECT true)"}
    , head AS ({move_head} RETURNING 1)
    , events AS (
        INSERT INTO ledger_event (chain, seq, type, header, facts, salt, tag, at, agent, actor)
        SELECT %(chain)s, %(after)s::bigint + n, type, header, facts, salt, tag,
               %(at)s, %(agent)s, %(actor)s
          FROM head, unnest(%(types)s::text[], %(headers)b::bytea[], %(facts)b::bytea[],
                            %(salts)b::bytea[], %(tags)b::bytea[])
               WITH ORDINALITY new (type, header, facts, salt, tag, n)
        RETURNING chain, seq)
    , queued AS (INSERT INTO ledger_unsealed (chain, seq) SELECT chain, seq FROM events)
    , parts AS (
        INSERT INTO ledger_part (chain, key, commitment, ciphertext)
        SELECT %(chain)s, %(key)s, new.*
          FROM head, unnest(%(commitments)s::text[], %(ciphertexts)b::bytea[]) new)
    {"".join(map(_upsert, changed))}
    SELECT EXISTS (SELECT FROM head), (SELECT hold FROM guards), ledger_now()"""
