"""Takes an agent's calls to its backend, one at a time or many at once.

A call made in plain code, or on a thread or loop that is not ours, goes to the `Crowd`. Calls made
together on our loop are gathered until all of the agent's code is waiting, and answers are then
handed over singly, in the order that the ledger has them. So a replay meets them in the same order,
and even code that races its calls does the same again.

Work that has begun belongs to the scheduler and not to its caller. It is finished and reported
whether the caller is cancelled, a sibling fails, or the task must stop.
"""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from counterfoil._errors import Suspended
from counterfoil._protocol import Answer, Backend, Parked, Raised, Report, Request, Work
from counterfoil._run import loop as loops
from counterfoil._run.context import Branch, forked, inside, place
from counterfoil._run.crowd import LOOK_EVERY, Crowd, Perform

T = TypeVar("T")

MOST_AT_ONCE = 256
THREAD_PATIENCE = 0.2
"""How long answers are held back for an agent's thread, which may be waiting for one of them."""
LINGER = 1.0
"""How long a short `asyncio.sleep` may keep a task from being suspended."""


@dataclass(eq=False)
class _Job:
    request: Request
    perform: Perform
    waiter: "asyncio.Future[Answer] | Future[Answer]"
    parked: Parked | None = None
    answer: Answer | None = None


class Scheduler:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._crowd = Crowd(backend)
        self._home = threading.get_ident()
        self._loop: loops.Loop | None = None
        self._jobs: list[_Job] = []
        self._working: dict[_Job, tuple[Work, Future[Report]]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._threads: set[int] = set()
        self._busy_threads = 0
        self._halted = False
        self._stirred_at = self._looked_at = self._napping_until = 0.0
        self._drained: asyncio.Future[None] | None = None

    def knows_this_thread(self) -> bool:
        return threading.get_ident() == self._home or threading.get_ident() in self._threads

    def call(self, request: Request, perform: Perform, *, free: bool) -> Answer:
        """Block until the call has an answer. `free` is that of its branch."""
        if threading.get_ident() in self._threads:
            waiter: Future[Answer] = Future()
            return self._wait_in_thread(lambda: self._add(_Job(request, perform, waiter)), waiter)
        at_home = threading.get_ident() == self._home
        blocking = loops.running() is not None
        if at_home and not (blocking or self._tasks):  # Plain code, with no loop to look after.
            try:
                return self._crowd.call(request, perform, alone=not free)
            except Suspended:
                self._halted = True
                raise
        with loops.set_aside(), self._halting() if at_home else contextlib.nullcontext():
            return self._crowd.call(request, perform, alone=blocking or not free)

    async def call_later(self, request: Request, perform: Perform, *, free: bool) -> Answer:
        if self._loop is None or loops.running() is not self._loop:
            if free:
                return await self._crowd.call_aside(request, perform)
            # Tasks on a loop of the agent's own making share one branch, so their calls go in turn.
            return self.call(request, perform, free=False)
        self._add(job := _Job(request, perform, waiter := self._loop.create_future()))
        try:
            answer: Answer = await waiter
        except asyncio.CancelledError:
            if not self._abandon(job) or self._halted or self._drained:
                raise
            return await self._see_through(job, self._loop)
        return answer

    async def _see_through(self, job: _Job, loop: loops.Loop) -> Answer:
        """It was sent, so its caller must hear what came of it, or a timeout could repeat it."""
        while True:
            job.waiter, job.parked = (waiter := loop.create_future()), None
            self._add(job)
            try:
                answer: Answer = await waiter
            except asyncio.CancelledError:
                if not self._abandon(job) or self._halted or self._drained:
                    raise
            else:
                loops.cancel_again()
                return answer

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        """Run an agent's coroutine to its end, and then wait for any work that it left running."""
        if threading.get_ident() != self._home:
            return self._run_from_thread(main)
        loop = self._loop = loops.own()
        loop.selector.watcher = self
        loop.set_task_factory(self._make_task)
        try:
            return loop.run_until_complete(self._track(asyncio.Task(main, loop=loop)))
        finally:
            loop.run_until_complete(asyncio.Task(self._drain(loop), loop=loop))
            loop.set_task_factory(None)
            loop.selector.watcher = self._loop = None
            if self._halted:
                raise Suspended

    def close(self) -> None:
        """The agent's code has ended. Wait for any work that it left running."""
        self._crowd.close()

    def fail(self, error: Raised) -> NoReturn:
        with self._crowd.turn, loops.set_aside():
            self.backend.fail(error)

    def cannot_read(self, address: str, why: str) -> NoReturn:
        with self._crowd.turn, loops.set_aside():
            self.backend.cannot_read(address, why)

    # Branches

    def _make_task(self, loop: Any, coroutine: Any, **options: Any) -> "asyncio.Task[Any]":
        if context := forked(options.get("context")):
            options["context"] = context
        task = asyncio.Task(coroutine, loop=loop, **options)
        return self._track(task) if context else task

    def _track(self, task: "asyncio.Task[T]") -> "asyncio.Task[T]":
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        if self._halted and not task.cancelled():
            task.exception()  # Or asyncio would log that nobody saw it unwind.

    def in_thread(self, function: Callable[[], T]) -> "asyncio.Future[T] | None":
        parent, loop = place.get(), self._loop
        if not (isinstance(parent, Branch) and loop):
            return None
        branch = parent.fork()

        def run() -> T:
            self._threads.add(threading.get_ident())
            try:
                with inside(branch):
                    return function()
            finally:
                self._threads.discard(threading.get_ident())

        self._stir(+1)
        thread = loops.start_thread(run)
        result = asyncio.wrap_future(thread, loop=loop)
        thread.add_done_callback(lambda _: loop.call_soon_threadsafe(self._stir, -1))
        return result

    def _wait_in_thread(self, begin: Callable[[], None], waiter: "Future[T]") -> T:
        """Whoever completes `waiter` first counts this thread as busy again."""
        loop = self._loop
        if loop is None:
            raise Suspended

        def on_loop() -> None:
            self._stir(-1)
            begin()

        loop.call_soon_threadsafe(on_loop)
        return waiter.result()

    def _run_from_thread(self, main: Coroutine[Any, Any, T]) -> T:
        waiter: Future[asyncio.Task[T]] = Future()

        def hand_back(task: "asyncio.Task[T]") -> None:
            self._stir(+1)
            waiter.set_result(task)

        def begin() -> None:
            self._track(asyncio.Task(main)).add_done_callback(hand_back)

        return self._wait_in_thread(begin, waiter).result()

    def _stir(self, busy_threads: int = 0) -> None:
        self._busy_threads += busy_threads
        self._stirred_at = time.monotonic()

    # Calls

    def _add(self, job: _Job) -> None:
        self._jobs.append(job)
        self._stir()

    def _resolve(self, job: _Job, answer: Answer | None) -> None:
        self._jobs.remove(job)
        for other in self._jobs:
            if other.parked and other.parked.on_replay:
                other.parked = None
        self._stir(+1 if isinstance(job.waiter, Future) else 0)
        if answer:
            job.waiter.set_result(answer)
        elif not job.waiter.done():
            job.waiter.set_exception(Suspended())

    def _abandon(self, job: _Job) -> bool:
        if job in self._jobs:
            self._jobs.remove(job)
        with contextlib.suppress(Suspended), self._crowd.turn, loops.set_aside(), self._halting():
            return self.backend.abandon(job.request)
        return False

    @contextlib.contextmanager
    def _halting(self) -> Iterator[None]:
        try:
            yield
        except Suspended:
            if not self._halted:
                self._halted = True
                for task in self._tasks:
                    task.cancel()
            raise

    def when_idle(self, timeout: float | None) -> float | None:
        try:
            with self._crowd.turn, loops.set_aside(), self._halting():
                longest = self._turn(timeout)
        except Suspended:
            return 0
        return (
            longest if timeout is None else min(timeout, LOOK_EVERY if longest is None else longest)
        )

    def _turn(self, next_timer: float | None) -> float | None:
        for job, (work, done) in list(self._working.items()):
            if done.done():
                del self._working[job]
                self.backend.report(job.request, work, done.result())
        if self._halted or self._drained:
            return self._wind_down()
        still_for = time.monotonic() - self._stirred_at
        if self._busy_threads and still_for < THREAD_PATIENCE:
            return THREAD_PATIENCE
        if self._deliver() or self._ask():
            return 0
        parked = [job.request.address for job in self._jobs if job.parked]
        patient = any(job.parked and job.parked.on_replay for job in self._jobs)
        dozing = next_timer is not None and (patient or still_for + next_timer < LINGER)
        if not parked:
            return None
        if self._napping_until:
            if (left := self._napping_until - time.monotonic()) > 0:
                return left
            self._napping_until = 0.0
        elif self._working or self._busy_threads or dozing:
            if time.monotonic() < self._looked_at + LOOK_EVERY:
                return LOOK_EVERY
            self._looked_at = time.monotonic()
            self.backend.look()
        else:
            self._napping_until = self.backend.wait(parked) + time.monotonic()
            return 0
        for job in self._jobs:
            job.parked = None
        return 0

    def _deliver(self) -> bool:
        for job in self._jobs:
            if job.answer is None and job not in self._working:
                job.answer = self.backend.recall(job.request)
        answered = ((job.answer.order, i) for i, job in enumerate(self._jobs) if job.answer)
        if first := min(answered, default=None):
            self._resolve(job := self._jobs[first[1]], job.answer)
        return bool(first)

    def _ask(self) -> bool:
        """Whether an answer came of it."""
        for job in self._jobs:
            if job.parked or job in self._working or len(self._working) >= MOST_AT_ONCE:
                continue
            move = self.backend.ask(job.request)
            if isinstance(move, Parked):
                job.parked = move
            elif isinstance(move, Work):
                self._start(job, move)
            else:
                job.answer = move
                break  # It may win a race, whose losers must then take no signal.
        return any(job.answer for job in self._jobs)

    def _start(self, job: _Job, work: Work) -> None:
        loop = self._loop
        assert loop

        def perform() -> Report:
            loops.serving.set(loop)
            return job.perform(work)

        self._working[job] = (work, done := loops.start_thread(perform))
        done.add_done_callback(lambda _: loop.wake())

    # The end

    async def _drain(self, loop: loops.Loop) -> None:
        for task in self._tasks:
            task.cancel()
        self._drained = loop.create_future()
        await self._drained
        self._drained = None

    def _wind_down(self) -> float | None:
        if self._jobs:
            for job in list(self._jobs):
                self._resolve(job, None)
            return 0
        quiet = not (self._working or self._tasks or self._busy_threads)
        if quiet and self._drained and not self._drained.done():
            self._drained.set_result(None)
            return 0
        return None
