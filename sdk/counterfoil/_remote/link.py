"""A process's tie to one remote task: claiming it, losing it, and why it must stop."""

import contextlib
import math
import random
import time
from typing import NoReturn

from counterfoil._errors import Blocked, Error, LeaseLost, Pending, Suspended, TaskEnded
from counterfoil._remote.connection import Connection, Json
from counterfoil._remote.lease import Lease

ENDED = ("completed", "failed", "cancelled", "killed")
LONGEST_NAP = 30.0


class Unwinding(Exception):
    """The task is being wound up, so its own code runs no more."""


class Link:
    """With `patient`, waiting for a person blocks. Otherwise it stops with `Pending`."""

    def __init__(self, connection: Connection, *, timeout: float, patient: bool) -> None:
        self.connection, self._timeout, self._patient = connection, timeout, patient
        self.task = ""
        self.code: str | None = None
        """The fingerprint of the code that entered the task."""
        self.lease = Lease(connection, timeout)
        self.standing: Json = {}
        self.replaying = False
        """The task has ended, and its calls only return what they recorded."""
        self.undoing = False
        self._took = 0.0
        self.halted: BaseException | None = None
        self._unvisited: dict[str, None] = {}
        self._unchecked: dict[str, None] = {}
        """Recorded calls that the code has made again, but the server has yet to compare."""
        self._visited: set[str] = set()

    def claim(self, naming: Json | None = None, *, when_ready: bool = False) -> Json:
        """Try once. `naming` is for the first time, when the task's id may not be known."""
        if self.lease.epoch is not None:
            self.lease = Lease(self.connection, self._timeout)
        body = {**(naming or {"task": self.task}), "holder": self.lease.holder, "code": self.code}
        # One who waits days for a person is not thrown out by a restart of the server.
        patience = math.inf if when_ready and self._patient else None
        claimed, sent_at = self._post("claim", body | {"when_ready": when_ready}, patience)
        self._took = time.monotonic() - sent_at
        self.task, self.standing = claimed["task"], claimed
        if claimed["held"]:
            self.lease.begin(claimed)
        if claimed["recorded"] is not None:
            self.replaying = not claimed["held"]
            self._unvisited = dict.fromkeys(
                a
                for a in claimed["recorded"]
                if a not in self._visited and a not in self._unchecked
            )
        if claimed["unwinding"] or not (claimed["held"] or self.replaying):
            self._heed(claimed)
        if self.replaying and self.undoing:
            self._heed(claimed)
        return claimed

    def nap(self) -> float:
        """How long until the next claim, of a task that this process has been refused."""
        status = self.standing["status"]
        if not self._patient and status in ("waiting", "paused"):
            self.halt(Pending(self.task, self.standing["waiting_for"] or status))
        # A crowd that makes the server slow thereby asks less often.
        politely = min(self._took * 20, LONGEST_NAP)
        return max(float(self.standing["retry_after"]), politely) * random.uniform(1, 1.2)

    def send(self, route: str, body: Json, *, acts: bool = False) -> tuple[Json, float]:
        """A call that `acts` may not start until every recorded call has been compared."""
        behind = self._unvisited or (self._unchecked if acts else {})
        unvisited = None if self.undoing else next(iter(behind), None)
        self.lease.allow_agent(math.inf)
        try:
            named = {"holder": self.lease.holder, "unvisited": unvisited}
            return self._post(f"{self.task}/{route}", body | named, None)
        finally:
            self.lease.allow_agent()

    def deliver(self, route: str, holder: str, body: Json) -> Json:
        """What happened at the target must get through, whatever has become of the task."""
        return self.connection.post(f"{self.task}/{route}", {**body, "holder": holder}, math.inf)[0]

    def _post(self, path: str, body: Json, patience: float | None) -> tuple[Json, float]:
        self.check()
        try:
            return self.connection.post(path, body, patience)
        except Error as error:
            self.halt(error)

    def is_behind(self) -> bool:
        return not self.undoing and bool(self._unvisited)

    def reached(self, address: str) -> None:
        if address in self._unvisited:
            self._unchecked[address] = self._unvisited.pop(address)

    def visited(self, address: str) -> None:
        self._visited.add(address)
        self._unvisited.pop(address, None)
        self._unchecked.pop(address, None)

    def stopped(self, standing: Json) -> None:
        """This holder is told that it does not have the task."""
        taken_over = self.lease.held and standing["epoch"] != self.lease.epoch
        self.lease.end()
        self.standing = standing
        if taken_over:
            message = f"Another process took task {self.task} over while this one was silent."
            self.halt(LeaseLost(f"{message} This one runs no more of it."))
        self._heed(standing)

    def _heed(self, standing: Json) -> None:
        if standing["status"] in ENDED:
            self.halt(TaskEnded(self.task, standing["status"], standing["detail"]))
        if standing["status"] == "blocked":
            self.halt(Blocked(self.task, standing["detail"]))
        if standing["unwinding"] and not self.undoing:
            self.halt(Unwinding())

    def halt(self, why: BaseException) -> NoReturn:
        """Inside the block it is `Suspended`, which no `except Exception` can retry around."""
        self.halted = self.halted or why
        self.check()
        raise AssertionError

    def check(self) -> None:
        if isinstance(why := self.halted, Pending):
            raise Pending(why.task, why.waiting_for)
        if why:
            raise Suspended if isinstance(why, Exception) else why

    def let_go(self) -> None:
        """Hand the task back unfinished. If that is not heard, the lease runs out."""
        held = self.lease.held
        self.lease.end()
        if held:
            with contextlib.suppress(Error):
                self.connection.post(f"{self.task}/release", {"holder": self.lease.holder}, 0)
