"""The caller's side of the scheduler: it posts a call to the driver, and waits for the answer.

Every call comes through here, whether from plain code, our own event loop, a remote application's
loop or a framework's thread. These methods run in the caller's thread.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, NoReturn, TypeVar

from counterfoil._errors import Suspended
from counterfoil._runtime import loop as loops
from counterfoil._runtime.activity import Activity
from counterfoil._runtime.dispatcher import Dispatcher
from counterfoil._runtime.driver import Driver, StartThread
from counterfoil._runtime.losses import Flow, current_flow
from counterfoil._runtime.pending import PendingCall, Perform, Reply, Withdrawn
from counterfoil._runtime.timers import Timers
from counterfoil._variables import setting
from counterfoil.protocol import Answer, Assignment, Backend, Raised, Request, ToolCall

T = TypeVar("T")


class Scheduler:
    def __init__(self, backend: Backend, activity: Activity, start_thread: StartThread) -> None:
        self.backend, self.activity = backend, activity
        self.timers = Timers(
            activity,
            on_add=lambda timer: self.driver.post(partial(self._dispatcher.add_timer, timer)),
            on_drop=lambda timer: self.driver.post(partial(self._dispatcher.timers.drop, timer)),
        )
        self.driver: Driver = Driver(backend, activity, self.timers, start_thread)
        self._dispatcher: Dispatcher = self.driver.dispatcher
        self.home_thread = threading.get_ident()
        self._threads: set[int] = set()  # Those that `in_thread` started.

    @property
    def stopped(self) -> bool:
        return self._dispatcher.stopped is not None

    @property
    def is_unwinding(self) -> bool:
        """Whether its tasks were cancelled because it must stop before the code has ended."""
        return self.activity.owns_loop and self.stopped and not self._dispatcher.ending

    def knows_this_thread(self) -> bool:
        return threading.get_ident() == self.home_thread or threading.get_ident() in self._threads

    # Calls

    def call(self, request: Request, perform: Perform, *, any_thread: bool) -> Answer:
        """Block until the call has an answer. Its work runs in this thread."""
        dispatcher, agent_loop = self._dispatcher, self.activity.loop
        is_ours = threading.get_ident() in self._threads
        effect = self.activity.losses.add_call(request)
        is_plain_code = not (any_thread or agent_loop or loops.running())
        if is_plain_code and (answer := self.driver.replay_at_once(request, effect)):
            return answer
        call = PendingCall(request, perform, effect, loops.running())
        call.unwatched = any_thread and not is_ours and not (call.loop and call.loop is agent_loop)
        mailbox = call.mailbox = SimpleQueue[Reply | Assignment]()
        message = partial(dispatcher.add, call, from_own_thread=is_ours)
        is_external = not is_ours and agent_loop is not None and call.loop is not agent_loop
        with loops.hide_running_loop(), self._marked_external(call, is_external):
            try:
                while True:
                    if is_ours:
                        self.driver.post(message)
                    else:
                        self.driver.post_and_drive(message, until=lambda: not mailbox.empty())
                    reply = mailbox.get()
                    if not isinstance(reply, Assignment):
                        break
                    work_loop = self.activity.loop if is_ours else loops.serving.get()
                    with setting(loops.serving, work_loop):
                        message = partial(dispatcher.calls.finish, call, reply, perform(reply))
            except BaseException:  # Such as Ctrl-C. No thread is left to do the call's work.
                self.driver.post(partial(dispatcher.calls.forget, call))
                raise
        if isinstance(reply, BaseException):
            raise reply
        assert not isinstance(reply, Withdrawn)
        return reply

    async def call_async(self, request: Request, perform: Perform, *, any_thread: bool) -> Answer:
        loop, activity = asyncio.get_running_loop(), self.activity
        if loop is not activity.loop and not any_thread:
            # Tasks on a loop that we do not watch share one branch, so their calls go in turn.
            return self.call(request, perform, any_thread=False)
        call = PendingCall(request, perform, activity.losses.add_call(request), loop)
        flow = activity.losses.current()
        call.context = copy_context()
        call.unwatched = not (activity.owns_loop and loop is activity.loop)
        if loop is activity.loop:
            self.timers.schedule_timeouts_around(flow)
        with self._marked_external(call, loop is not activity.loop):
            self.driver.post(partial(self._dispatcher.add, call))
            cancelled = await self._await_reply(call, flow, loop)
        reply = call.reply
        assert reply
        if isinstance(reply, BaseException | Withdrawn):
            raise cancelled or (reply if isinstance(reply, BaseException) else Suspended())
        if cancelled:
            loops.cancel_again()
        return reply

    async def _await_reply(
        self, call: PendingCall, flow: Flow, loop: asyncio.AbstractEventLoop
    ) -> asyncio.CancelledError | None:
        """Wait for the reply, and return any cancellation that was deferred meanwhile.

        A tool's caller is not cancelled until it knows whether the call was sent, and with what
        outcome. Otherwise code with a timeout around the call could repeat it.
        """
        cancelled: asyncio.CancelledError | None = None
        while call.reply is None:
            call.waiter = waiter = loop.create_future()
            self.activity.awaiting[waiter] = flow, call.request
            try:
                await waiter
            except asyncio.CancelledError as error:
                # anyio repeats its cancellation, with the same message, at every turn of the loop.
                if not (cancelled and error.args and error.args == cancelled.args):
                    self.driver.post(partial(self._dispatcher.cancel, call))
                cancelled = error
                must_stop = self.stopped and self.activity.owns_loop
                if must_stop or not isinstance(call.request, ToolCall):
                    raise
            finally:
                del self.activity.awaiting[waiter]
        return cancelled

    @contextlib.contextmanager
    def _marked_external(self, call: PendingCall, is_external: bool) -> Iterator[None]:
        if is_external:
            self.activity.external_calls.add(call)
        try:
            yield
        finally:
            self.activity.external_calls.discard(call)

    def is_behind(self) -> bool:
        with self.driver.backend_lock:
            return not self.stopped and self.backend.is_behind()

    # Stopping

    def fail(self, error: Raised) -> NoReturn:
        with self._stopping():
            self.backend.fail(error)

    def cannot_read(self, address: str, why: str) -> NoReturn:
        with self._stopping():
            self.backend.cannot_read(address, why)

    @contextlib.contextmanager
    def _stopping(self) -> Iterator[None]:
        try:
            with self.driver.backend_lock, loops.hide_running_loop():
                yield
        except Suspended as why:
            self.driver.post(partial(self._dispatcher.stop, why))
            raise

    def leave(self) -> None:
        """Start nothing more. The agent's code has ended, and `lifecycle.close` will follow."""
        self._dispatcher.leaving = True

    def resume(self) -> BaseException | None:
        """Let plain code go on after a coroutine has ended, or return why it cannot."""
        with self.driver.backend_lock:
            if self._dispatcher.ending:
                self._dispatcher.stopped, self._dispatcher.ending = None, False
            return self._dispatcher.stopped

    # Tasks and threads

    def track(self, task: asyncio.Task[Any], flow: Flow) -> None:
        activity = self.activity

        def ended(task: asyncio.Task[Any]) -> None:
            del activity.tasks[task]
            error = None if task.cancelled() else task._exception  # This does not mark it as read.
            is_cut_short = task.cancelled() and not getattr(task, "dismissed", False)
            activity.losses.ended(flow, cancelled=is_cut_short, raised=error is not None)
            if error and self.stopped:
                task.exception()  # Or asyncio would log that the error was never retrieved.
            elif error:
                activity.failures.append(task)

        activity.tasks[task], activity.flows[task] = None, flow
        task.add_done_callback(ended)

    def in_thread(self, function: Callable[[], T]) -> asyncio.Future[T]:
        """Run the agent's own code in a thread whose calls are recorded."""
        activity, loop = self.activity, self.activity.loop
        assert loop
        starter = activity.losses.current()
        activity.losses.continues(starter)
        flow = starter.start(own=starter.own)
        result, ended = loop.create_future(), loop.create_future()

        def run() -> T:
            self._threads.add(threading.get_ident())
            current_flow.set(flow)
            try:
                return function()
            finally:
                self._threads.discard(threading.get_ident())

        def end(thread: Future[T]) -> None:
            error = thread.exception()
            del activity.awaiting[ended]
            ended.set_result(None)
            activity.losses.ended(flow, cancelled=result.cancelled(), raised=error is not None)
            if error and not result.done():
                result.set_exception(error)
                activity.failures.append(result)
            elif not result.done():
                result.set_result(thread.result())
            self._count_threads(-1)

        activity.awaiting[ended] = flow, None
        self._count_threads(+1)
        loops.start_thread(run).add_done_callback(lambda done: loop.call_soon_threadsafe(end, done))
        return result

    def run_from_thread(self, main: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the agent's loop, and block this thread until it ends."""
        if (loop := self.activity.loop) is None:
            raise Suspended
        ended: Future[asyncio.Task[T]] = Future()
        is_counted = threading.get_ident() in self._threads

        def end(task: asyncio.Task[T]) -> None:
            del self.activity.tasks[task]
            self._count_threads(+is_counted)
            ended.set_result(task)

        def begin() -> None:
            task = asyncio.Task(main)
            self.activity.tasks[task] = None
            task.add_done_callback(end)
            self._count_threads(-is_counted)

        loop.call_soon_threadsafe(begin)
        return ended.result().result()

    def _count_threads(self, change: int) -> None:
        self.driver.post(partial(self._dispatcher.count_threads, change))
