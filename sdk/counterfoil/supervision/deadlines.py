"""The deadlines of one task's code. The supervisor is always told the nearest of them."""

import heapq
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from counterfoil.supervision.outcome_boxes import OutcomeBox

TIME_TO_UNWIND = 5.0
"""The seconds that code has to end, once its task can go no further in this process."""


class Supervision:
    """The link to a supervisor, which can end this process. Tests and remote tasks have none."""

    outcome_box: OutcomeBox | None = None

    @property
    def stopping(self) -> bool:
        return False

    def allow(self, seconds: float, step: str | None = None) -> None:
        """User code is about to run. End the process if it takes longer than this."""


@dataclass
class _RunningCall:
    began: float
    deadline: float
    """The real deadline is this plus `_lost_time`, so that a slow ledger costs a call no time."""
    step: str | None


class Deadlines:
    """A change reaches the supervisor when the next `lifted` block ends."""

    def __init__(self, supervision: Supervision) -> None:
        self._supervision = supervision
        self.running: dict[str, _RunningCall] = {}
        self._heap: list[tuple[float, str]] = []
        """The deadlines in `running`. Those of ended calls are dropped at the top."""
        self._lost_time = 0.0
        self._agent_deadline = math.inf

    def allow_agent(self, seconds: float) -> None:
        """Give the agent's own code this long to reach its next call."""
        self._agent_deadline = time.monotonic() + seconds

    def began(self, address: str, timeout: float, *, is_attempt: bool) -> None:
        now = time.monotonic()
        deadline = now + timeout - self._lost_time
        self.running[address] = _RunningCall(now, deadline, None if is_attempt else address)
        heapq.heappush(self._heap, (deadline, address))

    def ended(self, address: str) -> float:
        """Stop timing a call, and return how many seconds it ran."""
        return time.monotonic() - self.running.pop(address).began

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """Talk to the ledger with no deadline: a process with an outcome must live to record it."""
        since = self.lift()
        try:
            yield
        finally:
            self.restore(since)

    def lift(self) -> float:
        """Begin a `lifted` block. Returns the time, which `restore` needs to end it."""
        self._supervision.allow(math.inf)
        return time.monotonic()

    def restore(self, since: float) -> None:
        # If it was slow, as in an outage, calls may be waiting to report.
        if (took := time.monotonic() - since) > 1:
            self._agent_deadline += took
            self._lost_time += took
        while self._heap:
            deadline, address = self._heap[0]
            if (first := self.running.get(address)) and first.deadline == deadline:
                self._supervision.allow(deadline + self._lost_time - time.monotonic(), first.step)
                return
            heapq.heappop(self._heap)
        self._supervision.allow(self._agent_deadline - time.monotonic())
