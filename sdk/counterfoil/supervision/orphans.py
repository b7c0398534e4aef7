"""Finds and ends the processes that a dead worker, or a dead child of one, has left behind.

A process that loses its parent normally passes to init, and nothing then says where it came from.
On Linux a process can ask to be a "subreaper", and its orphaned descendants pass to it instead,
whatever session they are in. Other systems have nothing like it, so there we never claim that
everything has ended.
"""

import contextlib
import ctypes
import logging
import os
import sys
import time
from collections.abc import Callable, Collection

import psutil

log = logging.getLogger(__name__)

PATIENCE = 3.0
"""How many seconds killed processes get to disappear."""

_PR_SET_CHILD_SUBREAPER = 36


def adopt() -> bool:
    """Become the parent of any descendant that is orphaned. Returns whether that is possible."""
    if sys.platform != "linux":
        return False
    arguments = map(ctypes.c_ulong, (1, 0, 0, 0))
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *arguments) == 0)


class Orphans:
    """Make this before starting any child. In each method, `own` has the pids of our children.

    `spare` says whether the orphan with a pid must be left alone.
    """

    def __init__(self, spare: Callable[[int], bool]) -> None:
        self._spare = spare
        self._adopting = adopt()
        self._earlier = set(psutil.Process().children(recursive=True))
        self._survivors: dict[psutil.Process, float] = {}
        """The processes that could not be ended, and when we gave up on each."""

    def reap(self, own: Collection[int]) -> None:
        """Collect the orphans that have exited, as init would have."""
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT if self._adopting else 0
        with contextlib.suppress(ChildProcessError):
            while flags and (ended := os.waitid(os.P_ALL, 0, flags)) and ended.si_pid not in own:
                os.waitpid(ended.si_pid, 0)

    def end(self, own: Collection[int], started_at: float) -> bool:
        """Kill what a dead child has left. Returns whether all of it is known to have ended.

        `started_at` is when that child was started, on the monotonic clock.
        """
        give_up_at = time.monotonic() + PATIENCE
        # Whatever still runs has an ancestor among our children, even if that is a zombie. So
        # finding no such child proves that all have ended, however fast they fork.
        while found := self._find(own):
            if time.monotonic() > give_up_at:
                pids = ", ".join(str(orphan.pid) for orphan in found)
                log.warning("Processes that an agent's code started cannot be ended: %s.", pids)
                self._survivors.update(dict.fromkeys(found, time.monotonic()))
                break
            for orphan in found:
                kill_family(orphan)
            time.sleep(0.005)
            for orphan in found:
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(orphan.pid, os.WNOHANG)
        # One that was given up on before this child was born cannot be this child's.
        suspects = [process for process, at in self._survivors.items() if at > started_at]
        return self._adopting and not any(process.is_running() for process in suspects)

    def _find(self, own: Collection[int]) -> list[psutil.Process]:
        return [
            child
            for child in psutil.Process().children()
            if child.pid not in own
            and child not in self._earlier
            and child not in self._survivors
            and not _is_in_session_of(child, own)
            and not self._spare(child.pid)
        ]


def kill_family(root: psutil.Process) -> None:
    """Kill a process and its descendants, in whatever process group they are."""
    with contextlib.suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                process.kill()


def _is_in_session_of(process: psutil.Process, own: Collection[int]) -> bool:
    """Whether it came from a child with a session of its own, such as the web server under `up`."""
    try:
        return os.getsid(process.pid) in own
    except OSError:
        return False


def count_uncollected(pid: int) -> int:
    """How many of this process's children have exited, and are waiting to be collected."""
    count = 0
    with contextlib.suppress(psutil.Error):
        for child in psutil.Process(pid).children():
            with contextlib.suppress(psutil.Error):
                count += child.status() == psutil.STATUS_ZOMBIE
    return count
