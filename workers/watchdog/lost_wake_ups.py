"""Wakes tasks that are suspended on a wait which is already over.

`workers.engine.tasks.waits` prevents that, but an earlier release could leave a task so. No index
can find such tasks, so the sweep reads every waiting task, and runs less often than other duties.
"""

import time

from ledger.models import Task
from ledger.store.queries.watchdog import LOST_WAKE_UPS
from workers.bad_rows import BadRows
from workers.engine.tasks import waits
from workers.watchdog.duties import Duty

SHORTEST_PAUSE = 5.0
PAUSE_PER_TASK = 0.0005
"""Seconds. Reading a task takes about two microseconds, so sweeping takes under 1% of the time."""

DUTY = Duty(LOST_WAKE_UPS, lambda _, detail, draft: waits.wake_if_over(draft), needs_stops=True)


class WaitSweep:
    def __init__(self, actor: str) -> None:
        self._actor, self._bad, self._due = actor, BadRows(), 0.0

    def run_if_due(self) -> bool:
        """Returns True if it woke a batch of tasks, since there may be more."""
        if time.monotonic() < self._due:
            return False
        if DUTY.perform(self._actor, self._bad):
            return True
        # A pause based on the time taken would let one slow sweep put the next off for minutes.
        waiting = Task.objects.filter(status="waiting").count()
        self._due = time.monotonic() + max(SHORTEST_PAUSE, waiting * PAUSE_PER_TASK)
        return False
