"""Finds tasks that are suspended on a wait which is already over, for the watchdog to wake.

`workers.engine.tasks.waits` prevents that, but an earlier release could leave a task so.
No index can find them, so this reads every waiting task, and runs apart from the watchdog's tick.
"""

import time
from collections.abc import Callable

from ledger.models import Task
from workers.engine.tasks import waits
from workers.watchdog.duties import Duty, wake

SHORTEST_PAUSE = 5.0
PAUSE_PER_TASK = 0.0005
"""Seconds. Reading a task takes about two microseconds, so sweeping takes under 1% of the time."""

# A task whose `ready_at` has passed needs no waking: any worker may claim it.
DUTY = Duty(
    "stranded tasks",
    f"""SELECT id, NULL::uuid, NULL FROM ledger_task task
         WHERE status = 'waiting' AND (ready_at IS NULL OR ready_at > %(now)s)
           AND EXISTS (SELECT FROM jsonb_array_elements(task.waits) wait WHERE {waits.IS_OVER})""",
    wake,
)


class WaitSweep:
    """Call it often. It sweeps at the first call, and then whenever its pause has passed."""

    def __init__(self, perform: Callable[[], bool]) -> None:
        """`perform` does `DUTY` for one batch of tasks, and says whether it found any."""
        self._perform = perform
        self._due = 0.0

    def __call__(self) -> bool:
        """True if it found any, since there may be more than one batch of them."""
        if time.monotonic() < self._due:
            return False
        if self._perform():
            return True
        # Not by how long the sweep took, or one slow moment would put the next off for minutes.
        waiting = Task.objects.filter(status="waiting").count()
        self._due = time.monotonic() + max(SHORTEST_PAUSE, waiting * PAUSE_PER_TASK)
        return False
