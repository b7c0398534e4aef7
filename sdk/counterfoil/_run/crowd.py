"""Takes calls to the backend from threads and loops that nobody here controls.

Each caller does its own call's work. Nothing tells us when a framework has started all that it
means to, so the task is suspended only once every caller is waiting and no other has come for a
moment. Whatever stops the task, no caller hears of it until all running work has been reported.
"""

import asyncio
import math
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
STUCK_AFTER = 1.0
"""How far past its deadline work must be, before a caller that blocks it stops waiting for it."""
_HOPS = 10
"""Turns of a loop in which a branch that has been answered can reach its next call."""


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
        self._line: dict[str, tuple[asyncio.AbstractEventLoop, float]] = {}
        """Async calls whose answers are yet to be handed over, with their order in the ledger."""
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
        self._line[request.address] = asyncio.get_running_loop(), -math.inf
        call = loops.aside(lambda: self.call(request, perform, alone=False, dropped=dropped))
        call.add_done_callback(lambda _: call.exception())  # Or asyncio would log it, if dropped.
        try:
            while not call.done():
                try:
                    await asyncio.wait([call])
                    if not call.exception():
                        await self._let_earlier_go(request.address, call.result().order)
                except asyncio.CancelledError:
                    dropped.set()
                    if not isinstance(request, ToolCall):
                        raise
        finally:
            self._line.pop(request.address, None)
        if dropped.is_set():
            if call.exception():
                raise asyncio.CancelledError
            loops.cancel_again()
        return call.result()

    async def _let_earlier_go(self, address: str, order: int) -> None:
        """A branch that ran ahead could make a new plain call, such as `cf.now()`. That would block
        the loop until the other branches had replayed, which they then never could."""
        loop, hops = asyncio.get_running_loop(), 0
        self._line[address] = loop, order
        while hops < _HOPS:
            held = any(on is loop and other < order for on, other in self._line.copy().values())
            hops = 0 if held else hops + 1
            await asyncio.sleep(0.005 if held else 0)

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
            if not isinstance(move, Answer):
                self._line.pop(request.address, None)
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
        # A plain call blocks its loop, where a sibling's coroutine can then never end.
        stuck = sum(now > at + STUCK_AFTER for at in self._deadlines.values()) if alone else 0
        if self._napping_until > now:
            self.turn.wait(min(self._napping_until - now, LOOK_EVERY))
        elif self._napping_until:
            self._ask_all_again()
        elif len(self._parked) + stuck == len(self._callers) and now >= still_at:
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
