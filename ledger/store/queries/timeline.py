"""Finds events and parts of a task for its timeline. The caller checks what is returned."""

from collections.abc import Collection, Iterator
from uuid import UUID

from ledger.format.events import Stored
from ledger.format.keys import OVERHEAD_BYTES
from ledger.models.record import NOTABLE
from ledger.store.database import query

_LARGEST_BATCH = 5000


def scan(
    chain: UUID,
    types: Collection[str] | None,
    start: int,
    *,
    backwards: bool = False,
    batch: int = 100,
) -> Iterator[tuple[int, str, bytes]]:
    """Yield the seq, type and facts of each event of these types beyond `start`, nearest first.

    With `types=None`, yield the events that a person made, of any type. Rows are fetched in
    growing batches, so a caller that stops early reads little.
    """
    if types is None:
        wanted = f"{NOTABLE} AND (starts_with(actor, 'user:') OR actor = 'command')"
    else:
        # The types are our own constants. They are spelt out so that the planner can use the
        # partial index `event_notable` when none of them is routine.
        wanted = "type IN ('" + "', '".join(sorted(types)) + "')"
    beyond, order = ("<", "DESC") if backwards else (">", "ASC")
    while True:
        sql = f"""SELECT seq, type, facts FROM ledger_event
                   WHERE chain = %(chain)s AND {wanted} AND seq {beyond} %(start)s::bigint
                   ORDER BY seq {order} LIMIT {batch:d}"""
        rows = query(sql, {"chain": chain, "start": start})
        yield from rows
        if len(rows) < batch:
            return
        start, batch = rows[-1][0], min(10 * batch, _LARGEST_BATCH)


def events_at(chain: UUID, seqs: list[int]) -> dict[int, Stored]:
    sql = """SELECT seq, header, facts, salt, tag FROM ledger_event
              WHERE chain = %(chain)s AND seq = ANY(%(seqs)s::bigint[])"""
    return {row[0]: Stored(*row) for row in query(sql, {"chain": chain, "seqs": seqs})}


def part_sizes(parts: Collection[tuple[UUID, str]]) -> dict[tuple[UUID, str], int]:
    """The unencrypted size of each of these parts that is stored, by chain and commitment."""
    if not parts:
        return {}
    sql = """SELECT chain, commitment, length(ciphertext) FROM ledger_part
               JOIN unnest(%(chains)s::uuid[], %(commitments)s::text[]) wanted (chain, commitment)
              USING (chain, commitment)"""
    chains, commitments = map(list, zip(*parts, strict=True))
    rows = query(sql, {"chains": chains, "commitments": commitments})
    return {(chain, commitment): size - OVERHEAD_BYTES for chain, commitment, size in rows}
