"""Takes each call from the backend's first reply to delivery. Only the driving thread may use it.

A call is in `open` until it is delivered. The dispatcher first looks it up in the history, and from
then on it is also in one of these:

    unasked    The backend must be asked about it. Ordered by when it could first go on.
    parked     It waits for something outside, such as an approval.
    premature  It is new, and waits until the code has repeated all of its recorded calls.
    working    Its step, tool or hook is running. The value is the deadline of that work.
    ready      It has an answer. Ordered as in the ledger, together with the timers that fired.
"""

import functools
import hashlib
import time
from collections import deque
from collections.abc import Callable

from counterfoil import codec
from counterfoil._errors import ResultNotStored
from counterfoil._runtime import loop as loops
from counterfoil._runtime.losses import Effect, Losses
from counterfoil._runtime.pending import Heap, Message, PendingCall, Reply
from counterfoil._runtime.quiescence import Quiescence
from counterfoil._runtime.timers import Timer
from counterfoil._variables import setting
from counterfoil.protocol import (
    Answer,
    Assignment,
    Backend,
    Operation,
    Parked,
    Raise,
    Report,
    Request,
    Return,
    Run,
    ToolCall,
)

CATCH_UP = "catch_up"
"""An operation that no backend sees. It returns once the code has repeated all of its recorded
calls, or can get no further. A guard uses it before it concludes that a prompt was reworded."""
_CAUGHT_UP = Return(b"null")


class CallQueue:
    def __init__(
        self,
        backend: Backend,
        losses: Losses,
        quiescence: Quiescence,
        post: Callable[[Message], None],
        stop: Callable[[BaseException], None],
    ) -> None:
        self._backend, self._losses, self._quiescence = backend, losses, quiescence
        self._post, self._stop = post, stop
        self.open: dict[str, PendingCall] = {}
        self.unasked: Heap[PendingCall] = Heap()
        self.parked: dict[PendingCall, None] = {}
        self.premature: dict[PendingCall, None] = {}
        self.working: dict[PendingCall, float] = {}
        self.ready: Heap[PendingCall | Timer] = Heap()
        self.finished: deque[tuple[PendingCall, Assignment, Report]] = deque()  # Not yet recorded.
        self.withdrawn: deque[PendingCall] = deque()  # Never sent. Their callers wait to hear so.
        self.has_progressed = False  # Since the premature calls were last asked about.
        self.refreshed_at = self.polled_at = time.monotonic()
        self._undated: dict[PendingCall, None] = {}

    def recall(self, call: PendingCall) -> bool:
        """Look for the call's answer in the history. Return False if there is none yet."""
        if is_catch_up(call.request):
            return False
        try:
            answer = self._backend.recall(call.request)
        except Exception as error:
            self.deliver(call, error)
            return True
        if answer:
            self._mark_answered(call, answer)
        return answer is not None

    def enqueue(self, call: PendingCall, at: float) -> None:
        self.unasked.put(call, at)
        self._undated[call] = None

    def ask(self, call: PendingCall) -> None:
        self._dequeue(call)
        reply: Answer | Assignment | Parked
        try:
            if is_catch_up(call.request):
                reply = Parked(on_replay=True) if self._backend.is_behind() else _CAUGHT_UP
            else:
                reply = self._backend.ask(call.request)
        except Exception as error:
            self.deliver(call, error)
            return
        if isinstance(reply, Answer):
            self._mark_answered(call, reply)
        elif isinstance(reply, Parked) and reply.on_replay:
            self.premature[call] = None
        else:
            self.has_progressed = True
            if call.effect and isinstance(reply, Parked | Run):
                self._losses.recorded(call.effect)
            if isinstance(reply, Parked):
                self.parked[call] = None
                self.polled_at = time.monotonic()  # Or a slow backend would be polled nonstop.
            else:
                self._start(call, reply)

    def ask_again(self, calls: dict[PendingCall, None]) -> None:
        now = time.monotonic()
        for call in calls:
            call.ready_at = None
            self.enqueue(call, now)
        calls.clear()

    def stop_catching_up(self) -> bool:
        """The code can get no further. Answer each `CATCH_UP`, and say whether there was any."""
        if any("+" in call.request.address for call in self.parked):
            return False  # A guard waits for a server or a conversation, and will then go on.
        waiting = [call for call in self.premature if is_catch_up(call.request)]
        for call in waiting:
            self._mark_answered(call, _CAUGHT_UP)
        return bool(waiting)

    def refresh(self) -> None:
        """Read what others have written, and ask again about each call that waits."""
        self.refreshed_at = self.polled_at = time.monotonic()
        self._backend.refresh()
        self.ask_again(self.parked)
        if not self._backend.is_behind():
            self.ask_again(self.premature)

    def fetch_ready_times(self) -> None:
        """Find out when each call got its approval, signal or answer, and reorder by that."""
        if not self._undated:
            return
        calls, self._undated = self._undated, {}
        times = self._backend.ready_times([call.request for call in calls])
        now = time.monotonic()
        for call in calls:
            if call.request.address in times:
                call.ready_at = now + times[call.request.address]
                if call in self.unasked:
                    self.unasked.put(call, min(call.ready_at, now))

    def _start(self, call: PendingCall, work: Assignment) -> None:
        assert not isinstance(call.request, Operation)
        self.working[call] = time.monotonic() + call.request.timeout
        if call.mailbox:
            call.mailbox.put(work)
            return

        def perform() -> None:
            try:
                with setting(loops.serving, call.loop):
                    self._post(functools.partial(self.finish, call, work, call.perform(work)))
            except BaseException as error:
                self._post(functools.partial(fail, error))

        def fail(error: BaseException) -> None:
            self.working.pop(call, None)
            self._stop(error)

        assert call.context
        call.context.copy().run(loops.start_thread, perform)

    def finish(self, call: PendingCall, work: Assignment, report: Report) -> None:
        self.finished.append((call, work, report))

    def abandon(self, call: PendingCall) -> None:
        """Start nothing more for a call whose caller was cancelled."""
        if call.done or (isinstance(call.request, ToolCall) and _had_effect(call.answer)):
            return
        if not is_catch_up(call.request) and self._backend.abandon(call.request):
            if call in self.parked:  # It was sent, and giving up may have settled it.
                self._dequeue(call)
                self.enqueue(call, time.monotonic())
            return
        self._remove(call)
        if isinstance(call.request, ToolCall):
            if call.effect:
                call.effect.on_record = False  # It had no effect, so there is none to lose.
            self.withdrawn.append(call)

    def forget(self, call: PendingCall) -> None:
        self.working.pop(call, None)
        self._remove(call)

    def report_losses(self) -> None:
        """Tell the backend which results the code never saw. Ledgers call this `lose_sight`."""
        while addresses := self._losses.take():
            # The address is made from the calls, since a replay may group them differently.
            name = hashlib.sha256(" ".join(addresses).encode()).hexdigest()[:16]
            address = f"{addresses[0].partition('/')[0]}/lost/0+lost.{name}"
            options = codec.encode({"calls": addresses})
            request = Operation(address, "lose_sight", codec.encode({}), options)
            if isinstance(self._backend.recall(request) or self._backend.ask(request), Parked):
                self._losses.put_back(addresses)  # A remote task has released its lease.
                return

    def deliver(self, call: PendingCall, reply: Reply) -> None:
        self._remove(call)

        def wake() -> None:
            call.reply = reply
            if call.waiter and not call.waiter.done():
                call.waiter.set_result(None)

        self._quiescence.mark_running(call.loop, None if call.mailbox else wake)
        if call.mailbox:
            call.mailbox.put(reply)

    def _mark_answered(self, call: PendingCall, answer: Answer) -> None:
        self._dequeue(call)
        call.answer, call.ready_at = answer, None
        self.ready.put(call, answer.order)
        self._undated[call] = None
        self.note_answer(call.effect, answer)

    def note_answer(self, effect: Effect | None, answer: Answer) -> None:
        self.has_progressed = True
        if effect and _had_effect(answer):
            self._losses.recorded(effect)

    def _dequeue(self, call: PendingCall) -> None:
        self.unasked.discard(call)
        for calls in (self.parked, self.premature, self._undated):
            calls.pop(call, None)

    def _remove(self, call: PendingCall) -> None:
        call.done = True
        self._dequeue(call)
        self.ready.discard(call)
        self.open.pop(call.request.address, None)
        self._quiescence.call_ended(call)


def _had_effect(answer: Answer | None) -> bool:
    return answer.code == ResultNotStored.code if isinstance(answer, Raise) else answer is not None


def is_catch_up(request: Request) -> bool:
    return isinstance(request, Operation) and request.name == CATCH_UP
