"""Reads and writes the sealing queue, the leaves of the Merkle log and its signed head."""

from collections.abc import Iterator
from datetime import datetime
from uuid import UUID

from ledger.format.events import Stored
from ledger.store.database import query, stream

_LOCK = 0x636F756E747365

_QUEUED = """
SELECT id, chain, seq, event.header, event.tag, leaf.index IS NOT NULL
  FROM (SELECT * FROM ledger_unsealed ORDER BY id LIMIT %(limit)s) queued
  LEFT JOIN LATERAL (SELECT header, tag FROM ledger_event
                      WHERE (chain, seq) = (queued.chain, queued.seq) LIMIT 1) event ON true
  LEFT JOIN LATERAL (SELECT index FROM ledger_leaf
                      WHERE (chain, seq) = (queued.chain, queued.seq) LIMIT 1) leaf ON true
 ORDER BY id
"""
_OLDEST_QUEUED = """
SELECT (SELECT at FROM ledger_event WHERE (chain, seq) = (first.chain, first.seq))
  FROM (SELECT chain, seq FROM ledger_unsealed ORDER BY id LIMIT 1) first
"""
_ADD_LEAVES = """
WITH done AS (DELETE FROM ledger_unsealed WHERE id = ANY(%(ids)s::bigint[]))
INSERT INTO ledger_leaf (index, chain, seq, hashes)
SELECT %(size)s::bigint + n - 1, chain, seq, hashes
  FROM unnest(%(chains)s::uuid[], %(seqs)s::bigint[], %(hashes)s::bytea[])
       WITH ORDINALITY new (chain, seq, hashes, n)
"""
_SAVE_HEAD = """
INSERT INTO ledger_head (id, note, signed_at) VALUES (1, %(note)s, %(at)s)
    ON CONFLICT (id) DO UPDATE SET note = excluded.note, signed_at = excluded.signed_at
"""
_SEALED = """
SELECT index, hashes, chain, seq, header, facts, salt, tag FROM ledger_leaf
  LEFT JOIN ledger_event USING (chain, seq)
 WHERE index >= %(start)s AND index < %(end)s
   AND (%(agents)s::text[] IS NULL OR agent = ANY(%(agents)s))
 ORDER BY index LIMIT %(limit)s
"""


def lock() -> None:
    query("SELECT pg_advisory_xact_lock(%(lock)s)", {"lock": _LOCK})


def queued(limit: int) -> list[tuple[int, UUID, int, bytes | None, bytes, bool]]:
    """Each entry's id, its event's chain, seq, header and tag, and whether it is already sealed."""
    return query(_QUEUED, {"limit": limit})


def last_queued_id() -> int:
    return int(query("SELECT coalesce(max(id), 0) FROM ledger_unsealed")[0][0])


def oldest_queued_at() -> datetime | None:
    return next((at for (at,) in query(_OLDEST_QUEUED)), None)


def add_leaves(size: int, leaves: dict[tuple[UUID, int], bytes], dequeue: list[int]) -> None:
    """Append leaves to a log of `size`, and delete those queue entries."""
    places = {"chains": [chain for chain, _ in leaves], "seqs": [seq for _, seq in leaves]}
    query(_ADD_LEAVES, {"ids": dequeue, "size": size, "hashes": list(leaves.values()), **places})


def stored_size() -> int:
    # Use `max`, since the prepared plan for `index >= size LIMIT 1` reads the whole table.
    return int(query("SELECT coalesce(max(index) + 1, 0) FROM ledger_leaf")[0][0])


def hashes_at(indexes: list[int]) -> dict[int, bytes]:
    sql = "SELECT index, hashes FROM ledger_leaf WHERE index = ANY(%(indexes)s::bigint[])"
    return dict(query(sql, {"indexes": indexes}))


def all_hashes() -> Iterator[tuple[int, bytes]]:
    return stream("SELECT index, hashes FROM ledger_leaf ORDER BY index")


def head_notes() -> list[str]:
    return [note for (note,) in query("SELECT note FROM ledger_head")]


def save_head(note: str, at: datetime) -> None:
    query(_SAVE_HEAD, {"note": note, "at": at})


def sealed_events(
    start: int, end: int, agents: list[str] | None, limit: int
) -> list[tuple[int, bytes, UUID, Stored]]:
    """Each leaf's index, hashes, chain and event. The event's header is None if it is gone."""
    rows = query(_SEALED, {"start": start, "end": end, "agents": agents, "limit": limit})
    return [(index, hashes, chain, Stored(*row)) for index, hashes, chain, *row in rows]
