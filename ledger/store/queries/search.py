"""What the search for tasks reads from the ledger's tables."""

import contextlib
from collections.abc import Collection
from uuid import UUID

from ledger.format import events
from ledger.format.events import Damaged, Event
from ledger.store import keyfile
from ledger.store.database import query

# OFFSET 0 makes PostgreSQL read each block by its key, and not every event of these types.
_IN_BLOCKS = """
SELECT chain, seq, header, facts, salt, tag
  FROM unnest(%(chains)s::uuid[], %(firsts)s::bigint[]) block (id, first),
       LATERAL (SELECT * FROM ledger_event
                 WHERE chain = id AND seq >= first AND seq < first + %(size)s OFFSET 0) event
 WHERE type = ANY(%(types)s)"""
_FORKS = """
WITH RECURSIVE related (id) AS (
    SELECT unnest(%(tasks)s::uuid[])
    UNION
    SELECT other.id FROM related, LATERAL (
        SELECT source AS id FROM ledger_task WHERE id = related.id AND origin->>'kind' = 'fork'
        UNION ALL
        SELECT id FROM ledger_task WHERE source = related.id AND origin->>'kind' = 'fork'
        OFFSET 0) other)
SELECT id FROM related"""


def events_in_blocks(
    blocks: Collection[tuple[UUID, int]], size: int, types: list[str]
) -> list[Event]:
    """The intact events of these types. Block N of a chain starts at its event N * `size`."""
    chains, firsts = [chain for chain, _ in blocks], [number * size for _, number in blocks]
    values = {"chains": chains, "firsts": firsts, "size": size, "types": types}
    keys, found = keyfile.keys(), []
    for chain, *row in query(_IN_BLOCKS, values) if blocks else ():
        with contextlib.suppress(Damaged):  # Verification reports it.
            found.append(events.read(keys, chain, row))
    return found


def with_forks(tasks: Collection[UUID]) -> list[UUID]:
    """These tasks, their forks, the tasks that they are forks of, and so on."""
    return [id for (id,) in query(_FORKS, {"tasks": list(tasks)})] if tasks else []
