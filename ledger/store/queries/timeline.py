"""Finds events and parts for timelines and the audit search. The caller must check them."""

from collections.abc import Collection, Iterator
from datetime import date, datetime
from uuid import UUID

from ledger.format.events import Stored
from ledger.format.keys import OVERHEAD_BYTES
from ledger.models.record import NOTABLE, is_commitment, part_is
from ledger.store.database import query

_LARGEST_BATCH = 5000

# Each index has the filtered column, the type and the second. So a page merges the newest few
# entries of each type to find its oldest second, and then reads only the events from that second
# on. The cost does not grow with the log. The exception is an actor and an agent together, which
# may pass over all that actor's entries in the index.
_SEARCH = """
WITH source AS MATERIALIZED (
    SELECT kind, wanted FROM unnest(%(types)s::text[]) kind, unnest(%(agents)s::text[]) wanted,
           LATERAL (SELECT {matching} AND at_second <= %(at)s
                     ORDER BY at_second DESC LIMIT 1) newest
), oldest AS MATERIALIZED (
    SELECT at_second AS second FROM source, LATERAL (
        SELECT at_second {matching} AND at_second <= %(at)s - interval '1 s'
         ORDER BY at_second DESC LIMIT %(limit)s) found
     ORDER BY at_second DESC OFFSET %(limit)s - 1 LIMIT 1)
SELECT chain, at, seq, header, facts, salt, tag FROM (
    SELECT found.* FROM source, LATERAL (
        SELECT chain, seq, at {matching} AND at_second <= %(at)s
           AND at_second >= coalesce((SELECT oldest.second FROM oldest), '-infinity')
           AND at >= %(start)s AND (at, chain, seq) < (%(at)s, %(chain)s, %(seq)s::bigint)
        OFFSET 0) found
     ORDER BY at DESC, chain DESC, seq DESC LIMIT %(limit)s) page
  JOIN LATERAL (SELECT header, facts, salt, tag FROM ledger_event
                 WHERE (chain, seq) = (page.chain, page.seq) LIMIT 1) event ON true
 ORDER BY at DESC, chain DESC, seq DESC
"""
_MATCHING = "FROM ledger_event WHERE type = kind AND at_second > %(start)s - interval '1 s'"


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
    # With `seq = ANY`, the plan that PostgreSQL keeps would read the whole chain and filter it.
    sql = """SELECT event.* FROM unnest(%(seqs)s::bigint[]) wanted,
                    LATERAL (SELECT seq, header, facts, salt, tag FROM ledger_event
                              WHERE chain = %(chain)s AND seq = wanted LIMIT 1) event"""
    return {row[0]: Stored(*row) for row in query(sql, {"chain": chain, "seqs": seqs})}


def part_sizes(parts: Collection[tuple[UUID, str]]) -> dict[tuple[UUID, str], int]:
    """The unencrypted size of each of these parts that is stored, by chain and commitment."""
    if not (places := [place for place in parts if is_commitment(place[1])]):
        return {}
    sql = f"""SELECT owner, wanted, size
                FROM unnest(%(chains)s::uuid[], %(commitments)s::text[]) place (owner, wanted),
                     LATERAL (SELECT length(ciphertext) AS size FROM ledger_part
                               WHERE chain = owner AND {part_is("wanted")} LIMIT 1) part"""
    chains, commitments = map(list, zip(*places, strict=True))
    rows = query(sql, {"chains": chains, "commitments": commitments})
    return {(chain, commitment): size - OVERHEAD_BYTES for chain, commitment, size in rows}


def search(
    types: list[str],
    actor: str | None,
    agents: list[str] | None,
    start: datetime,
    before: tuple[datetime, UUID, int],
    limit: int,
) -> list[tuple[UUID, datetime, Stored]]:
    """Events of any chain from `start` until `before` (a time, chain and seq), newest first."""
    matching = _MATCHING if actor is None else f"{_MATCHING} AND actor = %(actor)s"
    if agents is not None:  # Not `= ANY`, which would be tested on the table and not in the index.
        matching += " AND agent = wanted"
    values = {"types": types, "actor": actor, "start": start, "limit": limit}
    values |= {"agents": [""] if agents is None else agents}
    position = dict(zip(("at", "chain", "seq"), before, strict=True))
    rows = query(_SEARCH.format(matching=matching), values | position)
    return [(chain, at, Stored(*row)) for chain, at, *row in rows]


def add_openings(day: date, account: UUID, tasks: list[UUID]) -> list[UUID]:
    """Note that the account opened these tasks that day. Return those that were not noted yet."""
    sql = """INSERT INTO ledger_opening (day, account, task)
             SELECT %(day)s, %(account)s, unnest(%(tasks)s::uuid[])
                 ON CONFLICT DO NOTHING RETURNING task"""
    return [task for (task,) in query(sql, {"day": day, "account": account, "tasks": tasks})]
