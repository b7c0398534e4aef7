"""Tells a new thread, or a job in a thread pool, whom it works for.

Python gives each an empty context. If an agent started it, it would seem to be outside any task,
and would run its steps unrecorded. So it gets an *unmanaged* branch, whose calls are refused and
fail the task: a replay could not find their place in the history. If a tool started it, it could
send a request after the tool had failed, so `tracking` is told of it.
"""

import functools
import sys
import threading
import time
from collections.abc import Callable
from concurrent import futures
from typing import Any

from counterfoil._runtime.background import tracking
from counterfoil._runtime.context import Branch, Execution, inside, place
from counterfoil._source import authorship

THREAD_WAIT, DAEMON_WAIT = 30.0, 2.0
"""How long an agent that has returned waits for its threads, which may yet try to make a call."""

_installing = threading.Lock()
_installed = False


def install() -> None:
    global _installed
    if _installed:
        return
    with _installing:
        if not _installed:
            tracking.wrap(threading.Thread, "start", _start)
            tracking.wrap(futures.ThreadPoolExecutor, "submit", _submit)
            _installed = True


def run_inside(branch: Branch, function: Callable[..., Any], /, *args: Any) -> Any:
    with inside(branch):
        return function(*args)


def _start(start: Any, thread: Any, /) -> None:
    tracking.note_thread(thread)
    if not isinstance(branch := place.get(), Branch):
        start(thread)
        return
    unmanaged = Branch(branch.execution, unmanaged=True)
    thread.run = functools.partial(run_inside, unmanaged, place.carried(thread.run))
    start(thread)
    # Only its direct starter counts: a process pool's manager thread is the pool's own.
    if authorship.frame_is_own(sys._getframe(2)):
        branch.execution.threads.append(thread)


def _submit(submit: Any, pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    branch, attempt = place.get(), tracking.current()
    if not (isinstance(branch, Branch) or attempt):
        return submit(pool, function, *args, **kwargs)
    job = functools.partial(function, *args, **kwargs)
    if attempt:
        job = functools.partial(tracking.run_for, attempt, job)
    if isinstance(branch, Branch):
        job = functools.partial(
            run_inside, Branch(branch.execution, unmanaged=True), place.carried(job)
        )
    with inside(None):  # A thread that the pool starts now will serve others later.
        future = tracking.submit_job(submit, pool, job)
    if isinstance(branch, Branch) and authorship.caller_is_own():
        branch.execution.threads.append(future)
    return future


def wait_for_unmanaged(execution: Execution) -> None:
    began = time.monotonic()
    while execution.threads and not execution.misplaced:
        thread = execution.threads.pop()
        is_daemon = isinstance(thread, threading.Thread) and thread.daemon
        left = max(began + (DAEMON_WAIT if is_daemon else THREAD_WAIT) - time.monotonic(), 0)
        if isinstance(thread, threading.Thread):
            thread.join(left)
            is_running = thread.is_alive()
        else:
            is_running = not thread.done() and bool(futures.wait([thread], left).not_done)
        if is_running and not is_daemon:
            execution.refuse(
                f"A thread that the agent started was still running {THREAD_WAIT:g} s after it "
                "returned. Wait for the thread, or move its work into a step or a tool."
            )
