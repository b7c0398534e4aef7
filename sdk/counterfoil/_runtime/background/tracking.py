"""Notes the threads, tasks, work items and subprocesses that each attempt at a tool starts.

Python keeps no record of who started a thread or filled a queue, so the few methods of the
standard library that do so are wrapped. Outside a tool, a wrapper only calls what it wraps.
The wrappers for threads are in `threads`.
"""

import asyncio
import contextlib
import functools
import os
import queue
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from contextvars import ContextVar
from typing import Any, Literal
from weakref import WeakKeyDictionary

from counterfoil._http.traffic import Traffic
from counterfoil._runtime.background import idleness, processes
from counterfoil._runtime.context import place
from counterfoil._source.authorship import caller_is_own
from counterfoil._variables import setting

Runner = threading.Thread | asyncio.Future[Any]

# Reentrant, because a signal handler or a finalizer can start work while it is held.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # A forked process must not inherit it from a thread.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class TrackedAttempt:
    """One attempt at a tool, and the work that it started. It holds that work only weakly."""

    def __init__(self, module: str) -> None:
        self.is_open = True
        self.package = module.partition(".")[0]
        self.processes = processes.Descendants()
        self.traffic = Traffic()
        self.runners: WeakKeyDictionary[Runner, bool] = WeakKeyDictionary()
        """Its threads and tasks. The value says whether a library started it in the background."""
        self.jobs: WeakKeyDictionary[Any, Callable[[Any], bool]] = WeakKeyDictionary()
        """Its futures and the like, each with the test of whether it has ended."""
        self.timer_loops: list[asyncio.AbstractEventLoop] = []
        self.queued: dict[tuple[int, int], object] = {}
        """What it has put in a helper's queue that is not yet taken, by the ids of both."""
        self.reads_from: set[tuple[int, int]] = set()
        """The ids of each queue that it has taken from, and of the thread or task that did."""

    def started_nothing(self) -> bool:
        return not (self.runners or self.jobs or self.queued or self.processes.may_exist())

    def busy(self) -> str | None:
        """Describe any of this attempt's work that is still running in this process."""
        with _lock:
            if self.queued:
                return "an item in a queue"
            jobs, runners = list(self.jobs.items()), list(self.runners.items())
        if not all(has_ended(job) for job, has_ended in jobs):
            return "a job in a pool"
        for runner, by_library in runners:
            if isinstance(runner, threading.Thread):
                if idleness.thread_is_busy(runner, by_library, self.package):
                    return "a thread"
            elif idleness.task_is_busy(runner, by_library, self.package):
                return "an asyncio task"
        return None

    def has_work_on_a_stopped_loop(self) -> bool:
        with _lock:
            loops = [task.get_loop() for task in self.runners if isinstance(task, asyncio.Future)]
        return not all(loop.is_running() or loop.is_closed() for loop in loops + self.timer_loops)


_current: ContextVar[TrackedAttempt | Literal["nobody"] | None] = ContextVar(
    "attempt", default=None
)
_MARK = "_counterfoil_attempt"
"""A new thread does not inherit context variables, so the attempt is stored on the thread."""

_SERVED = "_counterfoil_served"
"""Marks a queue that a helper reads. An item in any other queue cannot lead to a request."""

_queued: dict[tuple[int, int], set[TrackedAttempt]] = {}


def current() -> TrackedAttempt | None:
    if (found := _current.get()) == "nobody":
        return None
    if not (isinstance(found, TrackedAttempt) and found.is_open):
        found = getattr(threading.current_thread(), _MARK, None)
    return found if isinstance(found, TrackedAttempt) and found.is_open else None


def untracked() -> contextlib.AbstractContextManager[None]:
    """Attribute what is started in this block to no attempt."""
    return setting(_current, "nobody")


@contextlib.contextmanager
def track(module: str, loop: asyncio.AbstractEventLoop | None) -> Iterator[TrackedAttempt]:
    """Track one attempt. `module` defines the tool, and `loop` is the caller's, if it has one."""
    install()
    if loop and not isinstance(loop, asyncio.BaseEventLoop):
        _watch_foreign_loop(loop)
    attempt = TrackedAttempt(module)
    try:
        with setting(_current, attempt):
            yield attempt
    finally:
        with _lock:
            attempt.is_open = False
            while attempt.queued:
                key, _ = attempt.queued.popitem()
                _queued[key].discard(attempt)
                if not _queued[key]:
                    del _queued[key]


_installed = False


def install() -> None:
    global _installed
    if _installed:
        return
    from multiprocessing import pool, process  # Only a process that runs tools needs these.

    with _lock:
        if _installed:
            return
        wrap(asyncio.BaseEventLoop, "create_task", _create_task)
        wrap(asyncio.BaseEventLoop, "call_at", _call_at)
        wrap(subprocess.Popen, "__init__", _start_process)
        wrap(process.BaseProcess, "start", _start_process)
        # A pool's workers outlive any one job, so it is the job that is tracked.
        wrap(futures.ProcessPoolExecutor, "submit", submit_job)
        wrap(pool.Pool, "__init__", _start_pool)
        wrap(futures.Future, "__init__", _job_that_ends(futures.Future.done))
        wrap(pool.ApplyResult, "__init__", _job_that_ends(pool.ApplyResult.ready))
        wrap(pool.IMapIterator, "__init__", _job_that_ends(lambda job: job._pool is None))
        for kind in (queue.Queue, queue.PriorityQueue, asyncio.Queue, asyncio.PriorityQueue):
            wrap(kind, "_put", _put)
            wrap(kind, "_get", _get)
        _installed = True


def wrap(owner: type, name: str, around: Callable[..., Any]) -> None:
    """Replace a method with `around`, which gets the original as its first argument."""
    if (original := getattr(owner, name, None)) is None:
        return  # gevent replaces some of these classes with its own.

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    with contextlib.suppress(TypeError):
        setattr(owner, name, wrapper)


# Threads, tasks and processes


def note_thread(thread: threading.Thread) -> None:
    if attempt := current():
        setattr(thread, _MARK, attempt)
        by_library = thread.daemon and caller_is_own(attempt.package) is False
        with _lock:
            attempt.runners[thread] = by_library


def _create_task(create: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    task = create(*args, **kwargs)
    if attempt := current():
        by_library = caller_is_own(attempt.package) is False
        with _lock:
            attempt.runners[task] = by_library
    return task


def _watch_foreign_loop(loop: asyncio.AbstractEventLoop) -> None:
    """Track tasks through a task factory, since a loop such as uvloop's cannot be patched."""
    with _lock:
        earlier: Any = loop.get_task_factory()
        if getattr(earlier, "tracks_attempts", False):
            return

        def plain(loop: Any, coroutine: Any, **options: Any) -> Any:
            return asyncio.Task(coroutine, loop=loop, **options)

        factory = functools.partial(_create_task, earlier or plain)
        # The earlier factory's own marks are kept, or its owner would wrap this one in turn.
        vars(factory).update(getattr(earlier, "__dict__", {}), tracks_attempts=True)
        loop.set_task_factory(factory)


def _call_at(call_at: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    timer = call_at(*args, **kwargs)
    # Libraries set timers for timeouts and for tidying up. One for the user's code is work.
    if (attempt := current()) and idleness.is_users(timer._callback, attempt.package):
        with _lock:
            attempt.jobs[timer] = lambda timer: timer.cancelled() or not timer._scheduled
            if timer._loop not in attempt.timer_loops:
                attempt.timer_loops.append(timer._loop)
    return timer


def _start_process(start: Callable[..., None], process: Any, /, *args: Any, **kwargs: Any) -> None:
    start(process, *args, **kwargs)
    if attempt := current():
        processes.note(process.pid, attempt.processes)
    elif _current.get() == "nobody" or place.get() is not None:
        processes.note(process.pid, None)  # A pool's worker, or a step's or an agent's process.


# Pools


def _start_pool(start: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    with untracked():
        start(*args, **kwargs)


def submit_job(submit: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    attempt = current()
    with untracked():
        future = submit(*args, **kwargs)
    if attempt:
        with _lock:
            attempt.jobs[future] = futures.Future.done
    return future


def run_for(attempt: TrackedAttempt, job: Callable[[], Any]) -> Any:
    with setting(_current, attempt):  # Whatever the job starts is the attempt's too.
        return job()


def _job_that_ends(has_ended: Callable[[Any], bool]) -> Callable[..., None]:
    def create(init: Callable[..., None], job: Any, /, *args: Any, **kwargs: Any) -> None:
        init(job, *args, **kwargs)
        if attempt := current():
            with _lock:
                attempt.jobs[job] = has_ended

    return create


# Queues, which is how work reaches a thread or a task that was started earlier


def _put(put: Callable[..., None], channel: Any, item: object, /) -> None:
    put(channel, item)
    # A thread that takes from a queue and puts things back is using it as a pool of connections.
    if (attempt := current()) and (id(channel), id(_runner(channel))) not in attempt.reads_from:
        waiting = channel._getters if hasattr(channel, "_getters") else channel.not_empty._waiters
        if waiting or getattr(channel, _SERVED, False):
            with _lock:
                if attempt.is_open:
                    attempt.queued[id(channel), id(item)] = channel, item
                    _queued.setdefault((id(channel), id(item)), set()).add(attempt)


def _get(get: Callable[..., Any], channel: Any, /) -> Any:
    item = get(channel)
    if consumer := current():
        consumer.reads_from.add((id(channel), id(_runner(channel))))
    else:
        setattr(channel, _SERVED, True)
    if (key := (id(channel), id(item))) in _queued:
        with _lock:
            for producer in _queued.pop(key, ()):
                if producer is not consumer:
                    _lend_this_runner(producer, channel)
                del producer.queued[key]
    return item


def _runner(channel: object) -> Runner:
    """The thread or the task that is using this queue."""
    in_task = isinstance(channel, asyncio.Queue) and asyncio._get_running_loop()
    return (asyncio.current_task() if in_task else None) or threading.current_thread()


def _lend_this_runner(attempt: TrackedAttempt, channel: object) -> None:
    """Count the helper that took an attempt's item as that attempt's, until it is idle again."""
    if isinstance(runner := _runner(channel), threading.Thread):
        setattr(runner, _MARK, attempt)
    else:
        _current.set(attempt)
    attempt.runners.setdefault(runner, getattr(runner, "daemon", True))
