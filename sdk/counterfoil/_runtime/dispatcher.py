"""Decides what an execution does next. Each `step` does the first of these that it can:

1. Record work that has finished.
2. Look up new calls and timers in the history, and withdraw calls whose callers were cancelled.
3. Deliver the earliest recorded answer or fired timer.
4. Report the calls whose results the code has lost, and ask the backend about the next call.
   An overdue timer goes before any call whose approval, signal or answer came after its deadline.
5. Record the pending timers, and suspend the task.

All but the first wait until the code is quiescent. A method that returns a float returns the
seconds for which nothing more can be done, unless a message comes.
"""

import functools
import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from counterfoil._errors import Suspended
from counterfoil._runtime import loop as loops
from counterfoil._runtime.activity import Activity
from counterfoil._runtime.call_queue import CallQueue, is_catch_up
from counterfoil._runtime.losses import Effect
from counterfoil._runtime.pending import Message, PendingCall, Withdrawn
from counterfoil._runtime.quiescence import POLL_INTERVAL, STUCK_AFTER, Quiescence
from counterfoil._runtime.timer_queue import TimerQueue
from counterfoil._runtime.timers import SHORT_WAIT, Timer, Timers
from counterfoil.protocol import Answer, Assignment, Backend, Report, Request, ToolCall

MAX_CONCURRENT_WORK = 256
MAX_GUESSES = 1000
"""How many unrecorded timers in a row may fire, in the hope of reaching a recorded call."""


class Dispatcher:
    def __init__(
        self, backend: Backend, activity: Activity, clock: Timers, post: Callable[[Message], None]
    ) -> None:
        self._backend, self._activity, self._clock = backend, activity, clock
        self._code = Quiescence(activity, clock, post)
        self.calls = CallQueue(backend, activity.losses, self._code, post, self.stop)
        self.timers = TimerQueue(backend, self.calls.ready)
        self._new: deque[PendingCall | Timer] = deque()
        self._cancelled: deque[PendingCall] = deque()
        self._guesses = 0
        self._lag: float | None = None
        """How far the code is behind the present, while it catches up on what happened when no
        worker was running it. None until the first such thing has been delivered."""
        self._cannot_fire = False  # True while a remote task has no lease.

        self.stopped: BaseException | None = None  # Why no call can start any more.
        self.leaving = False  # The agent's code has ended, and the `end` message will follow.
        self.ending = False  # It has stopped only because the agent's code has ended.
        self._end: tuple[Future[None], bool] | None = None
        self._wound_down = False

    # Messages from the agent's code

    def add(self, call: PendingCall, *, from_own_thread: bool = False) -> None:
        self.calls.open[call.request.address] = call
        self._new.append(call)
        self._code.call_began(call, from_own_thread=from_own_thread)
        self._code.mark_running(None if call.mailbox else call.loop)

    def cancel(self, call: PendingCall) -> None:
        self._cancelled.append(call)
        self._code.mark_running(call.loop)

    def add_timer(self, timer: Timer) -> None:
        self._new.append(timer)
        self._code.mark_running(self._activity.loop)

    def count_threads(self, change: int) -> None:
        self._code.busy_threads += change
        self._code.mark_running(self._activity.loop)

    def stop(self, why: BaseException) -> None:
        def unwind() -> None:
            # A remote application is told later, once all running work has been recorded.
            if self._activity.owns_loop:
                self._unwind(why)

        if self.stopped is None:
            self.stopped, self._wound_down = why, False
            if loop := self._activity.loop:
                loops.call_soon(loop, unwind)
        elif self.ending and why is not self.stopped:
            self.stopped, self.ending = why, False

    def end(self, done: Future[None], *, report: bool = True) -> None:
        """Note that the agent's code has ended. `done` is set once no work is running."""
        self._end = done, report

    # Choosing the next step

    def is_idle(self) -> bool:
        """Whether nothing needs doing until a message comes. Running work ends with a message."""
        calls = self.calls
        if self._end or calls.finished or calls.withdrawn:
            return False
        if self.stopped:
            return self._wound_down and not calls.open
        if self._new or self._cancelled or calls.parked or calls.premature:
            return False
        return not (calls.unasked.first() or calls.ready.first() or self.timers.waiting.first())

    def step(self) -> float:
        calls = self.calls
        if calls.finished:
            return self._report(*calls.finished.popleft())
        if self.stopped or self._end:
            return self._wind_down()
        if self.leaving:
            return math.inf
        if pause := self._code.time_to_wait():
            return pause
        self._look_up_new()
        if blocker := self._code.blocker():
            return self._serve_blocker(blocker)
        if calls.withdrawn:
            calls.deliver(calls.withdrawn.popleft(), Withdrawn())
            return 0

        timer = self._overdue_timer()
        ready, unasked = calls.ready.first(), calls.unasked.first()
        if len(calls.working) >= MAX_CONCURRENT_WORK:
            unasked = None
        if timer and unasked:
            was_due_when_set = timer in self.timers.unrecorded and not timer.delay
            if was_due_when_set or calls.unasked.key(unasked) > timer.deadline:
                unasked = None
        if isinstance(ready, PendingCall):
            ready = self.timers.fired_ahead_of(ready) or ready
        if timer and isinstance(ready, PendingCall) and ready.came_after(timer.deadline):
            if unasked and isinstance(unasked.request, ToolCall):
                return self._ask(unasked, timer)
            if not self._cannot_fire:
                return self._fire(timer, ahead_of=ready)
        elif ready:
            return self._deliver(ready, timer)
        elif unasked:
            return self._ask(unasked, timer)
        elif timer and not self._cannot_fire:
            left = timer.deadline - self._agent_time()
            return left if calls.working and left > 0 else self._fire(timer)
        return self._wait()

    def replay_at_once(self, request: Request, effect: Effect | None) -> Answer | None:
        """Return the call's recorded answer, if nothing else could be delivered before it.

        That is what `step` would do in the end, and it makes a long replay much quicker.
        """
        if self.calls.open or self.stopped or self.leaving or not self.is_idle():
            return None
        if is_catch_up(request) or not self._backend.is_behind():
            return None
        try:
            answer = self._backend.recall(request)
        except Suspended as why:
            self.stop(why)
            return None
        if answer:
            self.calls.note_answer(effect, answer)
            self._note_delivery()
        return answer

    def _agent_time(self) -> float:
        return time.monotonic() - (self._lag or 0)

    def _report(self, call: PendingCall, work: Assignment, report: Report) -> float:
        self.calls.working.pop(call, None)
        self._code.sleep_until = 0.0
        self._backend.report(call.request, work, report)
        if not (call.done or self.stopped or self.calls.recall(call)):
            self.calls.enqueue(call, call.ready_at or self._agent_time())
        return 0

    def _look_up_new(self) -> None:
        """Learn all that can be learnt without starting anything."""
        calls, unfired = self.calls, []
        while self._new:
            new = self._new.popleft()
            if isinstance(new, PendingCall):
                if not new.done and not calls.recall(new):
                    calls.enqueue(new, self._agent_time())
                    calls.has_progressed = True
            elif not new.ended:
                if answer := self._backend.recall(new.request()):
                    self.timers.mark_fired(new, answer)
                else:
                    unfired.append(new)
        if unfired:
            self.timers.schedule(unfired)
        while self._cancelled:
            calls.abandon(self._cancelled.popleft())
        for address in self._backend.newly_answered():
            call = calls.open.get(address)
            if call and not call.answer and call not in calls.working:
                calls.recall(call)

    def _serve_blocker(self, call: PendingCall) -> float:
        """Advance a plain call that blocks the agent's loop. No other code runs until it ends."""
        if call.answer:
            return self._deliver(call, None)
        if call in self.calls.working:
            return math.inf
        if call in self.calls.unasked:
            return self._ask(call, None)
        now = time.monotonic()
        # A worker suspends the task, so that the work which this call blocks can finish.
        # A remote application cannot, so it waits until that work is certainly stuck.
        if not self._activity.owns_loop and self._has_live_work(now):
            return self._poll(now)
        return self._suspend([call.request.address])

    def _overdue_timer(self) -> Timer | None:
        """Return the first timer if it is due, having found out what happened before that."""
        timer = self.timers.waiting.first()
        if not timer or timer.deadline > time.monotonic() or self._backend.is_behind():
            return None
        if self.calls.open and self.calls.refreshed_at < timer.deadline:
            self.calls.refresh()
            self._look_up_new()
        self.calls.fetch_ready_times()
        return timer

    def _ask(self, call: PendingCall, overdue: Timer | None) -> float:
        self.calls.report_losses()
        self._continue_from(self.calls.unasked.key(call), overdue)
        self.calls.ask(call)
        return 0

    def _deliver(self, ready: PendingCall | Timer, overdue: Timer | None) -> float:
        self._note_delivery()
        if isinstance(ready, Timer):
            return self._run_timer(ready)
        if ready.ready_at:
            self._continue_from(ready.ready_at, overdue)
        assert ready.answer
        self.calls.deliver(ready, ready.answer)
        return 0

    def _note_delivery(self) -> None:
        self._guesses = 0
        if not self._backend.is_behind():
            self._clock.caught_up()

    def _continue_from(self, moment: float, overdue: Timer | None) -> None:
        """Let the code go on from a past moment, with the time that it had left then.

        Otherwise it would miss a deadline only because no worker was free in time.
        """
        if overdue is None:
            self._lag = 0.0
            return
        lag = max(time.monotonic() - max(moment, overdue.deadline - overdue.delay), 0)
        self._lag = lag if self._lag is None else min(self._lag, lag)

    def _fire(self, timer: Timer, ahead_of: PendingCall | None = None) -> float:
        answer = self._backend.ask(timer.request(0, ahead_of.request.address if ahead_of else None))
        if isinstance(answer, Answer):
            self._continue_from(timer.deadline, timer)
            self.timers.mark_fired(timer, answer)
        else:
            self._cannot_fire = True
        return 0

    def _guess(self, timer: Timer) -> float:
        """Fire an unrecorded timer, because the code cannot otherwise reach its recorded calls.

        It must have fired before timers were recorded, or in the task that this was forked from.
        """
        self._guesses += 1
        return self._run_timer(timer)

    def _run_timer(self, timer: Timer) -> float:
        self.timers.drop(timer)
        self._code.mark_running(self._activity.loop, timer.fire)
        return 0

    # Waiting

    def _wait(self) -> float:
        """Nothing can be delivered or asked for. Let time pass, or suspend the task."""
        calls, timers, code = self.calls, self.timers, self._code
        now, replaying = time.monotonic(), self._backend.is_behind()
        if calls.premature and calls.has_progressed and not replaying:
            calls.has_progressed = False
            calls.ask_again(calls.premature)
            return 0
        timer = timers.waiting.first()
        if not (timer or calls.parked or calls.premature):
            return math.inf
        if replaying:
            timer = timers.unrecorded.first() if self._guesses < MAX_GUESSES else None
            if timer and timer.deadline <= now:
                return self._guess(timer)
        due_in = timer.deadline - now if timer and not self._cannot_fire else math.inf
        if code.sleep_until > now:
            return min(code.sleep_until - now, due_in)
        if code.sleep_until:
            return self._wake()

        waiting = [*calls.parked, *calls.premature]
        is_busy = code.busy_threads or due_in < SHORT_WAIT or self._has_live_work(now)
        if is_busy or now < code.ran_at + code.grace_period(waiting, now, replaying=replaying):
            # A deadline must survive a crash during a long step, but a quick one writes nothing.
            oldest = timers.unrecorded_by_age.first() if calls.open and not replaying else None
            if oldest and now >= oldest.set_at + SHORT_WAIT:
                timers.record(oldest)
                return 0
            return min(self._poll(now), due_in)
        if replaying and timer:
            return self._guess(timer)
        if calls.stop_catching_up():
            return 0
        calls.report_losses()
        addresses = [call.request.address for call in waiting]
        if not calls.premature and (first := timers.waiting.first()):
            while not replaying and (unrecorded := timers.unrecorded.first()):
                timers.record(unrecorded)
            timers.record(first)
            addresses.append(first.address)
        return 0 if calls.ready.first() and not self._cannot_fire else self._suspend(addresses)

    def _has_live_work(self, now: float) -> bool:
        """Whether running work can still end. A coroutine cannot while a call blocks its loop."""
        if not self._code.blocked:
            return bool(self.calls.working)
        return any(now < deadline + STUCK_AFTER for deadline in self.calls.working.values())

    def _poll(self, now: float) -> float:
        if not (self.calls.parked or self.calls.premature):
            return POLL_INTERVAL
        if now < self.calls.polled_at + POLL_INTERVAL:
            return self.calls.polled_at + POLL_INTERVAL - now
        self.calls.refresh()
        return 0

    def _suspend(self, addresses: list[str]) -> float:
        """The backend either suspends the task by raising, or says how long to sleep."""
        code, now = self._code, time.monotonic()
        if code.sleep_until > now:
            return code.sleep_until - now
        if not code.sleep_until and (seconds := self._backend.wait(addresses)):
            code.sleep_until = time.monotonic() + seconds
            self._lag = None
            return 0
        return self._wake()

    def _wake(self) -> float:
        self._code.sleep_until, self._cannot_fire = 0.0, False
        self.calls.ask_again(self.calls.parked)
        self.calls.ask_again(self.calls.premature)
        return 0

    # Stopping

    def _wind_down(self) -> float:
        """Wait for running work, and then raise `stopped` in each caller that is still waiting."""
        calls, activity = self.calls, self._activity
        if self.stopped is None:
            assert self._end
            if self._end[1]:
                self._cancelled.extend(calls.open.values())
                self._look_up_new()
                calls.report_losses()
            self.ending = True
            self.stop(Suspended())
        assert self.stopped
        self._new.clear()
        self._cancelled.clear()
        while timer := self.timers.waiting.first() or calls.ready.first():
            self.timers.drop(timer)  # type: ignore[arg-type]
        # Work that is past its deadline is in doubt already, and may never end.
        left = max(calls.working.values(), default=0) - time.monotonic()
        is_done = not calls.working or (left <= 0 and not activity.owns_loop)
        for call in list(calls.open.values() if is_done else self._code.blocked.values()):
            if not (call.mailbox and call in calls.working):
                calls.deliver(call, self.stopped)
        if not is_done:
            return left if left > 0 else math.inf
        self._wound_down = True
        while calls.withdrawn:
            calls.deliver(calls.withdrawn.popleft(), self.stopped)
        if (loop := activity.loop) and not activity.owns_loop:
            loops.call_soon(loop, functools.partial(self._unwind, self.stopped))
        if self._end:
            (done, _), self._end = self._end, None
            done.set_result(None)
        return math.inf

    def _unwind(self, why: BaseException) -> None:
        """Release the code that waits, since nothing more will be recorded. Runs on its loop."""
        activity = self._activity
        timers, self._clock.scheduled = self._clock.scheduled, {}
        for timer in timers:
            timer.run_on_real_clock()
            sleeper = timer.wakes if timer.kind == "sleep" and not activity.owns_loop else None
            if sleeper and not sleeper.done() and not self.ending:
                sleeper.set_exception(why)
        if activity.owns_loop:
            for task in filter(None, [activity.main, *activity.tasks]):
                task.cancel()
