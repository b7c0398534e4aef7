"""Tells whether an agent's code is still running, or can only wait for an input.

On an event loop this can be observed: none of the agent's callbacks is ready to run. In a thread,
or during I/O that is not recorded, it cannot. There the code counts as quiescent once it has made
no call for a grace period.
"""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any

from counterfoil._runtime import loop as loops
from counterfoil._runtime.activity import Activity
from counterfoil._runtime.pending import Message, PendingCall
from counterfoil._runtime.timers import SHORT_WAIT, Timers

POLL_INTERVAL = 0.25
"""How often waiting calls are polled while something else runs."""
THREAD_GRACE = 0.2
"""How long answers are held back for an agent's thread, which may be waiting for one of them."""
GRACE = 0.25
"""How long code that we cannot watch must make no call, before the task is suspended."""
GRACE_ON_REPLAY = 5.0
"""The same, before concluding that it will never make a call that it once made."""
GRACE_WITH_IO = 30.0
"""The same, before a sleep suspends a task that may be in the middle of unrecorded I/O."""
STUCK_AFTER = 1.0
"""How far past its deadline work must be, before a caller that blocks it stops waiting for it."""


class Quiescence:
    """Only the driving thread may use it."""

    def __init__(self, activity: Activity, timers: Timers, post: Callable[[Message], None]) -> None:
        self._activity, self._timers, self._post = activity, timers, post
        self._probes: dict[asyncio.AbstractEventLoop, object] = {}
        """Loops where the agent's code may still be running, each with its latest probe."""
        self._running_since: dict[asyncio.AbstractEventLoop, float] = {}
        self.ran_at = time.monotonic()
        self.sleep_until = 0.0  # When the backend said to ask again. Zero once the code runs.
        self.blocked: dict[asyncio.AbstractEventLoop, PendingCall] = {}  # By a plain call.
        self.busy_threads = 0  # The agent's threads that are running, and not waiting for a call.
        self._counted: set[PendingCall] = set()

    def call_began(self, call: PendingCall, *, from_own_thread: bool) -> None:
        if from_own_thread:
            self._counted.add(call)
            self.busy_threads -= 1
        if call.loop and call.mailbox:
            self.blocked[call.loop] = call

    def call_ended(self, call: PendingCall) -> None:
        if call.loop and self.blocked.get(call.loop) is call:
            del self.blocked[call.loop]
        if call in self._counted:
            self._counted.remove(call)
            self.busy_threads += 1

    def blocker(self) -> PendingCall | None:
        """The plain call that is blocking the agent's own loop."""
        loop = self._activity.loop
        return self.blocked.get(loop) if loop else None

    def mark_running(
        self, loop: asyncio.AbstractEventLoop | None, first: Message | None = None
    ) -> None:
        """Note that the code is running. On a loop, run `first`, and then probe for quiescence."""
        self.ran_at, self.sleep_until = time.monotonic(), 0.0
        if loop is None:
            return
        if loop not in self._probes:
            self._running_since[loop] = self.ran_at
        self._probes[loop] = probe = object()

        def settled() -> None:
            if self._probes.get(loop) is probe:
                del self._probes[loop], self._running_since[loop]

        def begin() -> None:
            if first:
                first()
            if self._probes.get(loop) is probe:  # Otherwise a later probe will do it.
                loops.when_quiet(self._activity.is_agent_code, lambda: self._post(settled))

        loops.call_soon(loop, begin)

    def time_to_wait(self) -> float:
        """Seconds until the code may be quiescent, or zero if it is."""
        if self.blocker():
            return 0
        for loop, since in self._running_since.items():
            # A loop that does not answer may be blocked, waiting for an external call.
            is_stuck = self._activity.external_calls and time.monotonic() > since + STUCK_AFTER
            if loop.is_running() and not (is_stuck or loop in self.blocked):
                return POLL_INTERVAL
        if self.busy_threads:
            return max(self.ran_at + THREAD_GRACE - time.monotonic(), 0)
        return 0

    def grace_period(self, calls: list[PendingCall], now: float, *, replaying: bool) -> float:
        """How long the code must be quiescent before we conclude that it can do nothing more."""
        activity = self._activity
        sleeps = [t.deadline - now for t in self._timers.real.copy() if t.kind == "sleep"]
        if sleeps and (replaying or now - self.ran_at + min(sleeps) < SHORT_WAIT):
            return GRACE_WITH_IO  # A library is about to wake from a sleep that is not recorded.
        unwatched = any(call.unwatched for call in calls)
        if calls and not replaying:
            return GRACE if unwatched else 0
        if activity.loop is None or self._waits_only_for_us():
            return GRACE_ON_REPLAY if unwatched else 0
        # Some task waits for a bare future: an event or a queue, or else unrecorded I/O.
        if activity.owns_loop and not (self._timers.real or _has_io(activity.loop)):
            return GRACE_ON_REPLAY if unwatched else SHORT_WAIT
        timers = list(self._timers.scheduled)
        if calls:
            return GRACE_WITH_IO if timers else GRACE_ON_REPLAY
        return GRACE_WITH_IO if any(timer.kind == "sleep" for timer in timers) else math.inf

    def _waits_only_for_us(self) -> bool:
        """Whether every task waits for a call, a recorded timer or other tasks."""
        activity = self._activity
        ours = {timer.wakes for timer in list(self._timers.scheduled)} | {*activity.awaiting.copy()}
        tasks: list[Any] = [task for task in (activity.main, *activity.tasks.copy()) if task]
        return all(
            waiter in ours or isinstance(waiter, asyncio.Task) or hasattr(waiter, "_children")
            for waiter in (task._fut_waiter for task in tasks if not task.done())
        )


def _has_io(loop: asyncio.AbstractEventLoop) -> bool:
    return not isinstance(loop, loops.Loop) or loop.has_io()
