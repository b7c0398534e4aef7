"""The event loop that async agents, steps, tools and hooks all run on.

Each thread that runs tasks keeps a single loop, because a client made at import, such as
`AsyncOpenAI()`, holds connections that work only on the loop that opened them.
"""

import asyncio
import contextlib
import contextvars
import inspect
import selectors
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_TURNS = 1000
"""Code that spins, as on `sleep(0)`, counts as quiet after this many turns of its loop."""
_BLIND_TURNS = 30
"""How many turns are allowed on a loop that does not show its callbacks, such as uvloop."""

_local = threading.local()
serving = contextvars.ContextVar[asyncio.AbstractEventLoop | None]("serving", default=None)
"""In a thread that does one call's work: the running loop that its coroutines belong on."""


class _Selector(selectors.DefaultSelector):
    between_turns: Callable[[], float] | None = None
    """Called at each turn of the loop. It returns the longest that the loop may then sleep."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if self.between_turns:
            timeout = min(self.between_turns(), 60 if timeout is None else timeout)
        return super().select(timeout)


class Loop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self.selector = _Selector()
        super().__init__(self.selector)

    def has_io(self) -> bool:
        """Whether the loop watches any file besides its own wake-up pipe."""
        return len(self.selector.get_map()) > 1


def own() -> Loop:
    if not hasattr(_local, "loop"):
        _local.loop = Loop()
    loop: Loop = _local.loop
    return loop


def call_soon(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    """From any thread, have the loop call this outside any task."""
    with contextlib.suppress(RuntimeError):  # The loop has closed, and its callers have gone.
        loop.call_soon_threadsafe(callback, context=contextvars.Context())


def when_quiet(matters: Callable[[contextvars.Context], bool], then: Callable[[], object]) -> None:
    """Call `then` once the running loop has no callback ready whose context `matters`."""
    loop = asyncio.get_running_loop()
    ready = getattr(loop, "_ready", None)

    def look(turns: int) -> None:
        # Other threads append to it, so it is read by index.
        busy = ready is None or any(matters(ready[i]._context) for i in range(len(ready)))
        if busy and turns:
            loop.call_soon(look, turns - 1, context=contextvars.Context())
        else:
            then()

    turns = _BLIND_TURNS if ready is None else _MOST_TURNS
    loop.call_soon(look, turns, context=contextvars.Context())


def running() -> asyncio.AbstractEventLoop | None:
    return asyncio._get_running_loop()


@contextlib.contextmanager
def hide_running_loop() -> Iterator[None]:
    """Hide the loop while blocking it. Django's ORM and `asyncio.run` refuse to run inside one."""
    loop = running()
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)


def start_thread(function: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return future


def in_thread(function: Callable[[], T]) -> asyncio.Future[T]:
    """Run it in a thread whose coroutines come back to this loop. Cancelling does not stop it."""
    loop = asyncio.get_running_loop()

    def run() -> T:
        serving.set(loop)
        return function()

    return asyncio.wrap_future(start_thread(run))


def cancel_again() -> None:
    """Apply a deferred cancellation at the task's next wait, unless it has been withdrawn."""

    def cancel(task: asyncio.Task[Any] | None) -> None:
        if task and task.cancelling():
            task.uncancel()
            task.cancel()

    asyncio.get_running_loop().call_soon(cancel, asyncio.current_task())


def complete(value: Any) -> Any:
    """Await what user code returned if it is awaitable, so callers need no async version."""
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
    """Return the error instead of raising it, since a task's SystemExit would stop the loop."""
    try:
        return await awaitable, None
    except BaseException as error:
        return None, error
