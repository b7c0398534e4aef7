"""Reads events and parts back, trusting none of them until they are checked."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from uuid import UUID

from ledger.errors import Conflict
from ledger.format import events, packing
from ledger.format import facts as f
from ledger.format.events import SYSTEM, ChainEnd, Damaged, Event, Stored
from ledger.models.record import is_commitment, part_is
from ledger.store import keyfile
from ledger.store.database import query

_BATCH = 500

# Parameters that are hidden in subqueries let PostgreSQL plan a statement once.
_EVENTS = """
SELECT seq, header, facts, salt, tag FROM ledger_event
 WHERE chain = (SELECT %(chain)s::uuid) AND seq > (SELECT %(after)s::bigint)
 ORDER BY seq LIMIT (SELECT %(limit)s::bigint)
"""
# The chains and commitments come as one text, which costs a tenth as much to send as an array.
_PARTS = f"""
SELECT n, key, ciphertext
  FROM string_to_table((SELECT %(places)s::text), ' ') WITH ORDINALITY wanted (place, n),
       LATERAL (SELECT key, ciphertext FROM ledger_part
                 WHERE chain = left(place, 32)::uuid AND {part_is("substr(place, 33)")}
                 LIMIT 1) part
"""
_FROM_ERASURE = """
JOIN (SELECT chain, min(seq) AS first FROM ledger_event
       WHERE chain = ANY(%(chains)s::uuid[]) AND type = 'parts.erased' GROUP BY chain) erased
USING (chain) WHERE seq >= first ORDER BY chain, seq"""


def stored_events(chain: UUID, after: int, limit: int) -> list[Stored]:
    rows = query(_EVENTS, {"chain": chain, "after": after, "limit": limit})
    return [Stored(*row) for row in rows]


def select(clauses: str, values: Mapping[str, Any], *, skip_damaged: bool = False) -> list[Event]:
    """The events that these SQL clauses on `ledger_event` select, each checked by itself."""
    sql, found = f"SELECT chain, seq, header, facts, salt, tag FROM ledger_event {clauses}", []
    for chain, *row in query(sql, values):
        try:
            found.append(events.read(keyfile.keys(), chain, row))
        except Damaged:
            if not skip_damaged:
                raise
    return found


def system_events(types: Collection[str], *, skip_damaged: bool = False) -> list[Event]:
    where = f"WHERE chain = '{SYSTEM}' AND type = ANY(%(types)s) ORDER BY seq"
    return select(where, {"types": list(types)}, skip_damaged=skip_damaged)


def latest_system_events(type: str, before: int | None, limit: int) -> list[Event]:
    where = f"""WHERE chain = '{SYSTEM}' AND type = %(type)s AND seq < %(before)s
                ORDER BY seq DESC LIMIT %(limit)s"""
    return select(where, {"type": type, "before": before or 2**62, "limit": limit})


def events_of(
    chain: UUID, types: Collection[str] = (), since: int = 1, until: int = 2**62
) -> list[Event]:
    """The chain's events of these types, or of every type if none is given. No part is read."""
    where = """WHERE chain = %(chain)s AND seq BETWEEN %(since)s AND %(until)s
                 AND (%(any)s OR type = ANY(%(types)s::text[])) ORDER BY seq"""
    span = {"chain": chain, "since": since, "until": until}
    return select(where, span | {"any": not types, "types": list(types)})


def nth_of_each(chains: Collection[UUID], seq: int) -> list[Event]:
    """The event with this number in each of the chains that has one."""
    where = "WHERE chain = ANY(%(chains)s::uuid[]) AND seq = %(seq)s"
    return select(where, {"chains": list(chains), "seq": seq})


def event(chain: UUID, seq: int) -> Event:
    for stored in stored_events(chain, seq - 1, 1):
        if stored.seq == seq:
            return events.read(keyfile.keys(), chain, stored)
    raise Damaged(chain, seq, "missing", "it is missing")


def stored_parts(wanted: Collection[tuple[UUID, str]]) -> dict[str, bytes]:
    """Decrypt parts, by chain and commitment. Missing and altered ones are left out."""
    if not (places := [place for place in wanted if is_commitment(place[1])]):
        return {}
    keys, text = keyfile.keys(), " ".join([chain.hex + commitment for chain, commitment in places])
    rows = query(_PARTS, {"places": text})
    opened = ((places[n - 1][1], keys.decrypt(*places[n - 1], *row)) for n, *row in rows)
    return {commitment: content for commitment, content in opened if content is not None}


def values(
    wanted: Collection[tuple[UUID, str]],
    known: dict[str, bytes] | None = None,
    *,
    secrets: bool = False,
) -> dict[str, bytes]:
    """Read and unpack parts, leaving out any that is incomplete. `known` caches decrypted parts.

    Secrets are withheld unless `secrets` is set, which only code that runs an agent should do.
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


def erased(
    absent: Collection[tuple[UUID, str]], known: Mapping[str, bytes] | None = None
) -> set[tuple[UUID, str]]:
    """Which of these unreadable parts were erased. Any other is damaged.

    A part in `known` also counts as erased if one of its pieces was.
    """
    chains = {"chains": list({chain for chain, _ in absent})}
    listed: dict[UUID, set[str]] = defaultdict(set)  # Parts that an erasure names one by one.
    later: dict[UUID, set[str]] = {}  # Parts that were added since a whole chain was erased.
    for event in select(_FROM_ERASURE, chains, skip_damaged=True) if absent else ():
        chain, facts = event.header.task or SYSTEM, event.facts
        if isinstance(facts, f.PartsErased) and facts.only is None:
            later[chain] = set(facts.parts.values())
        elif isinstance(facts, f.PartsErased):
            listed[chain].update(facts.only or ())
        elif chain in later:
            later[chain].update(facts.parts.values())

    def is_erased(chain: UUID, commitment: str) -> bool:
        if commitment in listed[chain] or (chain in later and commitment not in later[chain]):
            return True
        inner = packing.references((known or {}).get(commitment, b""), secrets=True)
        return any(is_erased(chain, piece) for piece in inner)

    return {place for place in absent if is_erased(*place)}


def was_erased(task: UUID) -> Conflict:
    return Conflict("erased", f"That needs a payload of task {task}, which has been erased.")


def part(
    chain: UUID, commitment: str, known: dict[str, bytes] | None = None, *, secrets: bool = False
) -> bytes:
    known = {} if known is None else known
    content = values([(chain, commitment)], known, secrets=secrets).get(commitment)
    if content is not None:
        return content
    if erased([(chain, commitment)], known):
        raise was_erased(chain)
    raise Damaged(chain, None, "part", f"part {commitment[:12]} is missing or altered")


def follow(after: ChainEnd) -> Iterator[tuple[Event, dict[str, bytes]]]:
    """Yield each later event with its decrypted parts. Raises `Damaged` at the first bad one."""
    keys, chain = keyfile.keys(), after.chain
    while rows := stored_events(chain, after.seq, _BATCH):
        batch = []
        for stored in rows:
            batch.append(events.read_next(keys, after, stored))
            after = ChainEnd(chain, stored.seq, batch[-1].hash)
        contents = stored_parts([(chain, c) for event in batch for c in event.facts.parts.values()])
        for event in batch:
            for name, commitment in event.facts.parts.items():
                if commitment not in contents:
                    if erased([(chain, commitment)]):
                        raise was_erased(chain)
                    detail = f"its {name} part is missing or altered"
                    raise Damaged(chain, event.header.seq, "part", detail)
            yield event, contents
        if len(rows) < _BATCH:
            return
