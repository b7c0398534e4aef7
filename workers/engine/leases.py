"""Who holds a task: claiming it, keeping it, and what is recorded when its holder is lost."""

import functools
from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings

from counterfoil._agent import Agent
from ledger import clock, writer
from ledger.database import brief_transaction, lock, query
from ledger.draft import TaskDraft
from ledger.models import Task
from ledger.pure import facts as f
from workers.engine import outcomes, readbacks, recovery

CRASH_LIMIT = 5
"""Workers that a task may lose in a row, with no progress between, before it is blocked."""

_READY = """
FROM ledger_task WHERE agent = {} AND ready_at <= %(now)s AND state_version <= {}
                   AND NOT remote AND id <> ALL(%(skip)s::uuid[])"""

# The agent with the fewest tasks running goes first, so that no flood can starve another.
_WITH_WORK = f"""
SELECT name, concurrency
  FROM unnest(%(agents)s::text[], %(versions)s::int[]) WITH ORDINALITY mine (name, newest, turn)
  LEFT JOIN ledger_agent USING (name),
       LATERAL (SELECT count(*) FROM ledger_task WHERE agent = name AND worker IS NOT NULL) running
 WHERE coalesce(running.count < concurrency, true)
   AND (SELECT ready_at {_READY.format("name", "newest")} ORDER BY ready_at LIMIT 1) IS NOT NULL
 ORDER BY running.count, turn
"""
_NEXT = f"""SELECT id {_READY.format("%(agent)s", "%(version)s::int")}
            ORDER BY ready_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED"""

# A lease that has run out stays out, so that nobody who saw it expired can be wrong.
_RENEW = """
UPDATE ledger_task SET lease_until = ledger_now() + make_interval(secs => %(lease)s)
 WHERE (id, worker) IN (SELECT * FROM unnest(%(tasks)s::uuid[], %(workers)s::text[]))
   AND lease_until > ledger_now()
"""


class Claimer:
    """Takes tasks for one worker. Agents take turns, and each agent's oldest task goes first."""

    def __init__(self, worker: str, agents: Mapping[str, Agent[..., Any]]) -> None:
        self._worker = worker
        self._agents = dict(agents)

    def claim(
        self, skip: Collection[UUID], about_to: Callable[[UUID], None]
    ) -> tuple[UUID, int] | None:
        """A task, and its lease's epoch.

        `about_to` hears of it first, so that a death right after the commit is still traced to it.
        """
        for name, concurrency in _with_work(self._agents, clock.now(), skip):
            agent = self._agents[name] = self._agents.pop(name)
            with brief_transaction():
                if concurrency and _is_full(name, concurrency):
                    continue
                wanted = {"agent": name, "version": agent.state_version, "skip": list(skip)}
                for (task,) in query(_NEXT, wanted | {"now": clock.now()}):
                    about_to(task)
                    take = functools.partial(self._take, agent.version)
                    return task, writer.append(writer.FromTables(task), self._worker, take)
        return None

    def _take(self, version: str, draft: TaskDraft) -> int:
        epoch = draft.state.task.epoch + 1
        draft.add(f.TaskClaimed(worker=self._worker, epoch=epoch, version=version))
        return epoch


def _with_work(
    agents: Mapping[str, Agent[..., Any]], by: datetime, skip: Collection[UUID]
) -> list[tuple[Any, ...]]:
    """A task whose state is newer than our code is left for a worker that has the newer code."""
    versions = [agent.state_version for agent in agents.values()]
    wanted = {"agents": list(agents), "versions": versions, "now": by, "skip": list(skip)}
    return query(_WITH_WORK, wanted)


def _is_full(agent: str, concurrency: int) -> bool:
    lock(f"concurrency {agent}")
    return Task.objects.filter(agent=agent, worker__isnull=False).count() >= concurrency


def neglected(agents: Mapping[str, Agent[..., Any]], seconds: float) -> bool:
    """Whether a task or a readback has been ready for that long, and nobody has taken it."""
    since = clock.now() - timedelta(seconds=seconds)
    waiting = _with_work(agents, since, ())
    # An agent with a limit has room for a moment between any two of its tasks.
    held = Task.objects.filter(agent__in=[name for name, limit in waiting if limit])
    busy = set(held.filter(last_at__gt=since, epoch__gt=0).values_list("agent", flat=True))
    return any(name not in busy for name, _ in waiting) or bool(
        readbacks.next_due(agents, (), since)
    )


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
