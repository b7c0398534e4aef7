"""Who holds a task: claiming it, keeping it, and what is recorded when its holder is lost."""

from collections.abc import Callable, Collection
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction

from ledger import clock, writer
from ledger.database import query
from ledger.draft import TaskDraft
from ledger.models import Intent, Task
from ledger.pure import facts as f
from workers.engine import outcomes, recovery

CRASH_LIMIT = 5
"""Workers that a task may lose in a row, with no progress between, before it is blocked."""

_NEXT = """
SELECT id FROM ledger_task
 WHERE ready_at <= %(now)s AND agent = ANY(%(agents)s) AND id <> ALL(%(skip)s::uuid[])
 ORDER BY ready_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
"""

# A lease that has run out stays out, so that nobody who saw it expired can be wrong.
_RENEW = """
UPDATE ledger_task SET lease_until = ledger_now() + make_interval(secs => %(lease)s)
 WHERE (id, worker) IN (SELECT * FROM unnest(%(tasks)s::uuid[], %(workers)s::text[]))
   AND lease_until > ledger_now()
"""


def claim(
    worker: str, agents: Collection[str], skip: Collection[UUID], about_to: Callable[[UUID], None]
) -> tuple[UUID, int] | None:
    """Take the task that has been ready longest, and return it with the lease's epoch.

    `about_to` hears of it first, so that a death right after the commit is still traced to it.
    """

    def take(draft: TaskDraft) -> int:
        epoch = draft.state.task.epoch + 1
        draft.add(f.TaskClaimed(worker=worker, epoch=epoch))
        return epoch

    with transaction.atomic():
        rows = query(_NEXT, {"now": clock.now(), "agents": list(agents), "skip": list(skip)})
        if not rows:
            return None
        about_to(task := rows[0][0])
        return task, writer.append(writer.FromTables(task), worker, take)


def neglected(agents: Collection[str], seconds: float) -> bool:
    """Whether a task or a readback has been ready for that long, and nobody has taken it."""
    since = clock.now() - timedelta(seconds=seconds)
    tasks = Task.objects.filter(agent__in=agents, ready_at__lte=since)
    readbacks = Intent.objects.filter(agent__in=agents, next="readback", due_at__lte=since)
    return tasks.exists() or readbacks.exists()


def renew(held: dict[str, UUID]) -> None:
    """Extend the lease that each of these workers has on its task."""
    lease = settings.LEASE_SECONDS
    query(_RENEW, {"lease": lease, "workers": list(held), "tasks": list(held.values())})


def lose(
    draft: TaskDraft, worker: str, cause: f.Cause, *, stopped: bool, step: str | None = None
) -> None:
    """The worker is gone. `stopped` says that this is known, and not inferred from silence."""
    held = draft.state.task.worker == worker
    if held:
        draft.add(f.LeaseLost(worker=worker, cause=cause, address=step))
    for intent in draft.state.open_intents():
        if mine := [a for a in intent.attempts_in("in_flight", "in_doubt") if a.worker == worker]:
            for attempt in mine:
                outcomes.doubt(draft, intent.id, attempt, cause, stopped=stopped)
            recovery.advance(draft, intent.id)
    if held and draft.state.task.crashes >= CRASH_LIMIT:
        draft.add(f.TaskBlocked(why="crash_loop"))
