"""Spots a retry that seems about to repeat one of its earlier effects, with other arguments.

An amount or a reference may have been computed anew. Nothing can prove that two such calls are one
action, so this only decides whether a person is asked. Two calls look alike if:

- the same lines of code made both, and made no other; or
- those lines made a batch of calls, and these two alone share a word, such as a name; or
- they have the same address and share an argument, as a call and its fallback do.

The retried call itself is never a near duplicate. Nor is a later item's call, for the retried item.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from counterfoil import codec
from counterfoil.protocol import Request, ToolCall
from ledger.format import packing
from workers.engine.replay.recorded_calls import CallSignature, RecordedCall
from workers.engine.replay.unmatched import UnmatchedCalls

_TARGETS = {"spawn": "agent", "publish": "topic", "signal": "name"}
"""An operation records no line of code, so this argument is compared instead."""
_WORD = re.compile(rb"[\w.@-]+")

Arguments = dict[str, bytes]
Word = tuple[str, bytes]
Batch = tuple[list[RecordedCall], dict[Word, list[RecordedCall]]]


class NearDuplicates:
    def __init__(self, part: Callable[[str], bytes], unmatched: UnmatchedCalls) -> None:
        self._part, self._unmatched, self._unused = part, unmatched, unmatched.unused
        self._effects: defaultdict[tuple[str, str], list[RecordedCall]] = defaultdict(list)
        self._retried: list[RecordedCall] = []
        self._batches: dict[tuple[object, ...], Batch] = {}

    def add(self, effects: Iterable[RecordedCall], retried: Iterable[RecordedCall]) -> None:
        """Add the effects that a retry displaced. `retried` are the calls that it makes again."""
        self._retried = list(retried)
        self._batches.clear()
        for record in effects:
            self._effects[record.kind, record.name].append(record)

    def find(self, request: Request) -> RecordedCall | None:
        call = CallSignature.of(request)
        if (call.kind, call.name) not in self._effects or self._unmatched.is_retried(call):
            return None
        given = _arguments(call.arguments)
        source = request.site if isinstance(request, ToolCall) else given[_TARGETS[call.name]]
        peers, by_word = self._batch(call, source)
        if len(peers) > 1:
            shared = (by_word[word] for word in _words(given) if word in by_word)
            found = [records[0] for records in shared if len(records) == 1]
            if found and self._come_with_each_item(peers, request.address):
                found = self._unmatched.apart_from_later_items(found, request.address)
        elif {r.name for r in self._retried} & {r.name for r in self._unused.values()}:
            return None  # Calls like the retried one are still to come, so this is a batch.
        else:
            alike = self._effects[call.kind, call.name] if call.kind == "tool" else ()
            here = (record for record in alike if record.address == request.address)
            found = [record for record in peers if record not in self._retried]
            found = found or [r for r in here if self._arguments(r).items() & given.items()]
        return next((record for record in found if record.began in self._unused), None)

    def _come_with_each_item(self, peers: list[RecordedCall], address: str) -> bool:
        """Whether these calls were made between the later items, and not only after the last."""
        later, came_after = self._unmatched.later_items(address), self._unmatched.came_after
        return bool(later) and any(
            came_after(peer, later[0]) and came_after(later[-1], peer) for peer in peers
        )

    def _batch(self, call: CallSignature, source: object) -> Batch:
        """The effects and retried calls from the same lines of code, and their index by word."""
        if (key := (call.kind, call.name, source)) not in self._batches:
            again = [r for r in self._retried if (r.kind, r.name) == (call.kind, call.name)]
            alike = self._effects[call.kind, call.name] + again
            peers = [r for r in alike if source is None or self._source(r) in (source, None)]
            by_word = defaultdict(list)
            for record in peers:
                for word in _words(self._arguments(record)):
                    by_word[word].append(record)
            self._batches[key] = peers, by_word
        return self._batches[key]

    def _source(self, record: RecordedCall) -> object:
        """The lines of code that made the call, or None if a remote client did not say."""
        if record.kind == "tool":
            return getattr(record.facts, "site", None)
        return self._arguments(record)[_TARGETS[record.name]]

    def _arguments(self, record: RecordedCall) -> Arguments:
        return _arguments(self._part(record.arguments))


def _arguments(stored: bytes) -> Arguments:
    return {name: codec.canonical(value) for name, value in packing.members(stored).items()}


def _words(arguments: Arguments) -> set[Word]:
    """Pairs of an argument's name and a word in it. The first word is only the format's version."""
    return {(name, word) for name, value in arguments.items() for word in _WORD.findall(value)[1:]}
