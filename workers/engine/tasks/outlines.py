"""Says which calls a task had settled before an event, without reading all of a long task.

An *outline* has the task's state at some event, and a short entry for each call that had its answer
by then. That is enough to show what a fork from there would keep. It holds no payload.

Whoever folds past a multiple of `STRIDE` events saves two snapshots there: the state, which
`ledger.viewing.past` also starts from, and the entries that are new since the last such point. A
watchdog does this as long tasks grow, so a page folds only the last few thousand events. Snapshots
are only a cache: if one is missing or altered, the events are folded from the first.
"""

import contextlib
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged, Event
from ledger.format.records import Record, encode
from ledger.format.state import State
from ledger.store import reading, snapshots
from ledger.store.database import brief_transaction
from ledger.store.following import Follower
from ledger.viewing import past
from workers.engine.replay.matching import Replay
from workers.engine.replay.recorded_calls import RecordedCall
from workers.engine.work import relatives

STRIDE = 2000
FOLLOWER = Follower("outlines", ())
_LEAVES_AT_ONCE = 50_000
_FIRST_MARK = 2**48
"""Entries are saved under this plus their event's number, to keep them apart from states."""


class SettledCall(NamedTuple):
    began: int
    held: UUID | None
    """The intent or the child that the call stands for."""
    is_inherited: bool


@dataclass(frozen=True)
class Outline:
    state: State
    """Older settled intents may be left out of it."""
    calls: dict[str, SettledCall]
    """The settled calls of the current continuation, by address."""


class _Entries(Record):
    previous: int
    """The event whose entries these add to, or 0 if they are complete."""
    calls: dict[str, SettledCall | None]
    unsettled: tuple[int, ...]
    """The events that give the calls which have no answer yet."""


class _NeedsEarlierCalls(Exception):
    """The event is about calls of which a snapshot keeps too little."""


def is_inherited(record: RecordedCall, replay: Replay, state: State) -> bool:
    """Whether a fork is given this call's answer."""
    is_marker = "+" in record.address and record.name not in ("timer", "clock")
    if is_marker or "/undo-" in record.address or replay.was_withdrawn(record, state):
        return False
    return replay.is_settled(record, state)


def settled_call(record: RecordedCall, replay: Replay, state: State) -> SettledCall | None:
    if not replay.is_settled(record, state):
        return None
    held = relatives.held_by(state.task, record.facts)
    return SettledCall(record.began, held, is_inherited(record, replay, state))


def at(task: UUID, seq: int) -> Outline:
    """The outline just after event `seq`. Raises `Damaged` if an event that it reads is."""
    if resumed := _Reader.resume(task, seq):
        with contextlib.suppress(Damaged, _NeedsEarlierCalls):
            return resumed.read_to(seq)
    return _Reader(task).read_to(seq)


def advance() -> bool:
    """Save the snapshots of tasks that have grown. Returns True if there may be more to do."""
    if FOLLOWER.backlog() < STRIDE:
        return False
    # The cursor moves first. If the work is then lost, the next reader of that task does it.
    with brief_transaction():
        places = FOLLOWER.take_every(STRIDE, _LEAVES_AT_ONCE)
    for task, seq in dict(places).items():
        if task != SYSTEM:
            with contextlib.suppress(Damaged):  # Verification reports it.
                at(task, seq)
    return True


def _no_part(commitment: str) -> bytes:
    raise AssertionError("An outline reads no payload.")


class _Reader:
    """Folds a task's events, and keeps its entries up to date through a `Replay`."""

    def __init__(self, task: UUID, state: State | None = None) -> None:
        self._task, self._state = task, state
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._replay = Replay(_no_part, set())
        self._is_whole = True
        """Whether the replay has every call, and not only those that a snapshot left unsettled."""
        self._forget_entries()

    def _forget_entries(self) -> None:
        self._calls: dict[str, SettledCall | None] = {}
        self._saved_at = 0

    @classmethod
    def resume(cls, task: UUID, seq: int) -> "_Reader | None":
        """A reader at the last saved point up to `seq`, if all of its snapshots are intact."""
        if seq < STRIDE or not (mark := snapshots.last_mark(task, _FIRST_MARK, _FIRST_MARK + seq)):
            return None
        start = point = mark - _FIRST_MARK
        saved = []
        while point:
            mark = _FIRST_MARK + point
            if (entries := snapshots.read(_Entries, task, mark, mark)) is None:
                return None
            saved.append(entries)
            point = entries.previous
        if not saved or (state := snapshots.latest(task, start, start)) is None:
            return None
        reader = cls(task, state)
        reader._is_whole, reader._saved_at = False, start
        for entries in reversed(saved):
            reader._calls |= entries.calls
        for number in saved[0].unsettled:
            reader._replay.note(reading.event(task, number), state)
        return reader

    def read_to(self, seq: int) -> Outline:
        done = self._state.task.seq if self._state else 0
        for mark in range(done - done % STRIDE + STRIDE, seq + 1, STRIDE):
            state, new = self._fold(mark)
            records = self._replay.records.values()
            waiting = (record for record in records if self._calls[record.address] is None)
            unsettled = sorted({n for record in waiting for n in (record.began, record.order)})
            entries = _Entries(previous=self._saved_at, calls=new, unsettled=tuple(unsettled))
            snapshots.save(state, mark, past.RECENT_CALLS)
            snapshots.write(_Entries, self._task, _FIRST_MARK + mark, encode(entries))
            self._saved_at = mark
        state, _ = self._fold(seq)
        return Outline(state, {address: call for address, call in self._calls.items() if call})

    def _fold(self, seq: int) -> tuple[State, dict[str, SettledCall | None]]:
        """Returns the state at that event, and the entries that have changed on the way."""
        state = self._state = snapshots.fold_events(self._task, self._state, seq, self._note)
        replay = self._replay
        changed = (replay.records[address] for address in replay.changed & replay.records.keys())
        new = {record.address: settled_call(record, replay, state) for record in changed}
        replay.changed.clear()
        self._calls |= new
        return state, new

    def _note(self, event: Event, state: State) -> None:
        facts = event.facts
        if isinstance(facts, f.TaskContinued):
            self._start_afresh()
        elif not self._is_whole:
            if isinstance(facts, f.CallsLost):
                return  # It changes no entry.
            if isinstance(facts, f.TaskRetried | f.CallReused) or self._reopens(facts):
                raise _NeedsEarlierCalls
        self._replay.note(event, state)
        if isinstance(facts, f.CallReused):
            self._replay.changed.add(facts.address)
        elif isinstance(facts, f.TaskRetried):  # It takes calls away, so list the rest anew.
            self._forget_entries()
            self._replay.changed.update(self._replay.records)

    def _reopens(self, facts: f.Facts) -> bool:
        """Whether the event is at the address of a call that was settled before the snapshot."""
        if not isinstance(facts, f.CallFacts | f.IntentCreated):
            return False
        return facts.address in self._calls and facts.address not in self._replay.records
