"""Reads events and parts back, trusting none of them until they are checked."""

from collections.abc import Collection, Iterator
from uuid import UUID

from ledger import keyfile
from ledger.database import query
from ledger.pure import events
from ledger.pure.events import SYSTEM, Damaged, Event, Link, Stored

_BATCH = 500

_EVENTS = """
SELECT seq, header, facts, salt, tag FROM ledger_event
 WHERE chain = %(chain)s AND seq > %(after)s ORDER BY seq LIMIT %(limit)s
"""
_PARTS = """
SELECT commitment, key, ciphertext FROM ledger_part
 WHERE chain = %(chain)s AND commitment = ANY(%(commitments)s)
"""


def stored_events(chain: UUID, after: int, limit: int) -> list[Stored]:
    return [
        Stored(*row) for row in query(_EVENTS, {"chain": chain, "after": after, "limit": limit})
    ]


def system_events(types: Collection[str], *, skip_damaged: bool = False) -> list[Event]:
    """Every event of these types in the system chain, in order, each checked by itself."""
    sql = f"""SELECT seq, header, facts, salt, tag FROM ledger_event
               WHERE chain = '{SYSTEM}' AND type = ANY(%(types)s) ORDER BY seq"""
    found = []
    for row in query(sql, {"types": list(types)}):
        try:
            found.append(events.read(keyfile.keys(), SYSTEM, Stored(*row)))
        except Damaged:
            if not skip_damaged:
                raise
    return found


def intact_parts(chain: UUID, commitments: Collection[str]) -> dict[str, bytes]:
    """Those of the parts that are there and are what was committed to."""
    if not commitments:
        return {}
    keys = keyfile.keys()
    rows = query(_PARTS, {"chain": chain, "commitments": list(commitments)})
    opened = ((row[0], keys.decrypt(chain, *row)) for row in rows)
    return {commitment: content for commitment, content in opened if content is not None}


def parts_of_many(wanted: Collection[tuple[UUID, str]]) -> dict[str, bytes]:
    """Like `intact_parts`, for pairs of a chain and a commitment."""
    if not wanted:
        return {}
    sql = """SELECT chain, commitment, key, ciphertext FROM ledger_part
               JOIN unnest(%(chains)s::uuid[], %(commitments)s::text[]) wanted (chain, commitment)
              USING (chain, commitment)"""
    chains, commitments = map(list, zip(*wanted, strict=True))
    rows = query(sql, {"chains": chains, "commitments": commitments})
    opened = ((row[1], keyfile.keys().decrypt(*row)) for row in rows)
    return {commitment: content for commitment, content in opened if content is not None}


def part(chain: UUID, commitment: str) -> bytes:
    content = intact_parts(chain, [commitment]).get(commitment)
    if content is None:
        raise Damaged(chain, None, "part", f"part {commitment[:12]} is missing or altered")
    return content


def follow(after: Link) -> Iterator[tuple[Event, dict[str, bytes]]]:
    """Each later event of the chain with its parts, or `Damaged` at the first that is wrong."""
    keys, chain = keyfile.keys(), after.chain
    while rows := stored_events(chain, after.seq, _BATCH):
        batch = []
        for stored in rows:
            batch.append(event := events.read_next(keys, after, stored))
            after = Link(chain, stored.seq, event.hash)
        contents = intact_parts(chain, {c for event in batch for c in event.facts.parts.values()})
        for event in batch:
            for name, commitment in event.facts.parts.items():
                if commitment not in contents:
                    detail = f"its {name} part is missing or altered"
                    raise Damaged(chain, event.header.seq, "part", detail)
            yield event, contents
        if len(rows) < _BATCH:
            return
