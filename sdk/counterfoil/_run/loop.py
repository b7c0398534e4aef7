"""The event loop that async agents, steps, tools and hooks all run on.

Each thread that runs tasks keeps one loop for good, because a client made at import, such as
`AsyncOpenAI()`, holds connections that work only on the loop that opened them.
"""

import asyncio
import contextlib
import contextvars
import inspect
import selectors
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent import futures
from concurrent.futures import Executor, Future
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Watcher(Protocol):
    def when_idle(self, timeout: float | None) -> float | None:
        """No callback is ready. Return how long the loop may sleep, at most `timeout`."""

    def in_thread(self, function: Callable[[], T]) -> "asyncio.Future[T] | None":
        """Run it, if it is an agent's own code."""


class _Selector(selectors.DefaultSelector):
    watcher: Watcher | None = None

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if self.watcher and timeout != 0:
            timeout = self.watcher.when_idle(timeout)
        return super().select(timeout)


class Loop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self.selector = _Selector()
        super().__init__(self.selector)

    def run_in_executor(self, executor: Executor | None, func: Any, *args: Any) -> Any:  # type: ignore[override]
        apart = executor and isinstance(executor, futures.ProcessPoolExecutor)  # Slow to import.
        watcher = None if apart else self.selector.watcher
        watched = watcher.in_thread(lambda: func(*args)) if watcher else None
        return watched or super().run_in_executor(executor, func, *args)

    def wake(self) -> None:
        self.call_soon_threadsafe(lambda: None)


_local = threading.local()
serving = contextvars.ContextVar[asyncio.AbstractEventLoop | None]("serving", default=None)
"""In a thread that does one call's work: the running loop that its coroutines belong on."""


def own() -> Loop:
    if not hasattr(_local, "loop"):
        _local.loop = Loop()
    loop: Loop = _local.loop
    return loop


def running() -> asyncio.AbstractEventLoop | None:
    return asyncio._get_running_loop()


@contextlib.contextmanager
def set_aside() -> Iterator[None]:
    """Block the loop knowingly. Django's ORM and `asyncio.run` refuse to work if they see one."""
    loop = running()
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)


def start_thread(function: Callable[[], T]) -> "Future[T]":
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return future


def aside(function: Callable[[], T]) -> "asyncio.Future[T]":
    """Run it in a thread whose coroutines come back to this loop. Cancelling does not stop it."""
    loop = asyncio.get_running_loop()

    def run() -> T:
        serving.set(loop)
        return function()

    return asyncio.wrap_future(start_thread(run))


def cancel_again() -> None:
    """A cancellation that was put off takes effect at the next wait, unless it was taken back."""

    def cancel(task: "asyncio.Task[Any] | None") -> None:
        if task and task.cancelling():
            task.uncancel()
            task.cancel()

    asyncio.get_running_loop().call_soon(cancel, asyncio.current_task())


def complete(value: Any) -> Any:
    """What user code returned, awaited if it must be. So nothing else needs an async twin."""
    if not inspect.isawaitable(value):
        return value
    if loop := serving.get():
        result, error = asyncio.run_coroutine_threadsafe(_caught(value), loop).result()
    elif running() or own().is_running():  # We are blocking the loop that it would run on.
        result, error = start_thread(lambda: asyncio.run(_caught(value))).result()
    else:
        result, error = own().run_until_complete(_caught(value))
    if error:
        raise error
    return result


async def _caught(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    """A task that raises SystemExit would take the whole loop down, and its siblings with it."""
    try:
        return await awaitable, None
    except BaseException as error:
        return None, error
