"""Streams the whole ledger by chain for verification, and repairs its query tables."""

from collections.abc import Iterator
from uuid import UUID

from ledger.format.streams import Row
from ledger.models.record import COMMITMENT
from ledger.store import tables
from ledger.store.database import query, stream

_RANGE = "BETWEEN %(low)s AND %(high)s"
# A period is searched by `at_second`, so `at` counts as right only if it lies in that second.
_AT = "CASE WHEN at_micros BETWEEN 0 AND 999999 THEN at END"
_EVENTS = f"""
SELECT uuid_send(chain), seq, header, facts, salt, tag, encode(substr(hashes, 1, 32), 'hex'),
       queued, CASE WHEN NOT is_rebuilt THEN ROW(type, {_AT}, agent, actor) END
  FROM (SELECT * FROM ledger_event WHERE chain {_RANGE}) event
  FULL JOIN (SELECT * FROM ledger_leaf WHERE chain {_RANGE}) leaf USING (chain, seq)
  FULL JOIN (SELECT DISTINCT chain, seq, true AS queued FROM ledger_unsealed WHERE chain {_RANGE})
       queue USING (chain, seq)
 ORDER BY chain, seq
"""
_PARTS = f"""
SELECT uuid_send(chain), {COMMITMENT}, key,
       CASE WHEN length(ciphertext) < 8192 THEN ciphertext END
  FROM ledger_part WHERE chain {_RANGE} ORDER BY chain
"""
_TAGS = f"SELECT uuid_send(task), kind, value FROM ledger_tag WHERE task {_RANGE} ORDER BY task"
_REQUEUE = """
INSERT INTO ledger_unsealed (chain, seq)
SELECT chain, seq FROM ledger_event event
 WHERE NOT EXISTS (SELECT FROM ledger_leaf WHERE (chain, seq) = (event.chain, event.seq))
   AND NOT EXISTS (SELECT FROM ledger_unsealed WHERE (chain, seq) = (event.chain, event.seq))
 ORDER BY chain, seq
"""


def export_snapshot() -> tuple[str, int]:
    """A name by which another process can join this snapshot, and how many events it has."""
    return query("SELECT pg_export_snapshot(), count(*) FROM ledger_event")[0]


def chain_streams(low: UUID, high: UUID) -> list[Iterator[Row]]:
    """Streams of events, parts, tags, and the tasks that any query table mentions.

    Each row starts with its chain's id as bytes, and is in that order. An event's header is None
    if only the log or its queue has the event. An event ends with its search columns only if its
    header was not rebuilt from them. A large part's ciphertext is None.
    """
    mentioned = " UNION ".join(
        f"SELECT uuid_send({table.task}) FROM {table.name} WHERE {table.task} {_RANGE}"
        for table in tables.ALL
    )
    statements = (_EVENTS, _PARTS, _TAGS, f"{mentioned} ORDER BY 1")
    return [stream(sql, {"low": low, "high": high}) for sql in statements]


def requeue_unsealed() -> None:
    """Queue every event that is in neither the log nor the queue. The sealer will check each."""
    query(_REQUEUE)


def lock_query_tables() -> None:
    query(f"LOCK TABLE {', '.join(table.name for table in tables.ALL)} IN EXCLUSIVE MODE")


def delete_rows(tasks: list[UUID]) -> None:
    for table in tables.ALL:
        query(f"DELETE FROM {table.name} WHERE {table.task} = ANY(%(ids)s::uuid[])", {"ids": tasks})
