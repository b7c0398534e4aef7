"""Tells a new thread, or a job in a thread pool, whom it works for.

Python gives each an empty context. One that an agent starts would take itself to be outside any
task, and run its steps unrecorded. One that a tool starts could send after the tool had failed.
`strays` deals with the first kind and `tracking` with the second.
"""

import functools
import sys
import threading
from concurrent import futures
from typing import Any

from counterfoil._runtime import unawaited
from counterfoil._runtime.background import tracking
from counterfoil._runtime.context import Branch, inside, place
from counterfoil._source import authorship

_installing = threading.Lock()
_installed = False


def watch() -> None:
    global _installed
    if not _installed:
        with _installing:
            if not _installed:
                tracking.wrap(threading.Thread, "start", _start)
                tracking.wrap(futures.ThreadPoolExecutor, "submit", _submit)
                _installed = True


def _start(start: Any, thread: Any, /) -> None:
    tracking.note_thread(thread)
    if not isinstance(branch := place.get(), Branch):
        start(thread)
        return
    thread.run = functools.partial(unawaited.run_astray, branch.execution, thread.run)
    start(thread)
    # Only its direct starter counts: a process pool's manager thread is the pool's own.
    if authorship.frame_is_own(sys._getframe(2)):
        branch.execution.threads.append(thread)


def _submit(submit: Any, pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    branch, sender = place.get(), tracking.current()
    if not (isinstance(branch, Branch) or sender):
        return submit(pool, function, *args, **kwargs)
    job = functools.partial(function, *args, **kwargs)
    if sender:
        job = functools.partial(tracking.run_for, sender, job)
    if isinstance(branch, Branch):
        job = functools.partial(unawaited.run_astray, branch.execution, job)
    with inside(None):  # A thread that the pool starts now will serve others later.
        future = tracking.submit_job(submit, pool, job)
    if isinstance(branch, Branch) and authorship.caller_is_own():
        branch.execution.threads.append(future)
    return future
