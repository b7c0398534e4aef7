"""Keeps an execution's timers in order, and records them. Only the driving thread may use it."""

import time

from counterfoil import codec
from counterfoil._runtime.pending import Heap, PendingCall
from counterfoil._runtime.timers import Timer
from counterfoil.protocol import Answer, Backend, Return


class TimerQueue:
    def __init__(self, backend: Backend, ready: Heap[PendingCall | Timer]) -> None:
        self._backend, self._ready = backend, ready
        self.waiting: Heap[Timer] = Heap()  # By deadline.
        # Those of the waiting timers that are not in the ledger, by deadline and by age.
        self.unrecorded: Heap[Timer] = Heap()
        self.unrecorded_by_age: Heap[Timer] = Heap()
        self._fired_ahead_of: dict[str, list[Timer]] = {}  # By the address of a late answer.

    def schedule(self, timers: list[Timer]) -> None:
        """Add timers. One that an earlier execution recorded keeps the deadline that it had."""
        recorded = self._backend.ready_times([timer.request() for timer in timers])
        now = time.monotonic()
        for timer in timers:
            if timer.address in recorded:
                timer.keep_deadline(now + recorded[timer.address])
            else:
                self.unrecorded.put(timer, timer.deadline)
                self.unrecorded_by_age.put(timer, timer.set_at)
            self.waiting.put(timer, timer.deadline)

    def record(self, timer: Timer) -> None:
        left = max(timer.deadline - time.monotonic(), 0.001)
        if isinstance(answer := self._backend.ask(timer.request(left)), Answer):
            self.mark_fired(timer, answer)
        self.unrecorded.discard(timer)
        self.unrecorded_by_age.discard(timer)

    def mark_fired(self, timer: Timer, answer: Answer) -> None:
        self.drop(timer)
        self._ready.put(timer, answer.order)
        if isinstance(answer, Return) and (late_call := codec.decode(answer.value)):
            self._fired_ahead_of.setdefault(late_call, []).append(timer)

    def fired_ahead_of(self, call: PendingCall) -> Timer | None:
        """The next timer that must be delivered before this answer, though recorded after it."""
        timers = [t for t in self._fired_ahead_of.get(call.request.address, ()) if t in self._ready]
        return min(timers, key=self._ready.key, default=None)

    def drop(self, timer: Timer) -> None:
        for heap in (self.waiting, self.unrecorded, self.unrecorded_by_age, self._ready):
            heap.discard(timer)
