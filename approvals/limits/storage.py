"""Keeps running totals in the database, where someone without the keys cannot lower them.

A limit has one total for each *group* of calls, such as each customer's. A group is a keyed hash,
or `EVERY_GROUP`. A row is encrypted together with its limit's name and its group, so it cannot be
read, altered or moved. It also names the next group that has a row. The rows thus cover the whole
range of groups, and the one before a group proves that the group has no row of its own.

A row or an entry that is missing or altered therefore always shows. The limit is then counted
afresh from the events, as it is when it is first used, and an alarm is raised. Rows that were put
back as they once were do not show here, but do in `faults`.

Two tasks could each find room for one more call. So the commit that starts an attempt also replaces
the row that its decision read, and only if that row is unchanged. The task that loses decides
again. Nothing is written when a call ends: the next reader looks up how the open calls ended.
"""

import contextlib
import itertools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TypeVar
from uuid import UUID
from weakref import WeakKeyDictionary

from approvals.limits.total import Amount, OpenCall, Total, WindowEntry
from ledger.access import encryption
from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged
from ledger.format.records import Malformed, Record, encode, reader, replace
from ledger.models import RunningTotal, TotalEntry
from ledger.sealing import alarms
from ledger.store import clock, database
from ledger.store.draft import Draft, Outdated
from ledger.store.queries import totals as queries
from ledger.store.statement import STALE_AFTER

R = TypeVar("R", bound=Record)

EVERY_GROUP = b""
"""Calls in this group count against every group. A limit with no `per` has no other."""
_BATCH = 1000
_GRACE = timedelta(minutes=1)
"""How long a row outlives its window, since a decision may have begun a little earlier."""


@dataclass
class Count:
    """What the events say of a limit."""

    totals: defaultdict[bytes, Total] = field(default_factory=lambda: defaultdict(Total))
    was_stored: bool = False
    """Whether one of these calls was added to stored totals, which must therefore exist."""


@dataclass(frozen=True)
class Limit(ABC):
    name: str
    """A keyed hash of what it counts."""
    title: str
    window: timedelta

    @abstractmethod
    def count(self, since: datetime, *, certain: bool = False) -> Count:
        """Count from the events. With `certain`, only the calls that stored totals must have."""


class _Stored(Record):
    name: str
    start: bytes
    end: bytes | None
    """The next group that has a row."""
    series: UUID
    open: dict[UUID, OpenCall]
    added: Amount
    last_at: datetime | None


@dataclass
class GroupTotal:
    """A group's total as it was read, for the window that ends at `at`."""

    limit: Limit
    group: bytes
    at: datetime
    total: Total
    first: WindowEntry | None
    row: _Stored
    """The group's own row, or the one before it if it has none."""
    sealed: str

    def used(self, other_than: UUID | None = None) -> Amount:
        return self.total.used(self.first, other_than)

    def save(self) -> None:
        """Store the total, or raise `Outdated` if its row has changed. Call it in a transaction."""
        name, row, until = self.limit.name, self.row, self.at + self.limit.window
        own = _seal(_stored(name, self.group, row.end, self.total))
        if row.start == self.group:
            is_saved = queries.replace(name, row.start, self.sealed, own, until)
        else:
            shortened = _seal(replace(row, end=self.group))
            is_saved = queries.replace(name, row.start, self.sealed, shortened, None)
        if not is_saved:
            raise Outdated
        if row.start != self.group:
            queries.add_totals(name, [(self.group, own, until)])
        _save_entries(self.limit, self.total.unsaved)


_read_by: WeakKeyDictionary[Draft, dict[tuple[str, bytes], GroupTotal]] = WeakKeyDictionary()


def for_decision(draft: Draft, limit: Limit, group: bytes) -> GroupTotal:
    """The total as this draft first read it, so that what it saves is what it decided on."""
    known = _read_by.setdefault(draft, {})
    if (limit.name, group) not in known:
        known[limit.name, group] = read(draft.actor, limit, group, draft.at)
    return known[limit.name, group]


def save_with(draft: Draft, found: GroupTotal) -> None:
    """Let the draft commit only together with this total, and only if nobody else changed it."""
    if found.save not in draft.transaction_hooks:  # A second save would find the row changed.
        draft.in_transaction(found.save)


def read(actor: str, limit: Limit, group: bytes, at: datetime) -> GroupTotal:
    with contextlib.suppress(Damaged):
        return _read(limit, group, at)
    # A commit that began before the limit came into force adds nothing to its totals. It must end
    # before the events are counted, or its call would be missed.
    queries.wait_for_calls(STALE_AFTER.total_seconds())
    with database.brief_transaction():
        database.lock(f"total {limit.name}")
        at = max(at, clock.now() - STALE_AFTER)  # A longer wait could reach back to pruned entries.
        try:
            return _read(limit, group, at)  # Another process may just have counted it.
        except Damaged as error:
            damage = error
        had_rows = RunningTotal.objects.filter(name=limit.name).exists()
        was_stored = recount(limit, at).was_stored
        found = _read(limit, group, at)
    if had_rows or was_stored:
        detail = f"{damage.detail}, so it was counted again from the events"
        alarms.sound(actor, "damaged", Damaged(SYSTEM, None, "table", detail))
    return found


def recount(limit: Limit, at: datetime) -> Count:
    """Replace the limit's rows with what the events say. Call it in a transaction."""
    database.lock(f"total {limit.name}")
    queries.remove_all(limit.name)
    count = limit.count(at - limit.window - _GRACE)
    groups = sorted({EVERY_GROUP, *count.totals})
    rows = (
        (group, _seal(_stored(limit.name, group, end, count.totals[group])), at + limit.window)
        for group, end in itertools.zip_longest(groups, groups[1:])
    )
    while batch := list(itertools.islice(rows, _BATCH)):
        queries.add_totals(limit.name, batch)
    _save_entries(limit, (entry for group in groups for entry in count.totals[group].unsaved))
    return count


def faults(limit: Limit) -> Iterator[Damaged]:
    """Compare a limit's rows with each other and with the events. Call it in a snapshot."""
    now = clock.now()
    since, rows = now - limit.window, RunningTotal.objects.filter(name=limit.name)
    expected = limit.count(since, certain=True)
    if not (rows.exists() or expected.was_stored):
        return  # No call has needed it yet.
    used: dict[bytes, Amount] = {}
    try:
        group: bytes | None = EVERY_GROUP
        while group is not None:
            found = _read(limit, group, now)
            _check_entries(found)
            used[group], group = found.used(), found.row.end
        if len(used) != rows.count():
            raise _damaged(limit, "has a row that was added or put back")
        for group, total in expected.totals.items():
            stored = Amount.sum(used.get(each, Amount()) for each in {group, EVERY_GROUP})
            due = total.used(total.first_after(since, None))
            if not stored.unknown and (due.unknown or stored.known < due.known):
                raise _damaged(limit, "is less than the calls on record add up to")
    except Damaged as damage:
        yield damage


def prune(in_force: Callable[[], Iterable[Limit]]) -> None:
    """Delete what has left its window, and the totals of limits that are no longer in force."""
    now = clock.now()
    TotalEntry.objects.filter(until__lt=now - _GRACE).delete()
    expired = RunningTotal.objects.filter(until__lt=now - _GRACE)
    if not expired.exists():
        return
    limits = {limit.name: limit for limit in in_force()}
    expired.exclude(name__in=list(limits)).delete()
    for name, start in list(expired.values_list("name", "start")):
        # A call has just used it, or else it is damaged and the next call will count it again.
        with contextlib.suppress(Outdated, Damaged), database.brief_transaction():
            _prune(_read(limits[name], bytes(start), now - _GRACE))


def _prune(found: GroupTotal) -> None:
    name, row = found.limit.name, found.row
    if row.start != found.group:
        return
    if found.total.open or found.first:
        found.save()
    elif row.start == EVERY_GROUP:
        found.total = Total()  # The first row always stays, but it need not remember a sum.
        found.save()
    else:
        previous, sealed = _row(found.limit, row.start, before=True)
        widened = _seal(replace(previous, end=row.end))
        if not (
            previous.end == row.start
            and queries.replace(name, previous.start, sealed, widened, None)
            and queries.remove(name, row.start, found.sealed)
        ):
            raise Outdated


def _read(limit: Limit, group: bytes, at: datetime) -> GroupTotal:
    row, sealed = _row(limit, group)
    if row.end is not None and row.end <= group:
        raise _damaged(limit, "has lost a row")
    total = Total()
    if row.start == group:
        total = Total(row.series, dict(row.open), row.added, row.last_at)
        _settle(total)

    def find(series: UUID, since: datetime) -> WindowEntry:
        for _, stored in queries.entries(series, since, 1):
            entry = _unseal(limit, WindowEntry, stored)
            if entry.series == series and entry.is_first_after(since):
                return entry
        raise _damaged(limit, "has lost an entry")

    first = total.first_after(at - limit.window, find)
    return GroupTotal(limit, group, at, total, first, row, sealed)


def _row(limit: Limit, group: bytes, *, before: bool = False) -> tuple[_Stored, str]:
    if (found := queries.covering(limit.name, group, before=before)) is None:
        raise _damaged(limit, "has lost a row")
    start, sealed = found
    row = _unseal(limit, _Stored, sealed)
    if (row.name, row.start) != (limit.name, start):
        raise _damaged(limit, "has a row that was copied from another")
    return row, sealed


def _settle(total: Total) -> None:
    """Settle each open call that an event has ended since the total was saved."""
    ended = queries.endings([(id, call.task, call.seq) for id, call in total.open.items()])
    for event in sorted(ended, key=lambda event: event.header.at):
        header, facts = event.header, event.facts
        if isinstance(facts, f.IntentFacts) and "settles" in facts.TRAITS:
            call = total.open.get(facts.intent)
            # A call that was edited between attempts is counted under its new arguments instead.
            as_sent = call is not None and header.action == call.digest
            succeeded = as_sent and isinstance(facts, f.IntentSucceeded)
            total.settle(facts.intent, header.at, succeeded=succeeded)


def _check_entries(found: GroupTotal) -> None:
    """Every stored entry of the window must be there, up to the last that the row has added."""
    limit, row = found.limit, found.row
    reached = found.at - limit.window
    if row.last_at is None or row.last_at <= reached:
        return
    for at, sealed in queries.entries(row.series, reached, None):
        entry = _unseal(limit, WindowEntry, sealed)
        if (entry.series, entry.at) != (row.series, at) or not entry.is_first_after(reached):
            raise _damaged(limit, "has lost an entry")
        reached = at
    if reached != row.last_at:
        raise _damaged(limit, "does not end with its last entry")


def _save_entries(limit: Limit, entries: Iterable[WindowEntry]) -> None:
    rows = ((entry.series, entry.at, _seal(entry), entry.at + limit.window) for entry in entries)
    while batch := list(itertools.islice(rows, _BATCH)):
        queries.add_entries(batch)


def _stored(name: str, start: bytes, end: bytes | None, total: Total) -> _Stored:
    return _Stored(
        name=name,
        start=start,
        end=end,
        series=total.series,
        open=total.open,
        added=total.added,
        last_at=total.last_at,
    )


def _seal(record: Record) -> str:
    return encryption.encrypt(encode(record).decode())


def _unseal(limit: Limit, kind: type[R], sealed: str) -> R:
    try:
        return reader(kind)(encryption.decrypt(sealed))
    except (ValueError, *Malformed):
        raise _damaged(limit, "was altered") from None


def _damaged(limit: Limit, fault: str) -> Damaged:
    return Damaged(SYSTEM, None, "table", f"the running total of {limit.title} {fault}")
