"""Tells the driver whether an agent's code is still running, or can only wait for an answer.

On a loop that can be seen. In a thread, or during I/O that is not recorded, it cannot, and the
answer is a length of time to wait.
"""

import asyncio
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from counterfoil._runtime import loop as loops
from counterfoil._runtime.jobs import Job
from counterfoil._runtime.timers import SHORT

if TYPE_CHECKING:
    from counterfoil._runtime.scheduler import Scheduler

Message = Callable[[], object]

LOOK_EVERY = 0.25
"""How often waiting calls are looked at while something else runs."""
THREAD_PATIENCE = 0.2
"""How long answers are held back for an agent's thread, which may be waiting for one of them."""
STILL = 0.25
"""How long code that we cannot watch must make no call, before the task is suspended."""
STILL_ON_REPLAY = 5.0
"""The same, before concluding that it will never make a call that it once made."""
STILL_WITH_IO = 30.0
"""The same, before a sleep suspends a task that may be in the middle of unrecorded I/O."""
STUCK_AFTER = 1.0
"""How far past its deadline work must be, before a caller that blocks it stops waiting for it."""


class Stillness:
    """That of one pass. Only the thread that drives may use it."""

    def __init__(self, scheduler: "Scheduler", post: Callable[[Message], None]) -> None:
        self._scheduler, self._post = scheduler, post
        self._stirred: dict[asyncio.AbstractEventLoop, object] = {}
        """Loops where the agent's code may still be running, each with its latest probe."""
        self._stirred_since: dict[asyncio.AbstractEventLoop, float] = {}
        self.stirred_at = time.monotonic()
        self.blocked: dict[asyncio.AbstractEventLoop, Job] = {}
        """Loops that a plain call is blocking."""
        self.busy_threads = 0
        """How many of the agent's threads are running, and not waiting for a call."""
        self._counted: set[Job] = set()

    def begins(self, job: Job, *, busy: bool) -> None:
        """Its caller starts to wait. `busy` says that the caller is one of `busy_threads`."""
        if busy:
            self._counted.add(job)
            self.busy_threads -= 1
        if job.loop and job.mailbox:
            self.blocked[job.loop] = job

    def ends(self, job: Job) -> None:
        if job.loop and self.blocked.get(job.loop) is job:
            del self.blocked[job.loop]
        if job in self._counted:
            self._counted.remove(job)
            self.busy_threads += 1

    def blocker(self) -> Job | None:
        """The plain call that is blocking the agent's own loop."""
        loop = self._scheduler.loop
        return self.blocked.get(loop) if loop else None

    def stir(self, loop: asyncio.AbstractEventLoop | None, first: Message | None = None) -> None:
        """The agent's code is running. If on a loop, find out when it has stopped."""
        self.stirred_at = time.monotonic()
        if loop is None:
            return
        if loop not in self._stirred:
            self._stirred_since[loop] = self.stirred_at
        self._stirred[loop] = probe = object()

        def still() -> None:
            if self._stirred.get(loop) is probe:
                del self._stirred[loop], self._stirred_since[loop]

        def begin() -> None:
            if first:
                first()
            if self._stirred.get(loop) is probe:  # Otherwise a later probe will do it.
                loops.when_quiet(self._scheduler.is_agent_code, lambda: self._post(still))

        loops.tell(loop, begin)

    def time_to_wait(self, has_outsiders: bool) -> float:
        """Zero if the code is still, so that it may be given an answer."""
        if self.blocker():
            return 0
        for loop, since in self._stirred_since.items():
            # A loop that does not answer may be blocked, waiting for an outsider's call.
            is_stuck = has_outsiders and time.monotonic() > since + STUCK_AFTER
            if loop.is_running() and not (is_stuck or loop in self.blocked):
                return LOOK_EVERY
        if self.busy_threads:
            return max(self.stirred_at + THREAD_PATIENCE - time.monotonic(), 0)
        return 0

    def patience(self, calls: list[Job], now: float, *, behind: bool) -> float:
        """How long the code must have been still, before we take it that it can do nothing more."""
        scheduler = self._scheduler
        sleeps = [t.deadline - now for t in scheduler.timers.real.copy() if t.kind == "sleep"]
        if sleeps and (behind or now - self.stirred_at + min(sleeps) < SHORT):
            return STILL_WITH_IO  # A library is about to wake from a sleep that is not recorded.
        unwatched = any(job.unwatched for job in calls)
        if calls and not behind:
            return STILL if unwatched else 0
        if scheduler.loop is None or self._waits_only_for_us():
            return STILL_ON_REPLAY if unwatched else 0
        # Some task waits for a bare future: an event or a queue, or else unrecorded I/O.
        if scheduler.owns_loop and not (scheduler.timers.real or _has_io(scheduler.loop)):
            return STILL_ON_REPLAY if unwatched else SHORT
        timers = scheduler.pending_timers()
        if calls:
            return STILL_WITH_IO if timers else STILL_ON_REPLAY
        return STILL_WITH_IO if any(timer.kind == "sleep" for timer in timers) else math.inf

    def _waits_only_for_us(self) -> bool:
        """Whether every task waits for a call, a recorded timer or other tasks."""
        scheduler = self._scheduler
        ours = {timer.wakes for timer in scheduler.pending_timers()} | {*scheduler.awaiting.copy()}
        tasks: list[Any] = [task for task in (scheduler.main, *scheduler.tasks.copy()) if task]
        return all(
            waiter in ours or isinstance(waiter, asyncio.Task) or hasattr(waiter, "_children")
            for waiter in (task._fut_waiter for task in tasks if not task.done())
        )


def _has_io(loop: asyncio.AbstractEventLoop) -> bool:
    return not isinstance(loop, loops.Loop) or loop.has_io()
