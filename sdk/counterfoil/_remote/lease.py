"""One claim on a task, and the thread that renews it for as long as the code makes progress."""

import contextlib
import math
import threading
import time
from dataclasses import dataclass
from uuid import UUID, uuid4

from counterfoil._errors import Error
from counterfoil._remote.connection import Connection, R
from counterfoil.protocol import messages as m

DEADLINE_CHECK_SECONDS = 0.5


@dataclass(frozen=True)
class _WorkDeadline:
    began: float
    at: float
    step: str | None


class Lease:
    """`timeout` limits the code between two calls. `holder` is never used for another claim."""

    def __init__(self, connection: Connection, timeout: float) -> None:
        self.holder = str(uuid4())
        self.epoch: int | None = None
        self._connection, self._timeout = connection, timeout
        self._running: dict[str, _WorkDeadline] = {}
        self._agent_deadline = math.inf
        self._ended = threading.Event()

    @property
    def held(self) -> bool:
        """This stays true until a call is told to stop. A failed heartbeat does not change it."""
        return self.epoch is not None and not self._ended.is_set()

    def begin(self, claimed: m.Claimed) -> None:
        self.epoch = claimed.epoch
        self.allow_agent()
        args = claimed.task, claimed.heartbeat_seconds
        threading.Thread(target=self._renew, args=args, name="counterfoil", daemon=True).start()

    def end(self) -> None:
        self._ended.set()

    def allow_agent(self, extra: float = 0) -> None:
        """Restart the time that the block's own code has to reach its next call."""
        self._agent_deadline = time.monotonic() + self._timeout + extra

    def begin_work(self, address: str, timeout: float, *, is_attempt: bool) -> None:
        now = time.monotonic()
        self._running[address] = _WorkDeadline(now, now + timeout, None if is_attempt else address)

    def end_work(self, address: str) -> float:
        """Return how many seconds the work took."""
        self.allow_agent(math.inf)
        return time.monotonic() - self._running.pop(address).began

    def post(
        self, path: str, message: m.HolderRequest, reply: type[R], patience: float | None = None
    ) -> tuple[R, float]:
        return self._connection.post(path, self.holder, message, reply, patience)

    def send(self, path: str, message: m.HolderRequest) -> m.RemoteStatus:
        """Send a heartbeat or a release, without retrying."""
        return self.post(path, message, m.RemoteStatus, 0)[0]

    def _renew(self, task: UUID, every: float) -> None:
        beat_at = time.monotonic() + every
        while not self._ended.wait(min(every, DEADLINE_CHECK_SECONDS)):
            now = time.monotonic()
            first = min(self._running.copy().values(), key=lambda work: work.at, default=None)
            with contextlib.suppress(Error, RuntimeError):  # The client may have been closed.
                if now > (first.at if first else self._agent_deadline):
                    # Nothing can end overdue code in this process, so let another take over.
                    step = first.step if first else None
                    self.send(f"{task}/release", m.LeaseRelease.build(overdue=True, step=step))
                    return
                if now >= beat_at - 0.01:
                    if not self.send(f"{task}/heartbeat", m.HolderRequest.build()).held:
                        return
                    beat_at = now + every
