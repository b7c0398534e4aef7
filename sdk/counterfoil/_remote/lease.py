"""One claim on a task, and the thread that keeps it alive while the code gets anywhere."""

import contextlib
import math
import threading
import time
from dataclasses import dataclass
from uuid import uuid4

from counterfoil._errors import Error
from counterfoil._remote.connection import Connection, Json

LOOK_EVERY = 0.5


@dataclass(frozen=True)
class _Running:
    began: float
    deadline: float
    step: str | None


class Lease:
    """`timeout` bounds the code between two calls. Its `holder` is never used for another claim."""

    def __init__(self, connection: Connection, timeout: float) -> None:
        self.holder = str(uuid4())
        self.epoch: int | None = None
        self._connection, self._timeout = connection, timeout
        self._running: dict[str, _Running] = {}
        self._own_deadline = math.inf
        self._over = threading.Event()

    @property
    def held(self) -> bool:
        """As far as the task's calls have heard. Only a reply to one of them ends it."""
        return self.epoch is not None and not self._over.is_set()

    def begin(self, claimed: Json) -> None:
        self.epoch = claimed["epoch"]
        self.allow_agent()
        beat = claimed["task"], claimed["heartbeat_seconds"]
        threading.Thread(target=self._keep, args=beat, name="counterfoil", daemon=True).start()

    def end(self) -> None:
        self._over.set()

    def allow_agent(self, extra: float = 0) -> None:
        self._own_deadline = time.monotonic() + self._timeout + extra

    def began(self, address: str, timeout: float, *, is_attempt: bool) -> None:
        now = time.monotonic()
        self._running[address] = _Running(now, now + timeout, None if is_attempt else address)

    def ended(self, address: str) -> float:
        """How long it ran."""
        self.allow_agent(math.inf)
        return time.monotonic() - self._running.pop(address).began

    def _keep(self, task: str, every: float) -> None:
        beat_at = time.monotonic() + every
        while not self._over.wait(min(every, LOOK_EVERY)):
            now = time.monotonic()
            first = min(self._running.copy().values(), key=lambda r: r.deadline, default=None)
            with contextlib.suppress(Error, RuntimeError):  # The client may have been closed.
                if now > (first.deadline if first else self._own_deadline):
                    # Nothing can end code in this process, so another is let take over.
                    overdue = {"overdue": True, "step": first.step if first else None}
                    self._connection.post(f"{task}/release", {"holder": self.holder, **overdue}, 0)
                    return
                if now >= beat_at - 0.01:
                    reply, _ = self._connection.post(
                        f"{task}/heartbeat", {"holder": self.holder}, 0
                    )
                    if not reply["held"]:
                        return
                    beat_at = now + every
