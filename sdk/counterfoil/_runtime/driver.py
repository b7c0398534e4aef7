"""Moves a pass's calls and timers on, and hands their answers to the agent's code.

The code gets one answer or one fired timer at a time, only when it has gone still, and in the
order that the ledger has them. A replay does the same from the same ledger, so even code that races
its calls takes the same path again. `_move` is the whole rule, in order of priority.
`Stillness` tells it when the code has gone still.

Work that has begun belongs to the driver and not to its caller. It is finished and reported whether
the caller is cancelled, a sibling fails, or the task must stop.

One thread drives at a time, and only it touches this state. Others post messages. The driving is
done by a thread that would otherwise be idle: a caller who blocks, or our own loop between its
turns. So a worker's main thread, which keeps a database connection, does nearly all of it. A thread
is started for the purpose only where neither will do, as for a remote application's loop.
"""

import asyncio
import contextlib
import functools
import hashlib
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from counterfoil import codec
from counterfoil._errors import ResultNotStored, Suspended
from counterfoil._runtime import loop as loops
from counterfoil._runtime.context import inside
from counterfoil._runtime.jobs import Agenda, Job, Reply, Withdrawn
from counterfoil._runtime.quiescence import LOOK_EVERY, STUCK_AFTER, Stillness
from counterfoil._runtime.timers import SHORT, Timer
from counterfoil.protocol import (
    Answer,
    Operation,
    Parked,
    Raise,
    Report,
    Return,
    Run,
    ToolCall,
    Work,
)

if TYPE_CHECKING:
    from counterfoil._runtime.scheduler import Scheduler

Message = Callable[[], object]

MOST_AT_ONCE = 256
MOST_GUESSES = 1000
"""How many unrecorded timers in a row may fire, in the hope of reaching a recorded call."""


class Driver:
    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler, self._backend = scheduler, scheduler.backend
        self.backend_lock = threading.Lock()
        self._inbox: SimpleQueue[Message] = SimpleQueue()
        self._driving = threading.Lock()
        self._pause_until = 0.0
        self.outsiders: set[Job] = set()
        """Calls from threads and loops that are not the agent's. The agent's loop may be blocked
        waiting for them, so they cannot count on it."""

        # A job is in `_jobs` throughout, and in one of the six that follow.
        self._jobs: dict[str, Job] = {}
        self._new: deque[Job | Timer] = deque()
        self._unasked: Agenda[Job] = Agenda()
        """By the time at which each could first go on."""
        self._parked: dict[Job, None] = {}
        self._premature: dict[Job, None] = {}
        """New calls, which wait until the code has made all its old ones again."""
        self._working: dict[Job, float] = {}
        """With the deadline of each one's work."""
        self._answered: Agenda[Job | Timer] = Agenda()
        """By their order in the ledger."""

        self._finished: deque[tuple[Job, Work, Report]] = deque()
        self._cancelled: deque[Job] = deque()
        self._withdrawn: deque[Job] = deque()
        self._undated: dict[Job, None] = {}

        self._timers: Agenda[Timer] = Agenda()
        self._unstarted: Agenda[Timer] = Agenda()
        """Timers of which the ledger has nothing, by deadline. `_young` has them by age."""
        self._young: Agenda[Timer] = Agenda()
        self._overtakers: dict[str, deque[Timer]] = {}
        """Timers that fired ahead of the answer at an address."""
        self._guesses = 0
        self._lag: float | None = None
        """How far behind the present the code is, while it catches up on what happened in its
        absence. None until it has been given the first such thing."""

        self._code = Stillness(scheduler, self.post)
        self._looked_at = self._polled_at = time.monotonic()
        self._napping_until = 0.0
        self._may_catch_up = self._cannot_fire = False

        self.stopped: BaseException | None = None
        """Why no call can start any more."""
        self._wound_down = False
        self.leaving = False
        """The agent's code has ended, and the message that says so is on its way."""
        self.ending = False
        """It stopped only because the agent's code has ended."""
        self._end: tuple[Future[None], bool] | None = None

    # Who drives

    def post(self, message: Message) -> None:
        self._inbox.put(message)
        self._find_driver()

    def post_and_drive(self, message: Message, until: Callable[[], bool]) -> None:
        """Returns at once if another thread is driving."""
        self._inbox.put(message)
        if self._driving.acquire(blocking=False):
            self._drive(until)

    def between_turns(self) -> float:
        """Make one move, on our own loop's thread. Returns how long the loop may sleep."""
        if self._inbox.empty() and (left := self._pause_until - time.monotonic()) > 0:
            return left
        if not self._driving.acquire(blocking=False):
            return math.inf  # That thread wakes the loop when it stops.
        try:
            with loops.hide_running_loop():
                pause = self._step()
            self._pause_until = time.monotonic() + pause
            return pause
        finally:
            self._driving.release()
            if self.outsiders:
                self._find_driver()

    def _loop_drives(self) -> bool:
        return self._scheduler.owns_loop and not self.outsiders

    def _find_driver(self) -> None:
        if self._loop_drives():
            self._pause_until = 0.0
            if (loop := self._scheduler.loop) and loops.running() is not loop:
                loops.tell(loop, lambda: None)
        elif self._driving.acquire(blocking=False):
            with inside(None):
                loops.start_thread(
                    lambda: self._drive(lambda: self._is_idle() or self._loop_drives())
                )

    def _is_idle(self) -> bool:
        """Whether nothing needs doing until a message comes. Running work ends with one."""
        if self.stopped:
            is_owed = self._jobs or self._withdrawn or self._end or self._finished
            return self._wound_down and not is_owed and self._inbox.empty()
        queues = self._new, self._finished, self._cancelled, self._withdrawn
        agendas = self._unasked, self._answered, self._timers
        waiting = self._parked or self._premature or any(agenda.first() for agenda in agendas)
        return not (self._end or any(queues) or waiting) and self._inbox.empty()

    def _drive(self, until: Callable[[], bool]) -> None:
        try:
            pause = 0.0
            while not until():
                with contextlib.suppress(Empty):
                    if pause > 0:
                        self._inbox.get(timeout=min(pause, 60))()
                pause = self._step()
        finally:
            is_idle = self._is_idle()
            self._driving.release()
            if self._loop_drives() or not (is_idle and self._inbox.empty()):
                self._find_driver()

    def _step(self) -> float:
        while not self._inbox.empty():
            self._inbox.get()()
        try:
            with self.backend_lock:
                return self._move()
        except BaseException as error:
            self.stop(error)
            return 0

    # Messages

    def add(self, job: Job, *, busy: bool = False) -> None:
        """`busy` says that the caller is one of the threads that `count_threads` counts."""
        self._jobs[job.request.address] = job
        self._new.append(job)
        self._code.begins(job, busy=busy)
        self._stir(None if job.mailbox else job.loop)

    def finished(self, job: Job, work: Work, report: Report) -> None:
        self._finished.append((job, work, report))

    def cancel(self, job: Job) -> None:
        self._cancelled.append(job)
        self._stir(job.loop)

    def forget(self, job: Job) -> None:
        self._working.pop(job, None)
        self._remove(job)

    def add_timer(self, timer: Timer) -> None:
        self._new.append(timer)
        self._stir(self._scheduler.loop)

    def drop_timer(self, timer: Timer) -> None:
        for agenda in (self._timers, self._unstarted, self._young, self._answered):
            agenda.discard(timer)

    def count_threads(self, change: int) -> None:
        self._code.busy_threads += change
        self._stir(self._scheduler.loop)

    def stop(self, why: BaseException) -> None:
        if self.stopped is None:
            self.stopped, self._wound_down = why, False
            if loop := self._scheduler.loop:
                loops.tell(loop, functools.partial(self._unwind_if_ours, why))
        elif self.ending and why is not self.stopped:
            self.stopped, self.ending = why, False

    def _unwind_if_ours(self, why: BaseException) -> None:
        # A remote application hears of it only once all running work has been reported.
        if self._scheduler.owns_loop:
            self._scheduler.unwind(why)

    def end(self, quiet: "Future[None]", *, report: bool = True) -> None:
        """The agent's code has ended. `quiet` is set once no work is running."""
        self._end = quiet, report

    def resume(self) -> BaseException | None:
        """Plain code goes on after `cf.parallel`. Returns why it cannot, if it cannot."""
        with self.backend_lock:
            if self.ending:
                self.stopped, self.ending = None, False
            return self.stopped

    # The rule

    def _move(self) -> float:
        """Do one thing. Returns how long nothing more can be done, unless a message comes."""
        if self._finished:
            return self._report(*self._finished.popleft())
        if self.stopped or self._end:
            return self._wind_down()
        if pause := math.inf if self.leaving else self._code.time_to_wait(bool(self.outsiders)):
            return pause
        self._take_in()
        if job := self._code.blocker():
            return self._serve_blocker(job)
        if self._withdrawn:
            return self._hand_over(self._withdrawn.popleft(), Withdrawn())

        timer = self._overdue_timer()
        answered, job = self._answered.first(), self._unasked.first()
        if len(self._working) >= MOST_AT_ONCE:
            job = None
        if timer and job:
            was_due_when_set = timer in self._unstarted and not timer.delay
            if was_due_when_set or self._unasked.key(job) > timer.deadline:
                job = None
        if isinstance(answered, Job):
            answered = self._overtaker(answered) or answered
        if timer and isinstance(answered, Job) and (answered.arrived or -math.inf) > timer.deadline:
            if job and isinstance(job.request, ToolCall):
                return self._ask(job, timer)
            if not self._cannot_fire:
                return self._fire(timer, ahead_of=answered)
        elif answered:
            return self._deliver(answered, timer)
        elif job:
            return self._ask(job, timer)
        elif timer and not self._cannot_fire:
            left = timer.deadline + (self._lag or 0) - time.monotonic()
            return left if self._working and left > 0 else self._fire(timer)
        return self._wait()

    def _stir(self, loop: asyncio.AbstractEventLoop | None, first: Message | None = None) -> None:
        self._napping_until = 0.0
        self._code.stir(loop, first)

    def _take_in(self) -> None:
        """Learn all that can be learnt without starting anything."""
        timers = []
        while self._new:
            new = self._new.popleft()
            if isinstance(new, Job):
                if not new.done and not self._recall(new):
                    self._queue(new, time.monotonic() - (self._lag or 0))
                    self._may_catch_up = True
            elif not new.over:
                if answer := self._backend.recall(new.request()):
                    self._note_fired(new, answer)
                else:
                    timers.append(new)
        if timers:
            self._schedule(timers)
        while self._cancelled:
            self._abandon(self._cancelled.popleft())
        for address in self._backend.newly_answered():
            job = self._jobs.get(address)
            if job and not job.answer and job not in self._working:
                self._recall(job)

    def _serve_blocker(self, job: Job) -> float:
        """A plain call on the agent's loop. No other code can run until it returns."""
        if job.answer:
            return self._deliver(job, None)
        if job in self._working:
            return math.inf
        if job in self._unasked:
            return self._ask(job, None)
        now = time.monotonic()
        # A worker hands the task back, so that the work which this call blocks can finish.
        # A remote application cannot, so it waits until that work is surely stuck.
        if not self._scheduler.owns_loop and self._has_live_work(now):
            return self._poll(now)
        return self._suspend([job.request.address])

    # Calls

    def _recall(self, job: Job) -> bool:
        try:
            answer = self._backend.recall(job.request)
        except Exception as error:
            self._hand_over(job, error)
            return True
        if answer:
            self._note_answer(job, answer)
        return answer is not None

    def _queue(self, job: Job, at: float) -> None:
        self._unasked.put(job, at)
        self._undated[job] = None

    def _unlist(self, job: Job) -> None:
        self._unasked.discard(job)
        for jobs in (self._parked, self._premature, self._undated):
            jobs.pop(job, None)

    def _note_answer(self, job: Job, answer: Answer) -> None:
        self._unlist(job)
        job.answer, job.arrived = answer, None
        self._answered.put(job, answer.order)
        self._undated[job] = None
        self._may_catch_up = True
        if job.effect and _had_effect(answer):
            self._scheduler.losses.recorded(job.effect)

    def _ask(self, job: Job, timer: Timer | None) -> float:
        self._report_losses()
        self._catch_up(self._unasked.key(job), timer)
        self._unlist(job)
        try:
            move = self._backend.ask(job.request)
        except Exception as error:
            return self._hand_over(job, error)
        if isinstance(move, Answer):
            self._note_answer(job, move)
            return 0
        if isinstance(move, Parked) and move.on_replay:
            self._premature[job] = None
            return 0
        self._may_catch_up = True
        if job.effect and isinstance(move, Parked | Run):
            self._scheduler.losses.recorded(job.effect)
        if isinstance(move, Parked):
            self._parked[job] = None
            self._polled_at = time.monotonic()  # Or a slow backend would be polled without pause.
        else:
            self._start(job, move)
        return 0

    def _start(self, job: Job, work: Work) -> None:
        assert not isinstance(job.request, Operation)
        self._working[job] = time.monotonic() + job.request.timeout
        if job.mailbox:
            job.mailbox.put(work)
            return

        def perform() -> None:
            try:
                with loops.serve(job.loop):
                    self.post(functools.partial(self.finished, job, work, job.perform(work)))
            except BaseException as error:
                self.post(functools.partial(self._fail_work, job, error))

        assert job.context
        job.context.copy().run(loops.start_thread, perform)

    def _fail_work(self, job: Job, error: BaseException) -> None:
        self._working.pop(job, None)
        self.stop(error)

    def _report(self, job: Job, work: Work, report: Report) -> float:
        self._working.pop(job, None)
        self._napping_until = 0.0
        self._backend.report(job.request, work, report)
        if not (job.done or self.stopped or self._recall(job)):
            self._queue(job, job.arrived or time.monotonic() - (self._lag or 0))
        return 0

    def _abandon(self, job: Job) -> None:
        if job.done or (isinstance(job.request, ToolCall) and _had_effect(job.answer)):
            return
        if self._backend.abandon(job.request):
            if job in self._parked:  # It was sent, and giving up may have settled it.
                self._unlist(job)
                self._queue(job, time.monotonic())
        elif isinstance(job.request, ToolCall):
            if job.effect:
                job.effect.on_record = False  # It had no effect, so there is none to lose.
            self._remove(job)
            self._withdrawn.append(job)
        else:
            self._remove(job)

    def _report_losses(self) -> None:
        while addresses := self._scheduler.losses.take():
            # The address follows from the calls, since another pass may group them otherwise.
            name = hashlib.sha256(" ".join(addresses).encode()).hexdigest()[:16]
            address = f"{addresses[0].partition('/')[0]}/lost/0+lost.{name}"
            options = codec.encode({"calls": addresses})
            request = Operation(address, "lose_sight", codec.encode({}), options)
            if isinstance(self._backend.recall(request) or self._backend.ask(request), Parked):
                self._scheduler.losses.put_back(addresses)  # A remote task has let its lease go.
                return

    def _remove(self, job: Job) -> None:
        job.done = True
        self._unlist(job)
        self._answered.discard(job)
        self._jobs.pop(job.request.address, None)
        self._code.ends(job)

    def _deliver(self, what: Job | Timer, timer: Timer | None) -> float:
        self._guesses = 0
        if not self._backend.is_behind():
            self._scheduler.timers.caught_up()
        if isinstance(what, Timer):
            self.drop_timer(what)
            self._stir(self._scheduler.loop, what.fire)
            return 0
        if what.arrived:
            self._catch_up(what.arrived, timer)
        assert what.answer
        return self._hand_over(what, what.answer)

    def _hand_over(self, job: Job, reply: Reply) -> float:
        self._remove(job)

        def wake() -> None:
            job.reply = reply
            if job.waiter and not job.waiter.done():
                job.waiter.set_result(None)

        self._stir(job.loop, None if job.mailbox else wake)
        if job.mailbox:
            job.mailbox.put(reply)
        return 0

    # Timers

    def _schedule(self, timers: list[Timer]) -> None:
        """A timer that an earlier pass put on record keeps the deadline that it had then."""
        recorded = self._backend.ready_times([timer.request() for timer in timers])
        now = time.monotonic()
        for timer in timers:
            if timer.address in recorded:
                timer.keep_deadline(now + recorded[timer.address])
            else:
                self._unstarted.put(timer, timer.deadline)
                self._young.put(timer, timer.set_at)
            self._timers.put(timer, timer.deadline)

    def _overdue_timer(self) -> Timer | None:
        """The first timer, if it is due. What happened before its deadline goes ahead of it, so
        this also finds out when each waiting call got its approval, signal or answer."""
        timer = self._timers.first()
        if not timer or timer.deadline > time.monotonic() or self._backend.is_behind():
            return None
        if self._jobs and self._looked_at < timer.deadline:
            self._look()
            self._take_in()
        if self._undated:
            jobs, self._undated = self._undated, {}
            times, now = self._backend.ready_times([job.request for job in jobs]), time.monotonic()
            for job in jobs:
                if job.request.address in times:
                    job.arrived = now + times[job.request.address]
                    if job in self._unasked:
                        self._unasked.put(job, min(job.arrived, now))
        return timer

    def _catch_up(self, moment: float, timer: Timer | None) -> None:
        """The code goes on from that moment, with as long left as an unbroken run would have had.
        So a deadline is not missed merely because no worker was there in time."""
        if timer is None:
            self._lag = 0.0
            return
        lag = max(time.monotonic() - max(moment, timer.deadline - timer.delay), 0)
        self._lag = lag if self._lag is None else min(self._lag, lag)

    def _fire(self, timer: Timer, ahead_of: Job | None = None) -> float:
        answer = self._backend.ask(timer.request(0, ahead_of.request.address if ahead_of else None))
        if isinstance(answer, Answer):
            self._catch_up(timer.deadline, timer)
            self._note_fired(timer, answer)
        else:
            self._cannot_fire = True  # Until a remote task has its lease again.
        return 0

    def _note_fired(self, timer: Timer, answer: Answer) -> None:
        self.drop_timer(timer)
        self._answered.put(timer, answer.order)
        if isinstance(answer, Return) and (late := codec.decode(answer.value)):
            self._overtakers.setdefault(late, deque()).append(timer)

    def _overtaker(self, job: Job) -> Timer | None:
        timers = [t for t in self._overtakers.get(job.request.address, ()) if t in self._answered]
        return min(timers, key=self._answered.key, default=None)

    def _put_on_record(self, timer: Timer) -> None:
        left = max(timer.deadline - time.monotonic(), 0.001)
        if isinstance(move := self._backend.ask(timer.request(left)), Answer):
            self._note_fired(timer, move)
        self._unstarted.discard(timer)
        self._young.discard(timer)

    def _guess(self, timer: Timer) -> float:
        """The code cannot reach its recorded calls, and the ledger has nothing of this timer. It
        must have fired before timers were recorded, or before the fork that this task began as."""
        self._guesses += 1
        self.drop_timer(timer)
        self._stir(self._scheduler.loop, timer.fire)
        return 0

    # Waiting

    def _wait(self) -> float:
        """Nothing can be handed over or asked for. Let time pass, or suspend the task."""
        now, behind = time.monotonic(), self._backend.is_behind()
        if self._premature and self._may_catch_up and not behind:
            self._may_catch_up = False
            self._ask_again(self._premature)
            return 0
        timer = self._timers.first()
        if not (timer or self._parked or self._premature):
            return math.inf
        if behind:
            timer = self._unstarted.first() if self._guesses < MOST_GUESSES else None
            if timer and timer.deadline <= now:
                return self._guess(timer)
        due_in = timer.deadline - now if timer and not self._cannot_fire else math.inf
        if self._napping_until > now:
            return min(self._napping_until - now, due_in)
        if self._napping_until:
            return self._wake()

        calls = [*self._parked, *self._premature]
        is_busy = self._code.busy_threads or due_in < SHORT or self._has_live_work(now)
        if is_busy or now < self._code.stirred_at + self._code.patience(calls, now, behind=behind):
            # A deadline must survive a crash during a long step, but a quick one writes nothing.
            old = None if behind or not self._jobs else self._young.first()
            if old and now >= old.set_at + SHORT:
                self._put_on_record(old)
                return 0
            return min(self._poll(now), due_in)
        if behind and timer:
            return self._guess(timer)
        self._report_losses()
        addresses = [job.request.address for job in calls]
        if not self._premature and (first := self._timers.first()):
            while not behind and (unstarted := self._unstarted.first()):
                self._put_on_record(unstarted)
            self._put_on_record(first)
            addresses.append(first.address)
        return 0 if self._answered.first() and not self._cannot_fire else self._suspend(addresses)

    def _has_live_work(self, now: float) -> bool:
        """A plain call blocks its loop, where a sibling's coroutine can then never end."""
        if not self._code.blocked:
            return bool(self._working)
        return any(now < deadline + STUCK_AFTER for deadline in self._working.values())

    def _poll(self, now: float) -> float:
        if not (self._parked or self._premature):
            return LOOK_EVERY
        if now < self._polled_at + LOOK_EVERY:
            return self._polled_at + LOOK_EVERY - now
        self._look()
        return 0

    def _look(self) -> None:
        self._looked_at = self._polled_at = time.monotonic()
        self._backend.refresh()
        self._ask_again(self._parked)
        if not self._backend.is_behind():
            self._ask_again(self._premature)

    def _ask_again(self, jobs: dict[Job, None]) -> None:
        now = time.monotonic()
        for job in jobs:
            job.arrived = None
            self._queue(job, now)
        jobs.clear()

    def _suspend(self, addresses: list[str]) -> float:
        """The backend lets go of the task, or else says how long to nap."""
        now = time.monotonic()
        if self._napping_until > now:
            return self._napping_until - now
        if not self._napping_until and (nap := self._backend.wait(addresses)):
            self._napping_until = time.monotonic() + nap
            self._lag = None
            return 0
        return self._wake()

    def _wake(self) -> float:
        self._napping_until, self._cannot_fire = 0.0, False
        self._ask_again(self._parked)
        self._ask_again(self._premature)
        return 0

    # The end

    def _wind_down(self) -> float:
        if self.stopped is None:
            assert self._end
            if self._end[1]:
                self._cancelled.extend(self._jobs.values())
                self._take_in()
                self._report_losses()
            self.ending = True
            self.stop(Suspended())
        assert self.stopped
        self._new.clear()
        self._cancelled.clear()
        while timer := self._timers.first() or self._answered.first():
            self.drop_timer(timer)  # type: ignore[arg-type]
        # Work past its deadline is in doubt already, and may never end.
        left = max(self._working.values(), default=0) - time.monotonic()
        is_quiet = not self._working or (left <= 0 and not self._scheduler.owns_loop)
        for job in list(self._jobs.values() if is_quiet else self._code.blocked.values()):
            if not (job.mailbox and job in self._working):
                self._hand_over(job, self.stopped)
        if not is_quiet:
            return left if left > 0 else math.inf
        self._wound_down = True
        while self._withdrawn:
            self._hand_over(self._withdrawn.popleft(), self.stopped)
        if (loop := self._scheduler.loop) and not self._scheduler.owns_loop:
            loops.tell(loop, functools.partial(self._scheduler.unwind, self.stopped))
        if self._end:
            (quiet, _), self._end = self._end, None
            quiet.set_result(None)
        return math.inf


def _had_effect(answer: Answer | None) -> bool:
    return answer.code == ResultNotStored.code if isinstance(answer, Raise) else answer is not None
