"""The register's counts and sums, and how they and its entries are encrypted."""

from collections import defaultdict
from datetime import date
from decimal import Decimal
from typing import Literal, NamedTuple, TypeVar

import msgspec

from ledger.access import encryption
from ledger.format.amounts import EXACT, Gap
from ledger.format.records import Malformed
from ledger.store.database import query, write_rows
from workers.register.entries import NEVER, SUMMED, Entry

T = TypeVar("T")

_KEYS = "unnest(%(0)s::date[], %(1)s::text[], %(2)s::date[], %(3)s::date[]"
_LOAD = f"""
SELECT since, agent, requested, until, encrypted
  FROM {_KEYS}) wanted (since, agent, requested, until)
  JOIN workers_registertally USING (since, agent, requested, until)"""
_SAVE = f"""
INSERT INTO workers_registertally (since, agent, requested, until, encrypted)
SELECT * FROM {_KEYS}, %(4)s::bytea[])
    ON CONFLICT (since, agent, requested, until) DO UPDATE SET encrypted = excluded.encrypted"""


class TallyKey(NamedTuple):
    """A tally has the marks of one agent that share these days."""

    since: date
    agent: str
    requested: date
    until: date


class Item(NamedTuple):
    """What one line of a tally counts. Only a sum has a field and a currency."""

    tool: str
    mark: str
    kind: Literal["count", "sum", "damaged", Gap]
    field: str = ""
    currency: str = ""


TallyLine = tuple[Item, int, Decimal]
"""An item, its number of calls, and their total."""

DAMAGED = Item("", "", "damaged")
"""Stands for an event or a row that could not be read, so that reports can say so."""
UNTRACED = TallyKey(date.min, "", date.min, NEVER)
"""Counts the events that could not be read. Each may be of any agent and any period."""
_ZERO = Decimal(0)
# There is an entry for every call, and MessagePack is shorter than JSON.
_pack = msgspec.msgpack.Encoder(uuid_format="bytes").encode


class Totals(dict[Item, tuple[int, Decimal]]):
    def add(self, item: Item, calls: int, total: Decimal = _ZERO) -> None:
        old_calls, old_total = self.get(item, (0, _ZERO))
        self[item] = old_calls + calls, EXACT.add(old_total, total)


class TallyChanges:
    """What a batch adds to the tallies. Hold the follower's lock until it is saved."""

    def __init__(self) -> None:
        self._changes: dict[TallyKey, Totals] = defaultdict(Totals)

    def count(self, entry: Entry, sign: Literal[1, -1]) -> None:
        for mark in entry.marks():
            totals = self._changes[TallyKey(mark.since, entry.agent, entry.requested, mark.until)]
            totals.add(Item(entry.tool, mark.name, "count"), sign)
            if mark.name not in SUMMED:
                continue
            if entry.gap:
                totals.add(Item(entry.tool, mark.name, entry.gap), sign)
            for field, currency, value in entry.amounts:
                item = Item(entry.tool, mark.name, "sum", field, currency)
                totals.add(item, sign, EXACT.multiply(value, sign))

    def of(self, key: TallyKey) -> Totals:
        return self._changes[key]

    def uneven(self) -> list[TallyKey]:
        """The tallies in which what was added does not cancel out."""
        return [key for key, totals in self._changes.items() if any(map(any, totals.values()))]

    def note_damage(self, agent: str, day: date) -> None:
        self._changes[TallyKey(day, agent, day, NEVER)].add(DAMAGED, 1)

    def save(self) -> None:
        if not self._changes:
            return
        columns = zip(*self._changes, strict=True)
        for *place, encrypted in query(_LOAD, {str(n): list(c) for n, c in enumerate(columns)}):
            key = TallyKey(*place)
            for line in lines_of(key, encrypted):
                self._changes[key].add(*line)
        rows = []
        for key, totals in self._changes.items():
            # A line with no calls goes, since even its field and currency may have been erased.
            lines = [(item, calls, total) for item, (calls, total) in totals.items() if calls]
            rows.append((*key, encrypt((key, lines))))
        write_rows(_SAVE, rows)


def lines_of(key: TallyKey, encrypted: bytes) -> list[TallyLine]:
    lines = intact_lines(key, encrypted)
    return [(DAMAGED, 1, _ZERO)] if lines is None else lines


def intact_lines(key: TallyKey, encrypted: bytes) -> list[TallyLine] | None:
    """None if the row was altered. Its key is encrypted too, so it cannot pass for another row."""
    stored = decrypt(tuple[TallyKey, list[TallyLine]], encrypted)
    return stored[1] if stored and stored[0] == key else None


def encrypt(value: object) -> bytes:
    return encryption.encrypt_bytes(_pack(value))


def decrypt(kind: type[T], encrypted: bytes) -> T | None:
    """None if the row was altered."""
    try:
        return msgspec.msgpack.decode(encryption.decrypt_bytes(encrypted), type=kind)
    except (ValueError, *Malformed):
        return None
