"""Works the register out again from the events, for `verify`. Call these in its snapshot.

Encryption stops a row from being forged, but not from being deleted or put back from an old copy.
So the entries are compared with the events, and the marks and the tallies with the entries.
"""

from collections.abc import Collection, Iterator
from uuid import UUID

from ledger.format.events import SYSTEM, Damaged
from ledger.format.streams import by_key
from ledger.store.database import stream
from workers.models import RegisterEntry
from workers.register import filling, tallies
from workers.register.entries import Entry
from workers.register.keeping import FOLLOWER
from workers.register.tallies import TallyKey

_ENTRIES = "SELECT id, encrypted FROM workers_registerentry ORDER BY id"
_MARKS = """
SELECT intent, name, since, until, agent, tool, requested_at FROM workers_registermark
 ORDER BY intent"""
_TALLIES = "SELECT since, agent, requested, until, encrypted FROM workers_registertally"


def faults_in_entries(low: UUID, high: UUID, damaged: Collection[UUID]) -> Iterator[Damaged]:
    """One fault for each task in this range whose entries are not what its events give.

    The `damaged` tasks have been reported already, and their events are nothing to go by.
    """
    rows = RegisterEntry.objects.filter(task__range=(low, high))
    stored = {
        (task, id): tallies.decrypt(Entry, bytes(encrypted))
        for task, id, encrypted in rows.values_list("task", "id", "encrypted")
    }
    fresh: dict[UUID, Entry] = {}
    filling.apply(fresh, FOLLOWER.handled(low, high))
    expected = {(entry.task, entry.id): entry for entry in fresh.values()}
    for place, entry in expected.items():
        if old := stored.get(place):  # After an erasure, nothing else knows this.
            entry.has_no_amount = old.has_no_amount
    filling.read_amounts(expected.values())
    wrong = stored.keys() - expected.keys()
    wrong |= {place for place, entry in expected.items() if stored.get(place) != entry}
    for task, call in dict(sorted(wrong)).items():
        if task not in damaged:
            detail = f"the register's entry for call {call} is not what the events say"
            yield Damaged(task, None, "table", detail)


def faults_in_figures() -> Iterator[Damaged]:
    """The marks and the tallies that do not follow from the entries."""
    balance, wrong_marks = tallies.TallyChanges(), 0
    for id, (rows, marks) in by_key(stream(_ENTRIES), stream(_MARKS)):
        expected = set()
        for _, encrypted in rows:
            if entry := tallies.decrypt(Entry, encrypted):
                balance.count(entry, -1)
                of_call = entry.agent, entry.tool, entry.requested_at
                expected = {(id, *mark, *of_call) for mark in entry.marks()}
        wrong_marks += set(marks) != expected
    if wrong_marks:
        yield _fault(f"lists calls under the wrong figures ({wrong_marks:,} in all)")

    altered = set()
    for *place, encrypted in stream(_TALLIES):
        key = TallyKey(*place)
        if (lines := tallies.intact_lines(key, encrypted)) is None:
            altered.add(key)
        for line in lines or ():
            if line[0] != tallies.DAMAGED:  # No entry gives this line. The page reports it.
                balance.of(key).add(*line)
    for since, agent in sorted({key[:2] for key in (*altered, *balance.uneven())}):
        yield _fault(f"has wrong counts or sums for agent {agent[:100]!r} on {since}")

    if FOLLOWER.backlog() < 0:
        yield _fault("has its cursor past the end of the log, so it would skip events")


def _fault(what: str) -> Damaged:
    return Damaged(SYSTEM, None, "table", f"the register {what}")
