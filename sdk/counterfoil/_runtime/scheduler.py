"""Where an agent's code meets the driver: it makes calls here, and waits here for their answers.

Every call and timer becomes a job for the pass's one `Driver`, whether it comes from plain code,
from our own event loop, from a remote application's loop or from a framework's thread. This side
runs in the caller's thread, and only posts messages. See docs/decisions/scheduler.md.
"""

import asyncio
import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextvars import Context, copy_context
from queue import SimpleQueue
from typing import Any, NoReturn, TypeVar

from counterfoil._errors import Suspended
from counterfoil._runtime import asyncio_hooks, losses, unawaited
from counterfoil._runtime import loop as loops
from counterfoil._runtime.background import threads
from counterfoil._runtime.context import Branch, Execution, inside, place
from counterfoil._runtime.driver import Driver
from counterfoil._runtime.jobs import Job, Perform, Reply, Withdrawn
from counterfoil._runtime.losses import Flow, Losses
from counterfoil._runtime.timers import Timer, Timers
from counterfoil.protocol import Answer, Backend, Raised, Report, Request, ToolCall, Work

T = TypeVar("T")


class Scheduler:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.execution: Execution | None = None
        self.losses, self.timers = Losses(), Timers(self)
        self.loop: asyncio.AbstractEventLoop | None = None
        """The loop that the agent's own code runs on: ours, or a remote application's."""
        self.owns_loop = False
        self.tasks: dict[asyncio.Task[Any], None] = {}
        """The agent's asyncio tasks that have not ended."""
        self.flows: dict[asyncio.Future[Any], Flow] = {}
        self.failures: list[asyncio.Future[Any]] = []
        self.awaiting: dict[asyncio.Future[Any], tuple[Flow, Request | None]] = {}
        """The calls and threads that its tasks are waiting for."""
        self.main: asyncio.Task[Any] | None = None
        self._timers: dict[Timer, None] = {}
        self._home = threading.get_ident()
        self._threads: set[int] = set()
        self._driver = Driver(self)
        threads.watch()
        asyncio_hooks.watch_runs()

    @property
    def stopped(self) -> bool:
        return self._driver.stopped is not None

    @property
    def is_unwinding(self) -> bool:
        """Its tasks were cancelled because the pass must stop, and not because the code ended."""
        return self.owns_loop and self.stopped and not self._driver.ending

    def knows_this_thread(self) -> bool:
        return threading.get_ident() == self._home or threading.get_ident() in self._threads

    def is_agent_code(self, context: Context) -> bool:
        where = context.get(place)
        return isinstance(where, Branch) and where.execution.scheduler is self

    # Calls

    def call(self, request: Request, perform: Perform | None, *, free: bool) -> Answer:
        """Block until the call has an answer. `free` is that of its branch."""
        driver, is_ours = self._driver, threading.get_ident() in self._threads
        job = self._job(request, perform or _no_work)
        job.unwatched = free and not is_ours and not (job.loop and job.loop is self.loop)
        mailbox = job.mailbox = SimpleQueue[Reply | Work]()
        message = functools.partial(driver.add, job, busy=is_ours)
        is_outside = not is_ours and self.loop is not None and job.loop is not self.loop
        with loops.hide_running_loop(), self._as_outsider(job, is_outside):
            try:
                while True:
                    if is_ours:
                        driver.post(message)
                    else:
                        driver.post_and_drive(message, until=lambda: not mailbox.empty())
                    if not isinstance(reply := mailbox.get(), Work):
                        break
                    with loops.serve(self.loop if is_ours else loops.serving.get()):
                        message = functools.partial(driver.finished, job, reply, job.perform(reply))
            except BaseException:  # Such as Ctrl-C. Nobody is left to do the call's work.
                driver.post(functools.partial(driver.forget, job))
                raise
        if isinstance(reply, BaseException):
            raise reply
        assert not isinstance(reply, Withdrawn)
        return reply

    async def call_later(self, request: Request, perform: Perform, *, free: bool) -> Answer:
        loop, driver = asyncio.get_running_loop(), self._driver
        if loop is not self.loop and not free:
            # Tasks on a loop that we do not watch share one branch, so their calls go in turn.
            return self.call(request, perform, free=False)
        job, flow = self._job(request, perform), self.losses.current()
        job.context, job.unwatched = copy_context(), not (self.owns_loop and loop is self.loop)
        if loop is self.loop:
            self.timers.calling(flow)
        with self._as_outsider(job, loop is not self.loop):
            driver.post(functools.partial(driver.add, job))
            cancelled = await self._await_reply(job, flow, loop)
        assert job.reply
        if isinstance(job.reply, BaseException | Withdrawn):
            raise cancelled or (job.reply if isinstance(job.reply, BaseException) else Suspended())
        if cancelled:
            loops.cancel_again()
        return job.reply

    async def _await_reply(
        self, job: Job, flow: Flow, loop: asyncio.AbstractEventLoop
    ) -> asyncio.CancelledError | None:
        """The caller of a tool cannot be cancelled until it has heard whether the call was sent,
        and if so what came of it. Otherwise a timeout round the call could repeat it."""
        cancelled: asyncio.CancelledError | None = None
        while job.reply is None:
            job.waiter = waiter = loop.create_future()
            self.awaiting[waiter] = flow, job.request
            try:
                await waiter
            except asyncio.CancelledError as error:
                # anyio repeats its cancellation, with the same message, at every turn of the loop.
                if not (cancelled and error.args and error.args == cancelled.args):
                    self._driver.post(functools.partial(self._driver.cancel, job))
                cancelled = error
                if not isinstance(job.request, ToolCall) or (self.stopped and self.owns_loop):
                    raise
            finally:
                del self.awaiting[waiter]
        return cancelled

    @contextlib.contextmanager
    def _as_outsider(self, job: Job, is_outside: bool) -> Iterator[None]:
        if is_outside:
            self._driver.outsiders.add(job)
        try:
            yield
        finally:
            self._driver.outsiders.discard(job)

    def _job(self, request: Request, perform: Perform) -> Job:
        effect = self.losses.calling(self.losses.current(), request)
        return Job(request, perform, effect, loops.running())

    def is_behind(self) -> bool:
        with self._driver.backend_lock:
            return not self.stopped and self.backend.is_behind()

    def fail(self, error: Raised) -> NoReturn:
        with self._stopping():
            self.backend.fail(error)

    def cannot_read(self, address: str, why: str) -> NoReturn:
        with self._stopping():
            self.backend.cannot_read(address, why)

    @contextlib.contextmanager
    def _stopping(self) -> Iterator[None]:
        try:
            with self._driver.backend_lock, loops.hide_running_loop():
                yield
        except Suspended as why:
            self._driver.post(functools.partial(self._driver.stop, why))
            raise

    # Timers

    def add_timer(self, timer: Timer) -> None:
        timer.recorded = True
        self._timers[timer] = None
        self._driver.post(functools.partial(self._driver.add_timer, timer))

    def drop_timer(self, timer: Timer) -> None:
        if self._timers.pop(timer, True) is None:
            self._driver.post(functools.partial(self._driver.drop_timer, timer))

    def pending_timers(self) -> list[Timer]:
        return list(self._timers)

    # Tasks and threads

    def track(self, task: "asyncio.Task[Any]", flow: Flow) -> None:
        self.tasks[task], self.flows[task] = None, flow
        task.add_done_callback(self._task_ended)

    def _task_ended(self, task: "asyncio.Task[Any]") -> None:
        del self.tasks[task]
        error = None if task.cancelled() else task._exception  # Read without marking it as seen.
        is_cut_short = task.cancelled() and not getattr(task, "dismissed", False)
        self.losses.ended(self.flows[task], cancelled=is_cut_short, raised=error is not None)
        if error and self.stopped:
            task.exception()  # Or asyncio would log that nobody saw it unwind.
        elif error:
            self.failures.append(task)

    def in_thread(self, parent: Branch, function: Callable[[], T]) -> "asyncio.Future[T]":
        """Run the agent's own code in a thread whose calls are recorded."""
        loop, driver, branch = self.loop, self._driver, parent.fork()
        assert loop
        starter = self.losses.current()
        self.losses.goes_on(starter)
        flow, result = starter.start(own=starter.own), loop.create_future()

        def run() -> T:
            self._threads.add(threading.get_ident())
            losses.running.set(flow)
            try:
                with inside(branch):
                    return function()
            finally:
                self._threads.discard(threading.get_ident())

        def end(thread: "Future[T]") -> None:
            error = thread.exception()
            del self.awaiting[ended]
            ended.set_result(None)
            self.losses.ended(flow, cancelled=result.cancelled(), raised=error is not None)
            if error and not result.done():
                result.set_exception(error)
                self.failures.append(result)
            elif not result.done():
                result.set_result(thread.result())
            driver.post(functools.partial(driver.count_threads, -1))

        self.awaiting[ended := loop.create_future()] = flow, None
        driver.post(functools.partial(driver.count_threads, +1))
        loops.start_thread(run).add_done_callback(lambda done: loop.call_soon_threadsafe(end, done))
        return result

    # The whole pass

    def adopt(self, loop: asyncio.AbstractEventLoop) -> None:
        """The agent's code runs on this loop, in the current task if there is one."""
        asyncio_hooks.install(loop)
        self.loop, self.main = loop, asyncio.current_task(loop)

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        """Run an agent's coroutine to its end, and then wait for any work that it left running."""
        if threading.get_ident() != self._home:
            return self._run_from_thread(main)

        async def whole() -> T:
            value = await main
            await unawaited.finish_tasks(self)
            return value

        self.adopt(loop := loops.own())
        self.owns_loop, loop.selector.between_turns = True, self._driver.between_turns
        self.main = task = asyncio.Task(whole(), loop=loop)
        try:
            return loop.run_until_complete(task)
        except Exception as error:
            self.timers.blame(error)
            raise
        finally:
            quiet: Future[None] = Future()
            self._driver.post(functools.partial(self._driver.end, quiet))
            loop.run_until_complete(asyncio.Task(self._drain(quiet), loop=loop))
            self.loop = self.main = loop.selector.between_turns = None
            self.owns_loop = False
            if halted := self._driver.resume():
                main.close()
                raise halted

    def _run_from_thread(self, main: Coroutine[Any, Any, T]) -> T:
        loop, driver = self.loop, self._driver
        if loop is None:
            raise Suspended
        ended: Future[asyncio.Task[T]] = Future()
        is_counted = threading.get_ident() in self._threads

        def end(task: "asyncio.Task[T]") -> None:
            del self.tasks[task]
            driver.post(functools.partial(driver.count_threads, +is_counted))
            ended.set_result(task)

        def begin() -> None:
            self.tasks[task := asyncio.Task(main)] = None
            task.add_done_callback(end)
            driver.post(functools.partial(driver.count_threads, -is_counted))

        loop.call_soon_threadsafe(begin)
        return ended.result().result()

    def unwind(self, why: BaseException) -> None:
        """On the loop: nothing more will be recorded, so let none of the agent's code wait on."""
        timers, self._timers = list(self._timers), {}
        for timer in timers:
            timer.run_on_real_clock()
            sleeper = timer.wakes if timer.kind == "sleep" and not self.owns_loop else None
            if sleeper and not sleeper.done() and not self._driver.ending:
                sleeper.set_exception(why)
        if self.owns_loop:
            for task in filter(None, [self.main, *self.tasks]):
                task.cancel()

    async def _drain(self, quiet: "Future[None]") -> None:
        """Wait for the work that is running, and for what is left of the code to be cancelled."""
        await asyncio.wrap_future(quiet)
        while left := [*self.tasks, *self.awaiting]:
            await asyncio.wait(left)
            await asyncio.sleep(0)

    def leave(self) -> None:
        """The agent's code has ended, and `close` will follow. Until then, start nothing."""
        self._driver.leaving = True

    def close(self, *, raised: bool | None = None, report: bool = True) -> None:
        """The agent's code has ended. Wait for what it left running, and report what it lost.

        Unless told, it takes the code to have `raised` if an exception is on its way up.
        """
        driver, was_stopped = self._driver, self.stopped
        if (
            self.execution
            and not was_stopped
            and not (sys.exception() if raised is None else raised)
        ):
            unawaited.wait_for_threads(self.execution)
        self.losses.goes_on(self.losses.root)
        quiet: Future[None] = Future()
        with loops.hide_running_loop():
            driver.post_and_drive(functools.partial(driver.end, quiet, report=report), quiet.done)
            quiet.result()
        if driver.stopped and not (was_stopped or driver.ending):
            raise driver.stopped


def _no_work(work: Work) -> Report:
    raise TypeError("An operation runs none of the agent's code.")
