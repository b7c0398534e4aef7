"""This process's channel to one remote task. It claims the task, and knows when the code must stop.

One `with` block may claim its task many times, since it gives up the lease whenever it waits.
"""

import contextlib
import math
import random
import time
from typing import NoReturn

from counterfoil._errors import Blocked, Error, LeaseLost, Pending, Suspended, TaskEnded
from counterfoil._remote.connection import Connection, R
from counterfoil._remote.lease import Lease
from counterfoil._tracing import nesting
from counterfoil.protocol import messages as m

ENDED = ("completed", "failed", "cancelled", "killed")
MAX_POLL_SECONDS = 30.0


class Unwinding(Exception):
    """The task's effects are being undone, so its own code must not go on."""


class TaskChannel:
    status: m.RemoteStatus

    def __init__(self, connection: Connection, *, timeout: float, wait: bool) -> None:
        self.connection, self._timeout, self._wait = connection, timeout, wait
        self.task = ""
        self.code: str | None = None
        """The fingerprint of the code that entered the task."""
        self.lease = Lease(connection, timeout)
        self.replaying = False
        """The task has ended, and its calls only return what they recorded."""
        self.undoing = False
        self.halted: BaseException | None = None
        """Why the code must stop. The `with` statement raises it at the end."""
        self._claim_seconds = 0.0
        # A recorded call is unvisited until the code makes it again. It is then unchecked until
        # the server has compared it with the history, and after that it is visited.
        self._unvisited: dict[str, None] = {}
        self._unchecked: dict[str, None] = {}
        self._visited: set[str] = set()

    def claim(self, first: m.RemoteClaim | None = None, *, when_ready: bool = False) -> m.Claimed:
        """Try once to take the lease. `first` identifies the task until its id is known."""
        if self.lease.epoch is not None:
            self.lease = Lease(self.connection, self._timeout)
        message = first or m.RemoteClaim.build(task=self.task)
        message.code, message.when_ready = self.code, when_ready
        # A process may wait days for a person, so an outage of the server must not end its wait.
        patience = math.inf if when_ready and self._wait else None
        claimed, sent_at = self._post("claim", message, m.Claimed, patience)
        self._claim_seconds = time.monotonic() - sent_at
        self.task, self.status = str(claimed.task), claimed
        nesting.note_task_span(self.task, claimed.traceparent)
        if claimed.held:
            self.lease.begin(claimed)
        if claimed.recorded is not None:
            self.replaying = not claimed.held
            reached = self._visited | self._unchecked.keys()
            self._unvisited = dict.fromkeys(a for a in claimed.recorded if a not in reached)
        may_run = claimed.held or self.replaying
        if claimed.unwinding or not may_run or (self.replaying and self.undoing):
            self._halt_if_over(claimed)
        return claimed

    def poll_delay(self) -> float:
        """Return the seconds until the next claim. With `wait=False`, halt with `Pending`."""
        status = self.status
        if not self._wait and status.status in ("waiting", "paused"):
            self.halt(Pending(self.task, status.waiting_for or status.status))
        # If many waiting clients make the server slow, each of them polls less often.
        backoff = min(self._claim_seconds * 20, MAX_POLL_SECONDS)
        return max(status.retry_after, backoff) * random.uniform(1, 1.2)

    def send(
        self, route: str, message: m.HolderRequest, reply: type[R], *, has_effect: bool = False
    ) -> tuple[R, float]:
        """Send a request, naming any unvisited call. For an effect, an unchecked one counts too."""
        behind = self._unvisited or (self._unchecked if has_effect else {})
        message.unvisited = None if self.undoing else next(iter(behind), None)
        self.lease.allow_agent(math.inf)
        try:
            return self._post(f"{self.task}/{route}", message, reply, None)
        finally:
            self.lease.allow_agent()

    def ask(self, route: str, message: m.HolderRequest) -> m.Instruction:
        return self.send(route, message, m.InstructionReply)[0].root

    def _post(
        self, path: str, message: m.HolderRequest, reply: type[R], patience: float | None
    ) -> tuple[R, float]:
        self.check()
        try:
            return self.lease.post(path, message, reply, patience)
        except Error as error:
            self.halt(error)

    def is_behind(self) -> bool:
        return not self.undoing and bool(self._unvisited)

    def mark_reached(self, address: str) -> None:
        if address in self._unvisited:
            self._unchecked[address] = self._unvisited.pop(address)

    def mark_visited(self, address: str) -> None:
        self._visited.add(address)
        self._unvisited.pop(address, None)
        self._unchecked.pop(address, None)

    def handle_stop(self, status: m.RemoteStatus) -> None:
        """The server has said that this holder does not have the lease."""
        taken_over = self.lease.held and status.epoch != self.lease.epoch
        self.lease.end()
        self.status = status
        if taken_over:
            message = f"Another process took task {self.task} over while this one was silent."
            self.halt(LeaseLost(f"{message} This one runs no more of it."))
        self._halt_if_over(status)

    def _halt_if_over(self, status: m.RemoteStatus) -> None:
        if status.status in ENDED:
            self.halt(TaskEnded(self.task, status.status, status.detail))
        if status.status == "blocked":
            self.halt(Blocked(self.task, status.detail or ""))
        if status.unwinding and not self.undoing:
            self.halt(Unwinding())

    def halt(self, why: BaseException) -> NoReturn:
        self.halted = self.halted or why
        self.check()
        raise AssertionError

    def check(self) -> None:
        """If halted, raise something that the block's `except Exception` cannot catch and retry."""
        if isinstance(why := self.halted, Pending):
            raise Pending(why.task, why.waiting_for)
        if why:
            raise Suspended if isinstance(why, Exception) else why

    def release(self) -> None:
        """Hand the task back unfinished. If the request is lost, the lease expires instead."""
        held = self.lease.held
        self.lease.end()
        if held:
            with contextlib.suppress(Error):
                self.lease.send(f"{self.task}/release", m.LeaseRelease.build())
