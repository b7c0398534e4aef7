"""A total over a sliding window, whose cost does not depend on how many calls the window holds.

A call is *open* from its first attempt until it is settled, and counts all that time. If it fails,
it stops counting. If it succeeds, it counts until that moment leaves the window.

Nothing is subtracted as time passes. The total keeps the sum of every call that ever succeeded, and
each of those calls leaves an entry with the sum before it. What the window holds is then the
present sum less that of the window's first entry.
"""

import bisect
import decimal
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from uuid import UUID, uuid4

from ledger.format.records import Record

# Amounts are kept within these bounds, so that sums of them and their differences are exact.
_EXACT = decimal.Context(prec=100, rounding=decimal.ROUND_CEILING)
_LARGEST, _FINEST = Decimal("1e40"), Decimal("1e-30")
_INSTANT = timedelta(microseconds=1)


class Amount(Record):
    """A sum, with the number of calls whose amount could not be added to it."""

    known: Decimal = Decimal(0)
    unknown: int = 0

    @classmethod
    def of(cls, value: Decimal | None) -> "Amount":
        if value is None or value >= _LARGEST:
            return cls(unknown=1)
        rounded_up = _EXACT.quantize(value, _FINEST)
        is_ordinary = value == rounded_up and value.adjusted() >= _FINEST.adjusted()
        return cls(known=value if is_ordinary else _EXACT.normalize(rounded_up))

    @classmethod
    def sum(cls, amounts: Iterable["Amount"]) -> "Amount":
        known, unknown = Decimal(0), 0
        for amount in amounts:
            known, unknown = _EXACT.add(known, amount.known), unknown + amount.unknown
        return cls(known=known, unknown=unknown)

    def less(self, other: "Amount") -> "Amount":
        known = _EXACT.subtract(self.known, other.known)
        return Amount(known=known, unknown=self.unknown - other.unknown)

    @property
    def value(self) -> Decimal | None:
        return None if self.unknown else self.known


class OpenCall(Record):
    """`seq` is the event that created it, and `digest` names the arguments that were sent."""

    task: UUID
    seq: int
    digest: str
    amount: Amount


class WindowEntry(Record):
    """One call that was added at `at`. It has the time of the one before, so a gap shows."""

    series: UUID
    previous_at: datetime | None
    at: datetime
    before: Amount

    def is_first_after(self, moment: datetime) -> bool:
        return moment < self.at and (self.previous_at is None or self.previous_at <= moment)


FindEntry = Callable[[UUID, datetime], WindowEntry]
"""Gives the first stored entry of a series after a moment."""


@dataclass
class Total:
    series: UUID = field(default_factory=uuid4)
    """The id that its entries share."""
    open: dict[UUID, OpenCall] = field(default_factory=dict)
    added: Amount = field(default_factory=Amount)
    last_at: datetime | None = None
    unsaved: list[WindowEntry] = field(default_factory=list)

    def add(self, amount: Amount, at: datetime) -> None:
        """Count an amount from that moment. One that comes out of order counts a little longer."""
        at = max(at, self.last_at + _INSTANT) if self.last_at else at
        entry = WindowEntry(series=self.series, previous_at=self.last_at, at=at, before=self.added)
        self.unsaved.append(entry)
        self.added, self.last_at = Amount.sum([self.added, amount]), at

    def settle(self, id: UUID, at: datetime, *, succeeded: bool) -> None:
        if (call := self.open.pop(id, None)) and succeeded:
            self.add(call.amount, at)

    def first_after(self, since: datetime, find: FindEntry | None) -> WindowEntry | None:
        """The first entry of the window that begins at `since`, unless the window has none."""
        if self.last_at is None or self.last_at <= since:
            return None
        index = bisect.bisect_right(self.unsaved, since, key=lambda entry: entry.at)
        if index < len(self.unsaved) and self.unsaved[index].is_first_after(since):
            return self.unsaved[index]
        assert find
        return find(self.series, since)

    def used(self, first: WindowEntry | None, other_than: UUID | None = None) -> Amount:
        """The sum of the open calls, and of the entries from `first` on."""
        amounts = [call.amount for id, call in self.open.items() if id != other_than]
        return Amount.sum([*amounts, self.added.less(first.before)] if first else amounts)
