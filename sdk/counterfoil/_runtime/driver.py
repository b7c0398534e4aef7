"""Chooses the thread that runs the dispatcher.

One thread drives at a time, and only that thread touches the dispatcher's state. Others post
messages to it. The driver is a thread that would otherwise be idle: a caller that is blocked, or
our own loop between two turns. So a worker's main thread, which has a database connection, does
nearly all of it. A thread is started only if neither exists, as with a remote application's loop.
"""

import contextlib
import math
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

from counterfoil._runtime import loop as loops
from counterfoil._runtime.activity import Activity
from counterfoil._runtime.dispatcher import Dispatcher
from counterfoil._runtime.losses import Effect
from counterfoil._runtime.pending import Message
from counterfoil._runtime.timers import Timers
from counterfoil.protocol import Answer, Backend, Request

StartThread = Callable[[Callable[[], None]], object]


class Driver:
    def __init__(
        self, backend: Backend, activity: Activity, timers: Timers, start_thread: StartThread
    ) -> None:
        self.dispatcher = Dispatcher(backend, activity, timers, self.post)
        self.backend_lock = threading.Lock()
        self._activity, self._start_thread = activity, start_thread
        self._inbox: SimpleQueue[Message] = SimpleQueue()
        self._driving = threading.Lock()
        self._pause_until = 0.0

    def post(self, message: Message) -> None:
        self._inbox.put(message)
        self._find_driver()

    def post_and_drive(self, message: Message, until: Callable[[], bool]) -> None:
        """Post a message, and drive in this thread. Return at once if another thread is driving."""
        self._inbox.put(message)
        if self._driving.acquire(blocking=False):
            self._drive(until)

    def replay_at_once(self, request: Request, effect: Effect | None) -> Answer | None:
        """Drive for just one call of code that has no loop. See `Dispatcher.replay_at_once`."""
        if not (self._inbox.empty() and self._driving.acquire(blocking=False)):
            return None
        try:
            with self.backend_lock:
                return self.dispatcher.replay_at_once(request, effect)
        finally:
            self._driving.release()
            if not self._inbox.empty():
                self._find_driver()

    def between_turns(self) -> float:
        """Take one step on our own loop's thread, and return how long the loop may sleep."""
        if self._inbox.empty() and (left := self._pause_until - time.monotonic()) > 0:
            return left
        if not self._driving.acquire(blocking=False):
            return math.inf  # The thread that is driving wakes the loop when it stops.
        try:
            with loops.hide_running_loop():
                pause = self._step()
            self._pause_until = time.monotonic() + pause
            return pause
        finally:
            self._driving.release()
            if self._activity.external_calls:
                self._find_driver()

    def _loop_drives(self) -> bool:
        return self._activity.owns_loop and not self._activity.external_calls

    def _is_idle(self) -> bool:
        return self.dispatcher.is_idle() and self._inbox.empty()

    def _find_driver(self) -> None:
        if self._loop_drives():
            self._pause_until = 0.0
            if (loop := self._activity.loop) and loops.running() is not loop:
                loops.call_soon(loop, lambda: None)  # Wake it.
        elif self._driving.acquire(blocking=False):
            self._start_thread(lambda: self._drive(lambda: self._is_idle() or self._loop_drives()))

    def _drive(self, until: Callable[[], bool]) -> None:
        try:
            pause = 0.0
            while not until():
                if pause > 0:
                    with contextlib.suppress(Empty):
                        self._inbox.get(timeout=min(pause, 60))()
                pause = self._step()
        finally:
            is_idle = self._is_idle()
            self._driving.release()
            # A message that was posted just before the release found the lock taken.
            if self._loop_drives() or not (is_idle and self._inbox.empty()):
                self._find_driver()

    def _step(self) -> float:
        while not self._inbox.empty():
            self._inbox.get()()
        try:
            with self.backend_lock:
                return self.dispatcher.step()
        except BaseException as error:
            self.dispatcher.stop(error)
            return 0
