"""Reads and writes the running totals of caps and rate limits, and the events behind them."""

import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from ledger.format import facts as f
from ledger.format.events import Event
from ledger.format.records import encode
from ledger.format.state import OPEN_INTENT
from ledger.store import reading
from ledger.store.database import query, stream

TotalRow = tuple[bytes, str, datetime]
"""The `start`, `sealed` and `until` of a running total."""
EntryRow = tuple[UUID, datetime, str, datetime]
"""The `series`, `at`, `sealed` and `until` of an entry."""

_SETTLES = f.types_with("settles")
_SENDS = (f.AttemptStarted.TYPE, f.AttemptSucceeded.TYPE)
_CREATED = f.IntentCreated.TYPE

_COVERING = """
SELECT start, sealed FROM ledger_runningtotal WHERE name = %(name)s AND start <= %(group)s
 ORDER BY start DESC LIMIT 1"""
_BEFORE = """
SELECT start, sealed FROM ledger_runningtotal WHERE name = %(name)s AND start < %(group)s
 ORDER BY start DESC LIMIT 1"""
_ENTRIES = """
SELECT at, sealed FROM ledger_totalentry WHERE series = %(series)s AND at > %(since)s
 ORDER BY at LIMIT %(limit)s::bigint"""
_REPLACE = """
UPDATE ledger_runningtotal SET sealed = %(new)s, until = greatest(until, %(until)s::timestamptz)
 WHERE name = %(name)s AND start = %(start)s AND sealed = %(old)s RETURNING 1"""
_REMOVE = """
DELETE FROM ledger_runningtotal WHERE name = %(name)s AND start = %(start)s AND sealed = %(old)s
RETURNING 1"""
_REMOVE_ALL = """
WITH gone AS (DELETE FROM ledger_runningtotal WHERE name = %(name)s RETURNING 1)
SELECT count(*) FROM gone"""
_ADD_TOTALS = """
INSERT INTO ledger_runningtotal (name, start, sealed, until)
SELECT %(name)s::text, * FROM unnest(%(0)s::bytea[], %(1)s::text[], %(2)s::timestamptz[])
    ON CONFLICT (name, start) DO UPDATE SET sealed = excluded.sealed, until = excluded.until"""
_ADD_ENTRIES = """
INSERT INTO ledger_totalentry (series, at, sealed, until)
SELECT * FROM unnest(%(0)s::uuid[], %(1)s::timestamptz[], %(2)s::text[], %(3)s::timestamptz[])
    ON CONFLICT (series, at) DO UPDATE SET sealed = excluded.sealed, until = excluded.until"""

# A call's row only says when to look for the event. If the row lies or is gone, the call stays
# open and goes on counting.
_ENDINGS = f"""
WHERE (chain, seq) IN (
    SELECT call.task, (SELECT seq FROM ledger_event
                        WHERE chain = call.task AND seq > call.seq AND type IN {_SETTLES}
                          AND position(convert_to(call.id::text, 'UTF8') IN facts) > 0
                        ORDER BY seq LIMIT 1)
      FROM unnest(%(0)s::uuid[], %(1)s::uuid[], %(2)s::bigint[]) call (id, task, seq)
     WHERE (SELECT status FROM ledger_intent WHERE id = call.id) NOT IN {OPEN_INTENT})"""

# A task has an open call if it created more calls than it settled. That rebuilds no event.
_OF_CALLS = f"""
WITH candidate (chain) AS (
    SELECT chain FROM ledger_event WHERE type IN {(*_SENDS, *_SETTLES)} AND at > %(since)s
       AND at_second > %(since)s::timestamptz - interval '1 s'
    UNION
    SELECT chain FROM ledger_event WHERE %(open)s AND type IN {(_CREATED, *_SETTLES)}
     GROUP BY chain HAVING 2 * count(*) FILTER (WHERE type = '{_CREATED}') <> count(*)
    UNION
    SELECT task FROM ledger_intent WHERE %(open)s AND status IN {OPEN_INTENT}
)
SELECT chain, seq, header, facts, salt, tag FROM ledger_event
 WHERE type IN {(_CREATED, f.IntentRevised.TYPE, *_SENDS, *_SETTLES)}
   AND chain IN (SELECT chain FROM candidate WHERE EXISTS (
       SELECT FROM ledger_event call WHERE call.chain = candidate.chain
          AND call.type = '{_CREATED}' AND call.facts LIKE ANY(%(tools)s::bytea[])))
 ORDER BY chain, seq"""
_RULINGS = f"""
WHERE chain = ANY(%(tasks)s::uuid[]) AND type IN {(f.IntentRuled.TYPE, f.IntentRevised.TYPE)}
ORDER BY chain, seq"""
_WRITERS = """
SELECT virtualtransaction FROM pg_locks
 WHERE relation = 'ledger_intent'::regclass AND mode = 'RowExclusiveLock' AND granted
   AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
   AND pid <> pg_backend_pid()"""


def covering(name: str, group: bytes, *, before: bool = False) -> tuple[bytes, str] | None:
    """The `start` and `sealed` of the last row that starts at or, with `before`, before a group."""
    rows = query(_BEFORE if before else _COVERING, {"name": name, "group": group})
    return rows[0] if rows else None


def entries(series: UUID, since: datetime, limit: int | None) -> list[tuple[datetime, str]]:
    return query(_ENTRIES, {"series": series, "since": since, "limit": limit})


def replace(name: str, start: bytes, old: str, new: str, until: datetime | None) -> bool:
    """Change a row, unless someone else has changed it since it was read as `old`."""
    row = {"name": name, "start": start, "old": old, "new": new, "until": until}
    return bool(query(_REPLACE, row))


def remove(name: str, start: bytes, old: str) -> bool:
    return bool(query(_REMOVE, {"name": name, "start": start, "old": old}))


def remove_all(name: str) -> None:
    """Delete a limit's rows. Until this transaction ends, no call can then be added to them."""
    # A commit that the deletion had to wait for may have added a row.
    while query(_REMOVE_ALL, {"name": name})[0][0]:
        pass


def add_totals(name: str, rows: Sequence[TotalRow]) -> None:
    if rows:
        query(_ADD_TOTALS, {"name": name, **_columns(rows)})


def add_entries(rows: Sequence[EntryRow]) -> None:
    if rows:
        query(_ADD_ENTRIES, _columns(rows))


def endings(calls: Sequence[tuple[UUID, UUID, int]]) -> list[Event]:
    """The events that settled these calls. Each call is its id, its task and an earlier event."""
    return reading.select(_ENDINGS, _columns(calls), skip_damaged=True) if calls else []


def events_of_calls(
    tools: Sequence[str], since: datetime, *, open: bool
) -> Iterator[tuple[Any, ...]]:
    """Stream the stored events about calls, by task. Call this in a transaction.

    It gives those of each task that called one of the tools, and that sent or settled a call since
    then or, with `open`, has an open call. `tools` are patterns, which match loosely here.
    """
    like = [b'%"tool":' + encode(tool).replace(b"*", b"%") + b"%" for tool in tools]
    return stream(_OF_CALLS, {"tools": like, "since": since, "open": open})


def later_rulings(tasks: Sequence[UUID]) -> list[Event]:
    """The events that ruled on a call of these tasks again, after it was created."""
    return reading.select(_RULINGS, {"tasks": list(tasks)}, skip_damaged=True)


def wait_for_calls(seconds: float) -> None:
    """Wait for the commits that are writing a call at this moment. It holds nobody else up."""
    give_up, writers = time.monotonic() + seconds, set(query(_WRITERS))
    while writers and time.monotonic() < give_up:
        time.sleep(0.01)
        writers &= set(query(_WRITERS))


def _columns(rows: Sequence[tuple[Any, ...]]) -> Mapping[str, list[Any]]:
    return {str(number): list(column) for number, column in enumerate(zip(*rows, strict=True))}
