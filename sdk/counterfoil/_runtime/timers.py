"""asyncio's timers and clock, as an agent's code sees them.

A timer of the agent's own is given to the scheduler, which fires it and records that. A library's
timer stays on the loop's real clock, unless it turns out to bear on recorded calls: a timeout with
a call inside it, or a long sleep in a task that has made calls, such as a retry's backoff.
"""

import asyncio
import math
import time
import traceback
from collections.abc import Callable
from contextvars import Context
from typing import Any

from counterfoil import codec
from counterfoil._options import MAX_SECONDS
from counterfoil._runtime.activity import Activity
from counterfoil._runtime.losses import Flow
from counterfoil.protocol import Answer, Operation, Return

SHORT_WAIT = 1.0
"""Seconds. A shorter timer is waited for in the process, and a longer one is recorded."""
_NO_ARGUMENTS = codec.encode({})
_TIMEOUTS = ("_on_timeout", "_release_waiter", "_timeout", "_handle_timeout")
"""The callbacks that asyncio, anyio and async-timeout set for a timeout."""


def is_sleep(callback: object) -> bool:
    return getattr(callback, "__name__", "") == "_set_result_unless_cancelled"


class Timer(asyncio.TimerHandle):
    """What `call_later` and `call_at` return in an agent's code."""

    def __init__(
        self,
        timers: "Timers",
        when: float,
        delay: float,
        callback: Callable[..., object],
        args: tuple[Any, ...],
        context: Context | None,
    ) -> None:
        assert timers.activity.loop
        super().__init__(when, callback, args, timers.activity.loop, context)
        name = getattr(callback, "__name__", "")
        self.kind = (
            "sleep" if is_sleep(callback) else "timeout" if name in _TIMEOUTS else "callback"
        )
        self.wakes = args[0] if args and asyncio.isfuture(args[0]) else None
        self.address = ""
        self.delay = min(max(delay, 0), MAX_SECONDS)
        self.set_at = time.monotonic()
        self.deadline = self.set_at + self.delay
        self.recorded = False  # If so, the scheduler fires it, and not the loop.
        self.real: asyncio.TimerHandle | None = None  # While it runs on the loop's real clock.
        self.task = asyncio.current_task(timers.activity.loop)
        self.flow = timers.activity.losses.current()
        self.since = len(self.flow.items)
        self.ended = False
        self._timers = timers
        owner: Any = getattr(callback, "__self__", None)
        library = type(owner).__module__.partition(".")[0]
        self._scope = owner if self.kind == "timeout" and library in ("asyncio", "anyio") else None

    # TimerHandle compares by value, but two timers must be different keys in a dict.
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other

    def request(self, seconds: float = 0, ahead_of: str | None = None) -> Operation:
        """Ask to start the timer, or with no seconds to fire it ahead of a late call's answer."""
        options = codec.encode({"seconds": seconds, "ahead_of": ahead_of})
        return Operation(self.address, "timer", _NO_ARGUMENTS, options)

    def keep_deadline(self, deadline: float) -> None:
        """Use a recorded deadline. Code that extends its timeout must also start from there."""
        self.deadline, when = deadline, self._timers.on_loops_clock(deadline)
        if self._scope and abs(when - self.when()) > SHORT_WAIT:
            setattr(self._scope, "_when" if hasattr(self._scope, "_when") else "_deadline", when)

    def cancel(self) -> None:
        self._end()
        asyncio.Handle.cancel(self)

    def fire(self) -> None:
        if self.ended:
            return
        self._end()
        task, cancels = self.task, self.task.cancelling() if self.task else 0
        if self.recorded and hasattr(self._scope, "_deadline"):
            # anyio checks the clock against its deadline, and on replay a timer fires early.
            self._scope._deadline = -math.inf  # type: ignore[union-attr]
        if self.recorded and self.kind == "timeout":
            self._timers.last_timeout = self.address
        self._timers.firing = self
        try:
            self._run()
        finally:
            self._timers.firing = None
        # The callback cancelled its task, so it is a timeout. Those of asyncio and anyio are
        # handled by `asyncio_hooks` when their block ends.
        if task and task.cancelling() > cancels and self._scope is None:
            self._timers.activity.losses.interrupted(self.flow, self.since)

    def run_on_real_clock(self) -> None:
        if not (self.ended or self.real):
            left = self.deadline - time.monotonic()
            loop = self._loop  # type: ignore[attr-defined]
            self.real = Context().run(loop.call_later, left, self.fire)
            self._timers.real.add(self)

    def leave_real_clock(self) -> None:
        self.flow.timeouts.pop(self, None)
        self._timers.real.discard(self)
        if self.real:
            self.real.cancel()
            self.real = None

    def _end(self) -> None:
        if not self.ended:
            self.ended = True
            if not self.real:
                self._timers.unschedule(self)
            self.leave_real_clock()


class Timers:
    """The timers and the clock of one execution. Used only on its loop's thread."""

    def __init__(
        self, activity: Activity, on_add: Callable[[Timer], None], on_drop: Callable[[Timer], None]
    ) -> None:
        self.activity, self._on_add, self._on_drop = activity, on_add, on_drop
        self.scheduled: dict[Timer, None] = {}  # The dispatcher fires these.
        self.real: set[Timer] = set()  # The loop fires these.
        self.firing: Timer | None = None
        self.last_timeout: str | None = None
        # `loop.time()` is the monotonic clock plus an offset. A replayed reading sets the offset
        # so that deadlines worked out from it are still ahead, as they were the first time.
        self._offset = self._present_offset = 0.0

    def add(self, timer: Timer, *, own: bool) -> Timer:
        if own or (timer.kind == "sleep" and timer.flow.has_called and timer.delay >= SHORT_WAIT):
            self._schedule(timer)
            return timer
        if timer.kind == "timeout":
            timer.flow.timeouts[timer] = timer.since
        timer.run_on_real_clock()
        return timer

    def _schedule(self, timer: Timer) -> None:
        timer.recorded = True
        self.scheduled[timer] = None
        self._on_add(timer)

    def unschedule(self, timer: Timer) -> None:
        if timer in self.scheduled:
            del self.scheduled[timer]
            self._on_drop(timer)

    def schedule_timeouts_around(self, flow: Flow) -> None:
        """Take over the timeouts around a call that the flow awaits, even if a library set them."""
        index = math.inf
        for each in flow.lineage():
            for timer in [timer for timer, since in each.timeouts.items() if since <= index]:
                timer.leave_real_clock()
                self._schedule(timer)
            index = each.index

    def now(self) -> float:
        """The time for asyncio's own use, in working out a deadline. It is not recorded."""
        return time.monotonic() + self._offset

    def on_loops_clock(self, moment: float) -> float:
        """A time by `time.monotonic()`, as `loop.time()` gives it once replay is over."""
        return moment + self._present_offset

    def read(self, address: str, call: Callable[[Operation], Answer]) -> float:
        """The time as the agent's own code reads it, which is recorded."""
        present = time.monotonic() + self._present_offset
        options = codec.encode({"reading": [present, time.time()]})
        answer = call(Operation(address, "clock", _NO_ARGUMENTS, options))
        if not (recorded := isinstance(answer, Return) and codec.decode(answer.value)):
            return self.now()  # The task went past here before readings were recorded.
        reading: float = recorded[0]
        if reading != present:
            # Another process has another monotonic clock, so the wall clock bridges the two.
            self._present_offset = reading + max(time.time() - recorded[1], 0) - time.monotonic()
        self._offset = reading - time.monotonic() if reading != present else self._present_offset
        return reading

    def blame(self, error: BaseException) -> None:
        """If a timeout of asyncio's is what the agent raised, name its timer for a retry."""
        if isinstance(error, BaseExceptionGroup):
            for inner in error.exceptions:
                self.blame(inner)
        elif isinstance(error, TimeoutError) and error.__traceback__:
            *_, (frame, _line) = traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").startswith(("asyncio.", "anyio.")):
                vars(error).setdefault("address", self.last_timeout)
        elif error.__cause__:
            self.blame(error.__cause__)

    def caught_up(self) -> None:
        """Make the clock show the present again, because replay is over."""
        self._offset = self._present_offset
