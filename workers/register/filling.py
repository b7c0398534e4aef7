"""Fills entries in from events and payloads. Keeping the register and checking it share this."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

from counterfoil import UnreadableValue, codec
from ledger.format import amounts, packing, passkeys
from ledger.format import facts as f
from ledger.format.events import Event
from ledger.store import reading
from ledger.store.queries.timeline import part_sizes
from ledger.viewing.timeline import PartId
from workers.register.entries import NEVER, Entry

_LARGEST_PART = 1 << 20
_CALLS_AT_ONCE = 50


def apply(entries: dict[UUID, Entry], batch: Sequence[Event]) -> list[Event]:
    """Apply each event to its call's entry. Returns the events whose call has no entry."""
    keys: passkeys.Keys = {}
    if any(isinstance(event.facts, f.VoteCast) and event.facts.signature for event in batch):
        keys = passkeys.enrolled_by(reading.system_events(passkeys.TYPES, skip_damaged=True))
    strays = []
    for event in batch:
        if not isinstance(facts := event.facts, f.IntentFacts):
            continue
        if isinstance(facts, f.IntentCreated):
            entries[facts.intent] = Entry.begin(event, facts)
        if entry := entries.get(facts.intent):
            entry.apply(event, keys)
        else:
            strays.append(event)
    return strays


def read_amounts(entries: Iterable[Entry]) -> None:
    """Give each entry that is summed the amounts that its payloads have now."""
    summed = [entry for entry in entries if entry.is_summed]
    for first in range(0, len(summed), _CALLS_AT_ONCE):
        calls = summed[first : first + _CALLS_AT_ONCE]
        places = [
            [(e.task, part or "") for part in (e.arguments_before(NEVER), e.result)] for e in calls
        ]
        values, gaps = _values({place for pair in places for place in pair})
        for entry, (arguments, result) in zip(calls, places, strict=True):
            if arguments in gaps:
                entry.amounts, entry.gap = [], None if entry.has_no_amount else gaps[arguments]
            else:
                found = amounts.of_call(values[arguments], values.get(result), gaps.get(result))
                entry.amounts, entry.gap = found
                entry.has_no_amount = not (entry.amounts or entry.gap)


def _values(places: set[PartId]) -> tuple[dict[PartId, Any], dict[PartId, amounts.Gap]]:
    """The value of each part, without its secrets, and for each other part why it has none."""
    sizes = part_sizes(places)
    known = reading.stored_parts([p for p in places if sizes.get(p, 0) <= _LARGEST_PART])
    small = [p for p in places if p[1] in known and packing.size(known[p[1]]) <= _LARGEST_PART]
    contents = reading.values(small, known)
    erased = reading.erased(places, known)  # A part can still be read until its erasure is sealed.
    values = {}
    for place in places - erased:
        with contextlib.suppress(KeyError, UnreadableValue):
            values[place] = codec.structure(contents[place[1]], every_key=True)
    return values, {p: "erased" if p in erased else "unreadable" for p in places - values.keys()}
