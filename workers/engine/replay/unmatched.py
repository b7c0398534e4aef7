"""Keeps recorded calls that have lost their addresses, to answer later calls that are the same.

A retry takes another path from the call that it makes again. The calls that came after that one may
now come at other addresses, or not at all, so they are matched by name and arguments. So are the
spawns, messages and signals of a branch that was cancelled.

A loop over items needs care. The item that failed now goes further than it did, and must not take
the time or the id that was read for a later item. Each later item is recognised by its own call
from the line of code that failed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

from counterfoil.protocol import Request
from ledger.format import facts as f
from workers.engine.replay.recorded_calls import CallSignature, RecordedCall

_READINGS = ("now", "random", "uuid", "sleep", "memory.get")
"""Operations that have the same arguments at every use, so only their position identifies them."""
_REPLIES = ("wait_for_signal", "ask")
"""These may have equal arguments too. But someone gave their answers, so any position will do."""


class UnmatchedCalls:
    """`part` reads a stored value. Calls are keyed by `began`, the seq of their first event."""

    def __init__(self, part: Callable[[str], bytes]) -> None:
        self._part = part
        self.unused: dict[int, RecordedCall] = {}
        self._unindexed: list[RecordedCall] = []
        self._by_call: defaultdict[CallSignature, list[RecordedCall]] = defaultdict(list)
        self._following: dict[int, RecordedCall | None] = {}
        """The call that came after each one in its branch."""
        self._expected: dict[str, RecordedCall | None] = {}
        """For each branch, the call that comes next if it keeps to its earlier path."""
        self._rank: dict[int, int] = {}
        """Of two calls in one branch, the one with the lower rank came first."""
        self._retried: list[RecordedCall] = []
        self._retried_from: set[tuple[object, ...]] = set()
        self._retried_calls: set[CallSignature] | None = None
        self._item_calls: dict[str, list[RecordedCall]] = {}
        """For each branch, the unmatched calls that are like a retried call, in order."""
        self._item: dict[str, RecordedCall] = {}
        """For each branch, its latest call like a retried one, which tells the current item."""

    def add(self, record: RecordedCall) -> None:
        self.unused[record.began] = record
        self._unindexed.append(record)

    def add_after_retry(self, records: list[RecordedCall], retried: list[RecordedCall]) -> None:
        """Add the calls that a retry displaced. `retried` are those that it makes again."""
        self._retried, self._retried_calls = retried, None
        self._retried_from = set(map(_made_from, retried))
        self._item.clear()
        for record in sorted(records, key=_position, reverse=True):
            self.add(record)
            branch = _branch(record.address)
            self._following[record.began] = self._expected.get(branch)
            self._expected[branch] = record
            self._rank[record.began] = -len(self._rank)
        self._item_calls = {}
        for began in sorted(self._rank.keys() & self.unused.keys(), key=self._rank.__getitem__):
            if self._is_like_a_retried_call(record := self.unused[began]):
                self._item_calls.setdefault(_branch(record.address), []).append(record)

    def note(self, record: RecordedCall) -> None:
        if self._retried_from and self._is_like_a_retried_call(record):
            self._item[_branch(record.address)] = record

    def _is_like_a_retried_call(self, record: RecordedCall) -> bool:
        from_anywhere = record.kind, record.name, None  # An inherited call has no lines of code.
        return _made_from(record) in self._retried_from or from_anywhere in self._retried_from

    def is_retried(self, call: CallSignature) -> bool:
        """Whether this is one of the calls that the latest retry makes again."""
        if self._retried_calls is None:
            self._retried_calls = {self._signature(record).canonical() for record in self._retried}
        return call.canonical() in self._retried_calls

    def later_items(self, address: str) -> list[RecordedCall]:
        """If the branch is at a retried item, one call for each later item, in order."""
        item = self._item.get(branch := _branch(address))
        if item is None or not self.is_retried(self._signature(item)):
            return []
        return [r for r in self._item_calls.get(branch, ()) if r.began in self.unused]

    def came_after(self, record: RecordedCall, other: RecordedCall) -> bool:
        """Whether one branch made both calls before a retry, and made `other` first."""
        if _branch(record.address) != _branch(other.address):
            return False
        rank, other_rank = self._rank.get(record.began), self._rank.get(other.began)
        return rank is not None and other_rank is not None and rank > other_rank

    def apart_from_later_items(
        self, records: Iterable[RecordedCall], address: str
    ) -> list[RecordedCall]:
        later = self.later_items(address)
        return [r for r in records if not (later and self.came_after(r, later[0]))]

    def take(self, began: int, address: str) -> RecordedCall:
        """Remove a call, because the new call at this address has been given its answer."""
        if began in self._following:
            self._expected[_branch(address)] = self._following[began]
        return self.unused.pop(began)

    def same_as(self, request: Request) -> RecordedCall | None:
        """The record whose answer this call should get, if there is one."""
        if not self.unused or "+" in request.address:
            return None
        while self._unindexed:  # Arguments are decrypted only once they are needed.
            record = self._unindexed.pop()
            self._by_call[self._signature(record).canonical()].append(record)
        call = CallSignature.of(request).canonical()
        same = self._by_call.get(call, [])
        unused = [record for record in same if record.began in self.unused]
        if unused and call.kind == "operation" and call.name in _READINGS + _REPLIES:
            unused = self.apart_from_later_items(unused, request.address)
        if not unused:
            return None
        upcoming = self._expected.get(_branch(request.address))
        if (expected := self._first_unused(upcoming, tool=call.kind == "tool")) in unused:
            return expected
        first = min(unused, key=lambda record: record.began)
        # The time, a new id or a step such as `rate("EUR")` was read for one item of a batch, and
        # must not go to another. So when it is out of position, it is read afresh.
        if call.kind == "step" and isinstance(first.facts, f.StepCompleted):
            return first if len(same) == 1 and call.arguments != b"{}" else None
        return None if call.kind == "operation" and call.name in _READINGS else first

    def timeout_at(self, address: str, unasked: int) -> RecordedCall | None:
        """The timeout that fired here before the retry, if one comes next.

        `wait_for(step(), 5)` makes its call before it sets its timeout, but asks for the answer
        afterwards. So the records of that many `unasked` calls may still stand before the timeout.
        """
        record = self._first_unused(self._expected.get(_branch(address)), timeout=True)
        for _ in range(unasked):
            if record and not record.is_timeout:
                record = self._first_unused(self._following[record.began], timeout=True)
        if record and record.is_timeout and self.apart_from_later_items([record], address):
            return record
        return None

    def _first_unused(
        self, record: RecordedCall | None, *, tool: bool = False, timeout: bool = False
    ) -> RecordedCall | None:
        """Skip tool calls and timeouts unless wanted. Those of an `except` block may not recur."""
        while record and (
            record.began not in self.unused
            or (record.kind == "tool" and not tool)
            or (record.is_timeout and not timeout)
        ):
            record = self._following[record.began]
        return record

    def _signature(self, record: RecordedCall) -> CallSignature:
        return CallSignature(record.kind, record.name, self._part(record.arguments))


def _made_from(record: RecordedCall) -> tuple[object, ...]:
    """What was called and, for a tool, by which lines of code."""
    return record.kind, record.name, getattr(record.facts, "site", None)


def _branch(address: str) -> str:
    return address.rpartition("/")[0]


def _position(record: RecordedCall) -> tuple[int, int]:
    made, plus, _ = record.address.rpartition("/")[2].partition("+")
    return int(made), record.began if plus else 0
