"""Works out the entries of the word index from tasks' payloads, as keyed hashes.

An entry covers one *block* of a task's events, so a long task adds entries and rewrites only its
last. The first block also has the task's input and its current case. An entry is always made
afresh from what the ledger holds, so it does not matter how often or in what order that is done.
"""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import QuerySet

from counterfoil import UnreadableValue, codec
from ledger.format import facts as f
from ledger.models import Task
from ledger.store import keyfile, reading
from ledger.store.queries import search as queries
from ledger.store.queries.timeline import part_sizes
from ledger.viewing.timeline import PartId
from workers.search import words

EVENTS_PER_BLOCK = 256
BUCKETS = 4096
_BYTES_AT_ONCE = 16 * 1024 * 1024

_DESCRIBING = (f.TaskCreated.TYPE, f.CaseChanged.TYPE)
_OF_CALLS = [
    facts.TYPE
    for facts in (
        f.IntentCreated,
        f.IntentRevised,
        f.IntentSucceeded,
        f.AttemptSucceeded,
        f.CallRefused,
        f.CallDeduplicated,
        f.CallInherited,
    )
]
"""The events that hold a tool call's arguments or its result."""
TYPES = (*_DESCRIBING, *_OF_CALLS, f.PartsErased.TYPE)
"""The events that change an entry."""

Block = tuple[UUID, int]
"""A task, and the number of one of its blocks."""


class Source(NamedTuple):
    """A part that gives an entry some words. `texts` picks them out of the part's value."""

    block: Block
    part: PartId
    texts: Callable[[Any], Iterable[str]]


class Entry(NamedTuple):
    """The columns of a `SearchEntry`."""

    hashes: list[int]
    buckets: list[int]


def hashed(found: words.Terms) -> Entry:
    """The hash of each term, and the bucket of each word. Sorting hides the order of the words."""
    keys = keyfile.keys()
    macs = {term: keys.mac("search", term.encode()) for term in found.terms | found.words}
    hashes = {int.from_bytes(macs[term][:4], signed=True) for term in found.terms}
    buckets = {int.from_bytes(macs[word][4:6]) % BUCKETS for word in found.words}
    return Entry(sorted(hashes), sorted(buckets))


class Changes:
    """The blocks that some events changed, in the order of those events."""

    def __init__(self, events: Iterable[tuple[UUID, int, str]], among: QuerySet[Task]) -> None:
        events = list(events)
        rows = among.filter(id__in={task for task, _, _ in events})
        self._tasks = {row[0]: row[1:] for row in rows.values_list("id", "agent", "input", "case")}
        blocks: list[Block] = []
        for task, seq, type in (event for event in events if event[0] in self._tasks):
            last = 0 if type in _DESCRIBING else seq // EVENTS_PER_BLOCK
            first = 0 if type == f.PartsErased.TYPE else last
            blocks += [(task, number) for number in range(first, last + 1)]
        self.blocks = list(dict.fromkeys(blocks))

    def entries(
        self, most_blocks: int | None = None, most_bytes: int | None = None
    ) -> dict[Block, Entry]:
        """An entry, which may be empty, for each block that fits within the limits."""
        blocks = self.blocks[:most_blocks]
        sources = self._sources(blocks)
        sizes = part_sizes({source.part for source in sources})
        if most_bytes is not None:
            blocks = _fitting(blocks, sources, sizes, most_bytes)
        texts: dict[Block, list[str]] = {block: [] for block in blocks}
        for source, value in _values([s for s in sources if s.block in texts], sizes):
            texts[source.block] += source.texts(value)
        return {block: hashed(words.of_texts(own)) for block, own in texts.items()}

    def _sources(self, blocks: list[Block]) -> list[Source]:
        sources = []
        for task in (task for task, number in blocks if not number):
            agent, input, case = self._tasks[task]
            sources.append(Source((task, 0), (task, input), functools.partial(_of_input, agent)))
            if case:
                sources.append(Source((task, 0), (task, case), _of_case))
        for event in queries.events_in_blocks(blocks, EVENTS_PER_BLOCK, _OF_CALLS):
            chain, facts = event.header.task, event.facts
            is_tool = not isinstance(facts, f.CallInherited | f.CallRefused) or facts.kind == "tool"
            if chain and is_tool:
                block = chain, event.header.seq // EVENTS_PER_BLOCK
                parts = filter(None, map(facts.parts.get, ("arguments", "result")))
                sources += [Source(block, (chain, part), words.ids) for part in parts]
        return sources


def _fitting(
    blocks: list[Block], sources: list[Source], sizes: Mapping[PartId, int], room: int
) -> list[Block]:
    """The blocks whose parts fit in `room` bytes. One that is too large is passed over."""
    needed: dict[Block, int] = defaultdict(int)
    for source in sources:
        needed[source.block] += sizes.get(source.part, 0)
    fitting = []
    for block in blocks:
        if needed[block] <= room:
            fitting.append(block)
            room -= needed[block]
    return fitting


def _of_input(agent: str, input: Any) -> list[str]:
    return [agent, *words.short_values(input)]


def _of_case(case: Any) -> list[str]:
    named = case if isinstance(case, dict) else {}
    texts = [named.get("title"), named.get("key"), *named.get("subjects", ())]
    return [text for text in (*texts, *named.get("labels", ())) if isinstance(text, str)]


def _values(
    sources: Collection[Source], sizes: Mapping[PartId, int]
) -> Iterator[tuple[Source, Any]]:
    """Each source's value, without its secrets. One that is erased or damaged is left out."""
    groups: dict[int, list[Source]] = defaultdict(list)
    total = 0
    for source in sources:
        total += sizes.get(source.part, 0)
        groups[total // _BYTES_AT_ONCE].append(source)
    for group in groups.values():
        known: dict[str, bytes] = {}
        contents = reading.values(parts := {source.part for source in group}, known)
        # An erased part can still be read until its erasure is sealed.
        erased = reading.erased(parts, known)
        for source in group:
            if source.part[1] in contents and source.part not in erased:
                with contextlib.suppress(UnreadableValue):
                    yield source, codec.plain(contents[source.part[1]])
