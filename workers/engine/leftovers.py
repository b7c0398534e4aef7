"""Recorded calls that have lost their place, kept for whichever later call is the same.

A retry takes another path from the call that it makes again, so the calls that came after that one
may now come at other addresses, or not at all. They are matched by what they are instead. So are
the spawns, messages and signals of a branch that was cancelled.
"""

from collections import defaultdict
from collections.abc import Callable

from counterfoil._protocol import Request
from ledger.pure import facts as f
from workers.engine.records import CallShown, Record

_READINGS = ("now", "random", "uuid", "sleep", "memory.get")
"""Operations whose arguments do not tell one use of them from the next."""


class Leftovers:
    """`part` gives a value by its commitment. Each record is known by the event that began it."""

    def __init__(self, part: Callable[[str], bytes]) -> None:
        self._part = part
        self.unused: dict[int, Record] = {}
        self._unindexed: list[Record] = []
        self._by_call: defaultdict[CallShown, list[Record]] = defaultdict(list)
        self._following: dict[int, Record | None] = {}
        """The call that came after each one in its branch."""
        self._expected: dict[str, Record | None] = {}
        """For each branch, the call that comes next if it keeps to its earlier path."""

    def add(self, record: Record) -> None:
        self.unused[record.began] = record
        self._unindexed.append(record)

    def add_after_retry(self, records: list[Record]) -> None:
        for record in sorted(records, key=_position, reverse=True):
            self.add(record)
            branch = _branch(record.address)
            self._following[record.began] = self._expected.get(branch)
            self._expected[branch] = record

    def take(self, began: int, address: str) -> Record:
        """The call at this address gets that record's answer."""
        if began in self._following:
            self._expected[_branch(address)] = self._following[began]
        return self.unused.pop(began)

    def same_as(self, request: Request) -> Record | None:
        """The record whose answer this call should get, if there is one."""
        if not self.unused or "+" in request.address:
            return None
        while self._unindexed:  # Reading arguments costs, so it waits until they are needed.
            record = self._unindexed.pop()
            self._by_call[self._shown(record).canonical()].append(record)
        call = CallShown.of(request).canonical()
        same = self._by_call.get(call, [])
        if not (unused := [record for record in same if record.began in self.unused]):
            return None
        if (expected := self._next_in(request.address, tool=call.kind == "tool")) in unused:
            return expected
        first = min(unused, key=lambda record: record.began)
        # The time, a new id or a step such as `rate("EUR")` was read for one item of a batch, and
        # must not go to another. Out of its place it is read afresh.
        if call.kind == "step" and isinstance(first.facts, f.StepCompleted):
            return first if len(same) == 1 and call.arguments != b"{}" else None
        return None if call.kind == "operation" and call.name in _READINGS else first

    def timeout_at(self, address: str) -> Record | None:
        """The timeout that fired here before the retry, if one comes next."""
        record = self._next_in(address, timeout=True)
        return record if record and record.is_timeout else None

    def _next_in(self, address: str, *, tool: bool = False, timeout: bool = False) -> Record | None:
        """Tool calls and timeouts are passed over unless one is wanted. Those of an `except`
        block may not come again."""
        record = self._expected.get(_branch(address))
        while record and (
            record.began not in self.unused
            or (record.kind == "tool" and not tool)
            or (record.is_timeout and not timeout)
        ):
            record = self._following[record.began]
        return record

    def _shown(self, record: Record) -> CallShown:
        return CallShown(record.kind, record.name, self._part(record.arguments))


def _branch(address: str) -> str:
    return address.rpartition("/")[0]


def _position(record: Record) -> tuple[int, int]:
    made, plus, _ = record.address.rpartition("/")[2].partition("+")
    return int(made), record.began if plus else 0
