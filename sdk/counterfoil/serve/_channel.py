"""A runner's channel to one task, which it holds from `take` until the task ends or must wait.

A remote task's code waits in its own process. Here, as on a worker, the code is unwound instead,
and whichever child takes the task next replays it.
"""

import contextlib
import math
import time
from itertools import count

from counterfoil._errors import RequestRefused, Suspended
from counterfoil._remote.channel import TaskChannel
from counterfoil._remote.connection import Connection, R
from counterfoil._remote.lease import Lease
from counterfoil.protocol import messages as m
from counterfoil.protocol.runners import TakenTask
from counterfoil.supervision.deadlines import TIME_TO_UNWIND, Deadlines, Supervision

TRIES_AFTER_A_FAULT = 3


class SupervisedLease(Lease):
    """The supervisor renews this lease and enforces its deadlines, so it needs no thread."""

    def __init__(self, connection: Connection, runner: str, supervision: Supervision) -> None:
        super().__init__(connection, math.inf)
        self._runner, self._supervision = runner, supervision
        self._deadlines = Deadlines(supervision)
        self.continuation = 0
        self.must_stop = False
        """The server wants the task back, and waits only for the running calls to report."""
        self.reporting_late = False

    def limit_agent(self, seconds: float) -> None:
        """From now on, the agent's own code has this long between two calls."""
        self._timeout = seconds
        self.allow_agent()

    def allow_agent(self, extra: float = 0) -> None:
        with self._deadlines.lifted():
            self._deadlines.allow_agent(self._timeout + extra)

    def begin_work(self, address: str, timeout: float, *, is_attempt: bool) -> None:
        with self._deadlines.lifted():
            self._deadlines.began(address, timeout, is_attempt=is_attempt)

    def end_work(self, address: str) -> float:
        seconds = self._deadlines.ended(address)
        self.allow_agent(math.inf)
        return seconds

    def post(
        self, path: str, message: m.HolderRequest, reply: type[R], patience: float | None = None
    ) -> tuple[R, float]:
        """By default wait for as long as the server is down, as a worker does for its database."""
        state = m.RunnerState.build(
            id=self._runner,
            continuation=self.continuation,
            stopping=self.must_stop or self._supervision.stopping,
            busy=self.reporting_late or bool(self._deadlines.running),
        )
        message = message.model_copy(update={"runner": state})
        patience = math.inf if patience is None else patience
        with self._deadlines.lifted():
            for attempt in count(1):
                try:
                    return super().post(path, message, reply, patience)
                except RequestRefused as refused:
                    if refused.status < 500 or attempt == TRIES_AFTER_A_FAULT:
                        raise
                    time.sleep(attempt / 2)
        raise AssertionError


class ServedChannel(TaskChannel):
    lease: SupervisedLease

    def __init__(self, connection: Connection, lease: SupervisedLease, taken: TakenTask) -> None:
        super().__init__(connection, timeout=math.inf, wait=False)
        self.lease, self.status = lease, taken.standing
        self.task, self.undoing = str(taken.standing.task), taken.standing.unwinding
        self._unvisited = dict.fromkeys(taken.recorded)
        lease.epoch, lease.continuation = taken.standing.epoch, taken.continuation
        self._last_sent: tuple[str, m.HolderRequest] | None = None

    def send(
        self, route: str, message: m.HolderRequest, reply: type[R], *, has_effect: bool = False
    ) -> tuple[R, float]:
        self.check()
        self._last_sent = route, message
        return super().send(route, message, reply, has_effect=has_effect)

    def handle_stop(self, status: m.RemoteStatus) -> None:
        if status.held:
            self.lease.must_stop = True
        else:
            self.lease.end()
        self.lease.limit_agent(TIME_TO_UNWIND)
        self.halt(Suspended())

    def report_late(self, message: m.HolderRequest) -> None:
        """Record the result of a step that was still running when the task had to stop."""
        self.lease.reporting_late = True
        try:
            with contextlib.suppress(RequestRefused):  # The step is then run again.
                self.lease.post(f"{self.task}/record", message, m.InstructionReply)
        finally:
            self.lease.reporting_late = False

    def hand_back(self) -> None:
        """End the lease if the server has kept it. No call may be running."""
        if not self.lease.held:
            return
        if self.lease.must_stop and self._last_sent:
            # The request that made the task stop now does so for the same reason, such as a block.
            route, message = self._last_sent
            self.lease.post(f"{self.task}/{route}", message, m.WireMessage)
        self.lease.post(f"{self.task}/release", m.LeaseRelease.build(), m.RemoteStatus)
        self.lease.end()
