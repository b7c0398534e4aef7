"""Reads and writes the sealing queue and the leaves of the Merkle log."""

from collections.abc import Iterator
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
_ADD_LEAVES = """
WITH done AS (DELETE FROM ledger_unsealed WHERE id = ANY(%(ids)s::bigint[]))
INSERT INTO ledger_leaf (index, chain, seq, hashes)
SELECT %(size)s::bigint + n - 1, chain, seq, hashes
  FROM unnest(%(chains)s::uuid[], %(seqs)s::bigint[], %(hashes)s::bytea[])
       WITH ORDINALITY new (chain, seq, hashes, n)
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


def add_leaves(size: int, leaves: dict[tuple[UUID, int], bytes], dequeue: list[int]) -> None:
    """Append leaves to a log of `size`, and delete those queue entries."""
    places = {"chains": [chain for chain, _ in leaves], "seqs": [seq for _, seq in leaves]}
    query(_ADD_LEAVES, {"ids": dequeue, "size": size, "hashes": list(leaves.values()), **places})


def hashes_at(indexes: list[int]) -> dict[int, bytes]:
    sql = "SELECT index, hashes FROM ledger_leaf WHERE index = ANY(%(indexes)s::bigint[])"
    return dict(query(sql, {"indexes": indexes}))


def all_hashes() -> Iterator[tuple[int, bytes]]:
    return stream("SELECT index, hashes FROM ledger_leaf ORDER BY index")


def sealed_events(
    start: int, end: int, agents: list[str] | None, limit: int
) -> list[tuple[int, bytes, UUID, Stored]]:
    """Each leaf's index, hashes, chain and event. The event's header is None if it is gone."""
    rows = query(_SEALED, {"start": start, "end": end, "agents": agents, "limit": limit})
    return [(index, hashes, chain, Stored(*row)) for index, hashes, chain, *row in rows]
