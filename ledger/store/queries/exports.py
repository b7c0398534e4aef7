"""Selects the sealed events and the parts that go into an audit bundle."""

from collections.abc import Collection, Iterator
from typing import Any
from uuid import UUID

from ledger.format import records
from ledger.format.bundle.layout import MARGIN, ExportScope
from ledger.format.events import SYSTEM
from ledger.models.record import COMMITMENT
from ledger.store.database import query, stream

_SEALED = "ledger_event event JOIN ledger_leaf USING (chain, seq)"
_MATCH = """(
    (%(start)s::timestamptz IS NULL OR at >= %(start)s)
    AND (%(end)s::timestamptz IS NULL OR at < %(end)s)
    AND (%(agents)s::text[] IS NULL OR agent = ANY(%(agents)s))
    AND (%(task)s::uuid IS NULL OR chain = %(task)s))"""
_CHOSEN = f"(SELECT chain FROM {_SEALED} WHERE {_MATCH} UNION SELECT '{SYSTEM}') chosen"
_INCLUDED = f"""{_SEALED} JOIN {_CHOSEN} USING (chain)
    WHERE (chain <> '{SYSTEM}' OR %(system)s::bigint[] IS NULL OR seq = ANY(%(system)s))"""
_IN_RANGE = "index >= %(low)s AND index < %(high)s"


def _values(scope: ExportScope, **more: Any) -> dict[str, Any]:
    return records.fields(scope) | {"agents": list(scope.agents) if scope.agents else None} | more


def any_match(scope: ExportScope, chains: Collection[UUID]) -> bool:
    sql = f"SELECT FROM ledger_event WHERE chain = ANY(%(chains)s::uuid[]) AND {_MATCH} LIMIT 1"
    return bool(query(sql, _values(scope, chains=list(chains))))


def period_edges(scope: ExportScope) -> tuple[int | None, int | None]:
    """The indexes of the first and the last leaf in the period, widened by `MARGIN`."""
    sql = f"""SELECT min(index) FILTER (WHERE at > %(start)s::timestamptz - %(margin)s),
                     max(index) FILTER (WHERE at < %(end)s::timestamptz + %(margin)s)
                FROM {_SEALED}"""
    return query(sql, _values(scope, margin=MARGIN))[0]


def headers_inside(leaves: range) -> Iterator[tuple[bytes]]:
    sql = f"SELECT header FROM {_SEALED} WHERE {_IN_RANGE} ORDER BY index"
    return stream(sql, {"low": leaves.start, "high": leaves.stop})


def headers_outside(
    leaves: range, scope: ExportScope, system: list[int] | None
) -> Iterator[tuple[bytes]]:
    """The headers of those `events` that are not among these leaves, in the log's order."""
    sql = f"SELECT header FROM {_INCLUDED} AND NOT ({_IN_RANGE}) ORDER BY index"
    return stream(sql, _values(scope, system=system, low=leaves.start, high=leaves.stop))


def events(
    scope: ExportScope, system: list[int] | None
) -> Iterator[tuple[str, int, int, bytes, bytes, bytes, bool]]:
    """All of each task with a match, and the system chain's events `system` (None for all)."""
    sql = f"""SELECT chain::text, seq, index, header, salt, facts, {_MATCH}
                FROM {_INCLUDED} ORDER BY event.chain, seq"""
    return stream(sql, _values(scope, system=system))


def parts(scope: ExportScope) -> Iterator[tuple[str, str, str, bytes | None]]:
    """The parts of the same chains. A large one has no ciphertext, to keep each batch small."""
    sql = f"""SELECT chain::text, {COMMITMENT}, key,
                     CASE WHEN length(ciphertext) < 8192 THEN ciphertext END
                FROM ledger_part part JOIN {_CHOSEN} USING (chain) ORDER BY part.chain"""
    return stream(sql, _values(scope))
