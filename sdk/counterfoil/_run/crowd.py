"""Takes calls to the backend from threads and loops that nobody here controls.

Each caller does its own call's work. Nothing tells us when a framework has started all that it
means to, so the task is suspended only once every caller is waiting and no other has come for a
moment. Whatever stops the task, no caller hears of it until all running work has been reported.
"""

import asyncio
import threading
import time
from collections.abc import Callable

from counterfoil._errors import Suspended
from counterfoil._protocol import (
    Answer,
    Backend,
    Operation,
    Parked,
    Report,
    Request,
    ToolCall,
    Work,
)
from counterfoil._run import loop as loops

Perform = Callable[[Work], Report]

LOOK_EVERY = 0.25
"""How often waiting calls are looked at while a sibling runs."""
STILL = 0.25
STILL_ON_REPLAY = 5.0
"""Before concluding that the code will never make a call that it once made."""


class _Withdrawn(Exception):
    """The caller was cancelled before its call was sent."""


class Crowd:
    def __init__(self, backend: Backend) -> None:
        self.turn = threading.Condition(threading.Lock())
        """Held by whoever is using the backend."""
        self._backend = backend
        self._callers: set[str] = set()
        """Counted as they come, since the turn may be slow to reach them."""
        self._parked: dict[str, Parked] = {}
        self._deadlines: dict[str, float] = {}
        """Those of the calls whose work is running."""
        self._stirred_at = self._looked_at = self._napping_until = 0.0
        self._closed = False

    def call(
        self,
        request: Request,
        perform: Perform,
        *,
        alone: bool,
        dropped: threading.Event | None = None,
    ) -> Answer:
        """`alone` says that no other call can be made until this one returns."""
        self._callers.add(request.address)
        with self.turn:
            self._stirred_at = time.monotonic()
            try:
                return self._drive(request, perform, alone, dropped)
            except Suspended:
                if not alone:
                    self._finish_work()
                raise
            finally:
                self._callers.discard(request.address)
                self._stirred_at = time.monotonic()
                self._ask_all_again()

    async def call_aside(self, request: Request, perform: Perform) -> Answer:
        """The call gets a thread, and its coroutines come back to this loop.

        A cancelled caller still hears what came of a tool call that was sent, or a timeout round
        it could repeat it.
        """
        dropped = threading.Event()
        self._callers.add(request.address)
        call = loops.aside(lambda: self.call(request, perform, alone=False, dropped=dropped))
        call.add_done_callback(lambda _: call.exception())  # Or asyncio would log it, if dropped.
        while not call.done():
            try:
                await asyncio.wait([call])
            except asyncio.CancelledError:
                dropped.set()
                if not isinstance(request, ToolCall):
                    raise
        if dropped.is_set():
            if call.exception():
                raise asyncio.CancelledError
            loops.cancel_again()
        return call.result()

    def close(self) -> None:
        with self.turn:
            self._closed = True
            self._ask_all_again()
            self._finish_work()

    def _drive(
        self, request: Request, perform: Perform, alone: bool, dropped: threading.Event | None
    ) -> Answer:
        while not self._closed:
            was_dropped = bool(dropped and dropped.is_set())
            if was_dropped and not self._backend.abandon(request):
                raise _Withdrawn
            move = self._backend.recall(request) or self._backend.ask(request)
            if isinstance(move, Parked):
                self._parked[request.address] = move
                # Counted from the answer, or a slow backend would never leave the turn free.
                self._looked_at = time.monotonic()
                while request.address in self._parked:
                    self._pass_time(alone)
                    if dropped and dropped.is_set() and not was_dropped:
                        self._ask_all_again()
            elif isinstance(move, Work):
                self._work(request, perform, move)
            else:
                return move
        raise Suspended

    def _work(self, request: Request, perform: Perform, work: Work) -> None:
        assert not isinstance(request, Operation)
        self._deadlines[request.address] = time.monotonic() + request.timeout
        self.turn.release()
        try:
            try:
                report = perform(work)
            finally:
                self.turn.acquire()
            self._backend.report(request, work, report)
        finally:
            del self._deadlines[request.address]
            self.turn.notify_all()

    def _pass_time(self, alone: bool) -> None:
        now = time.monotonic()
        behind = any(parked.on_replay for parked in self._parked.values())
        still_at = self._stirred_at + (0 if alone else STILL_ON_REPLAY if behind else STILL)
        if self._napping_until > now:
            self.turn.wait(min(self._napping_until - now, LOOK_EVERY))
        elif self._napping_until:
            self._ask_all_again()
        elif len(self._parked) == len(self._callers) and now >= still_at:
            self._napping_until = self._backend.wait(list(self._parked)) + time.monotonic()
        elif self._deadlines and now >= self._looked_at + LOOK_EVERY:
            self._looked_at = now
            self._backend.look()
            self._ask_all_again()
        else:
            self.turn.wait(min(still_at - now, LOOK_EVERY) if still_at > now else LOOK_EVERY)

    def _ask_all_again(self) -> None:
        self._parked.clear()
        self._napping_until = 0.0
        self.turn.notify_all()

    def _finish_work(self) -> None:
        """Work past its deadline is in doubt already, and may never end."""
        while (left := max(self._deadlines.values(), default=0) - time.monotonic()) > 0:
            self.turn.wait(left)
