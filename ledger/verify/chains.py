"""Checks chains against their parts, their leaves in the log and their rows in the query tables.

A chain is checked if any table mentions it, so deleting some of a task's rows hides nothing. The
tables are streamed side by side, so only one task's state is in memory at a time.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NoReturn
from uuid import UUID

from ledger.format import events, fold
from ledger.format import facts as f
from ledger.format.authority import Authority
from ledger.format.events import SYSTEM, ChainEnd, Damaged
from ledger.format.findings import Absences, Findings
from ledger.format.state import State
from ledger.format.streams import Row, by_key
from ledger.models import Log, Purge
from ledger.store import cases, keyfile, reading, tables
from ledger.store.database import snapshot
from ledger.store.queries.verification import chain_streams

_EVENTS_PER_RANGE = 5000
Bounds = tuple[UUID, UUID]


@dataclass(frozen=True)
class Folded:
    """An intact chain. `wrong_columns` is the first event whose search columns are wrong."""

    end: ChainEnd
    state: State | None
    wrong_columns: Damaged | None
    unpurged: set[str]
    """Parts that a sealed erasure covers, and that are still stored."""
    cached: Row | None = None
    """Its rows in the query tables."""
    tags: frozenset[Row] = frozenset()


def ranges(events: int) -> list[Bounds]:
    """Split the ids into equal ranges. Ids are random, so each holds about the same work."""
    count = events // _EVENTS_PER_RANGE + 1
    edges = [(number << 128) // count for number in range(count + 1)]
    return [(UUID(int=low), UUID(int=high - 1)) for low, high in itertools.pairwise(edges)]


def check_task(task: UUID) -> int:
    """Return how many events the task has, or raise `Damaged` unless all of it is intact."""
    with snapshot():
        found = check_range(task, task)
    if found.damage:
        raise found.damage[0]
    return found.events


def check_range(low: UUID, high: UUID, authority: Authority | None = None) -> Findings:
    """Check every chain whose id is in this range. Call it in a snapshot."""
    found = Findings()
    for chain, outcome in fold_range(low, high, authority=authority):
        found.tasks += chain != SYSTEM
        try:
            if isinstance(outcome, Damaged):
                raise outcome
            found.events += outcome.end.seq
            compare(outcome)
            if outcome.wrong_columns:
                raise outcome.wrong_columns
        except Damaged as damage:
            found.add(damage)
    return found


def fold_range(
    low: UUID, high: UUID, *, parts: bool = True, authority: Authority | None = None
) -> Iterator[tuple[UUID, Folded | Damaged]]:
    cache = tables.whole_range(low, high)
    system = [(SYSTEM.bytes,)] if low == SYSTEM else []
    sources = chain_streams(low, high)
    for key, (cached, rows, stored_parts, tags, *_) in by_key(cache, *sources, system):
        chain = UUID(bytes=key)
        try:
            folded = _fold(chain, rows, _open(chain, stored_parts, parts), parts, authority)
            indexed = frozenset(tag[1:] for tag in tags)
            yield chain, replace(folded, cached=next(cached, None), tags=indexed)
        except Damaged as damage:
            yield chain, damage


def compare(folded: Folded) -> None:
    """Raise unless the query tables say just what the events do."""
    chain = folded.end.chain
    if folded.unpurged and not Purge.objects.filter(chain=chain).exists():
        raise Damaged(chain, None, "table", "parts that were erased are still stored")
    if chain == SYSTEM:
        if list(Log.objects.values_list("seq", "head")) != [(folded.end.seq, folded.end.hash)]:
            raise Damaged(SYSTEM, None, "table", "its recorded head is not its last event")
    elif folded.state is None:
        raise Damaged(chain, None, "table", "the query tables have a task that no event records")
    elif folded.cached is None:
        raise Damaged(chain, None, "table", "the task table has no row for it")
    else:
        try:
            tables.compare(folded.state, tables.parse(chain, folded.cached[1:]))
        except Damaged as damage:
            if damage.kind == "table":
                raise
            detail = "the task table counts events that the log never had"
            raise Damaged(chain, None, "table", detail) from None
        if (case := case_of(folded.state)) and case.tags() != folded.tags:
            detail = "the tag table disagrees with the events about its key, labels or subjects"
            raise Damaged(chain, None, "table", detail)


def case_of(state: State) -> cases.Case | None:
    """The task's case, or None if that part is damaged, which is reported separately."""
    task = state.task
    if task.case is None:
        return cases.Case()
    stored = reading.values([(task.id, task.case)], secrets=True).get(task.case)
    return cases.Case.of(stored) if stored else None


def _open(chain: UUID, rows: Iterator[Row], check_parts: bool) -> dict[str, bool]:
    """For each stored part, whether it is what was committed to."""
    if not check_parts:
        return {row[1]: True for row in rows}
    keys = keyfile.keys()
    return {
        commitment: bool(reading.stored_parts([(chain, commitment)]))
        if ciphertext is None
        else keys.open(chain, commitment, key, ciphertext) is not None
        for _, commitment, key, ciphertext in rows
    }


def _fold(
    chain: UUID,
    rows: Iterator[Row],
    parts: dict[str, bool],
    check_parts: bool,
    authority: Authority | None,
) -> Folded:
    keys, absences, is_task = keyfile.keys(), Absences(), chain != SYSTEM
    end, state, wrong_columns, unpurged = ChainEnd(chain), None, None, set[str]()
    for row in rows:
        _, seq, leaf, _, _, _, sealed, queued, columns = row
        if leaf is None:
            _explain_gap(end, rows)
        try:
            event = events.read_next(keys, end, row[1:6])
        except Damaged as damage:
            # If the next event links to the changed header, it was rewritten along with it.
            hash = events.leaf_hash(leaf)
            following = next(rows, None) if damage.kind == "forged" and sealed != hash else None
            if following and hash.encode() in (following[2] or b""):
                detail = "the chain was recomputed from here, without the keys"
                raise Damaged(chain, seq, "rewritten", detail) from None
            raise
        if sealed != event.hash:
            if sealed is not None:
                raise Damaged(chain, seq, "rewritten", "it is not the event that was sealed")
            if not queued:
                raise Damaged(chain, seq, "unsealed", "it is neither in the log nor queued for it")
        header, facts = event.header, event.facts
        if sealed and type(facts) is f.PartsErased:
            absences.excuse(facts)
            unpurged |= parts.keys() & (parts if facts.only is None else facts.only)
        if unpurged:  # An erasure does not cover the parts of its own event.
            unpurged.difference_update(facts.parts.values())
        if check_parts and not all(map(parts.get, facts.parts.values())):
            for name, commitment in facts.parts.items():
                if commitment not in parts:
                    absences.note(event, name)
                elif not parts[commitment]:
                    raise Damaged(chain, seq, "part", f"its {name} part was altered")
        if columns and columns != (header.type, header.at, header.agent, header.actor):
            detail = "its search columns differ from its header"
            wrong_columns = wrong_columns or Damaged(chain, seq, "table", detail)
        if is_task:
            state = fold.step(state, event)
            if "privileged" in facts.TRAITS and authority:
                authority.require(state.task, event)
        end = ChainEnd(chain, seq, event.hash)
    if not end.seq and ((parts and check_parts) or not is_task):
        raise Damaged(chain, None, "deleted", "all of its events are gone")
    absences.require_none()
    return Folded(end, state, wrong_columns, unpurged)


def _explain_gap(end: ChainEnd, later: Iterator[Row]) -> NoReturn:
    gone = 1
    for _, _, header, *_ in later:
        if header is not None:
            raise Damaged(end.chain, end.seq + 1, "missing", "it is missing")
        gone += 1
    if end.seq:
        detail = f"the chain is cut off from here, and {gone:,} of its events are gone"
        raise Damaged(end.chain, end.seq + 1, "truncated", detail)
    raise Damaged(end.chain, None, "deleted", f"all {gone:,} of its events are gone")
