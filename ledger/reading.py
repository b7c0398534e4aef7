"""Reads events and parts back, trusting none of them until they are checked."""

import contextlib
from collections.abc import Collection, Iterator
from uuid import UUID

from ledger import keyfile
from ledger.database import query
from ledger.pure import events, packing
from ledger.pure.events import SYSTEM, Damaged, Event, Link, Stored

_BATCH = 500

_EVENTS = """
SELECT seq, header, facts, salt, tag FROM ledger_event
 WHERE chain = %(chain)s AND seq > %(after)s ORDER BY seq LIMIT %(limit)s
"""
_PARTS = """
SELECT chain, commitment, key, ciphertext FROM ledger_part
  JOIN unnest(%(chains)s::uuid[], %(commitments)s::text[]) wanted (chain, commitment)
 USING (chain, commitment)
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


def event(chain: UUID, seq: int) -> Event:
    for stored in stored_events(chain, seq - 1, 1):
        if stored.seq == seq:
            return events.read(keyfile.keys(), chain, stored)
    raise Damaged(chain, seq, "missing", "it is missing")


def stored_parts(wanted: Collection[tuple[UUID, str]]) -> dict[str, bytes]:
    """Those of the parts that are there and are what was committed to, not yet unpacked."""
    if not wanted:
        return {}
    keys, (chains, commitments) = keyfile.keys(), map(list, zip(*wanted, strict=True))
    rows = query(_PARTS, {"chains": chains, "commitments": commitments})
    opened = ((row[1], keys.decrypt(*row)) for row in rows)
    return {commitment: content for commitment, content in opened if content is not None}


def values(
    wanted: Collection[tuple[UUID, str]],
    known: dict[str, bytes] | None = None,
    *,
    secrets: bool = False,
) -> dict[str, bytes]:
    """The value of each part that is whole. `known` has stored parts, and gains those now read.

    Secret arguments are left out unless `secrets` is set, which only running an agent may need.
    """
    known = {} if known is None else known
    places = set(wanted)
    while places:
        known |= stored_parts([place for place in places if place[1] not in known])
        places = {
            (chain, inner)
            for chain, commitment in places
            for inner in packing.references(known.get(commitment, b""), secrets=secrets)
        }
    found = {}
    for _, commitment in wanted:
        with contextlib.suppress(KeyError):
            found[commitment] = packing.unpack(known[commitment], known, secrets=secrets)
    return found


def part(
    chain: UUID, commitment: str, known: dict[str, bytes] | None = None, *, secrets: bool = False
) -> bytes:
    content = values([(chain, commitment)], known, secrets=secrets).get(commitment)
    if content is None:
        raise Damaged(chain, None, "part", f"part {commitment[:12]} is missing or altered")
    return content


def follow(after: Link) -> Iterator[tuple[Event, dict[str, bytes]]]:
    """Each later event with its stored parts, or `Damaged` at the first that is wrong."""
    keys, chain = keyfile.keys(), after.chain
    while rows := stored_events(chain, after.seq, _BATCH):
        batch = []
        for stored in rows:
            batch.append(event := events.read_next(keys, after, stored))
            after = Link(chain, stored.seq, event.hash)
        contents = stored_parts({(chain, c) for event in batch for c in event.facts.parts.values()})
        for event in batch:
            for name, commitment in event.facts.parts.items():
                if commitment not in contents:
                    detail = f"its {name} part is missing or altered"
                    raise Damaged(chain, event.header.seq, "part", detail)
            yield event, contents
        if len(rows) < _BATCH:
            return
