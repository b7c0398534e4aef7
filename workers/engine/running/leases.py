"""Who holds a task: claiming it, keeping it, and what is recorded when its holder is lost."""

import contextlib
import functools
from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta
from typing import Any, Protocol
from uuid import UUID

from django.conf import settings

from counterfoil.hosting import Agent
from ledger.format import facts as f
from ledger.format.state import TaskState
from ledger.models import Task
from ledger.store import clock, tables, writer
from ledger.store.database import brief_transaction, lock, query
from ledger.store.draft import TaskDraft
from workers.engine.intents import outcomes, readbacks, recovery

CRASH_LIMIT = 5
"""Workers that a task may lose in a row, with no progress between, before it is blocked."""

# Each parameter is hidden in a subquery, or PostgreSQL would plan the statement on every call.
_READY = """
FROM ledger_task WHERE agent = name AND ready_at <= (SELECT %(now)s::timestamptz) AND NOT remote
                   AND state_version <= newest AND id <> ALL((SELECT %(skip)s::uuid[])::uuid[])"""

# The agent with the fewest tasks running goes first, so that no flood can starve another.
_WITH_WORK = f"""
SELECT name, concurrency, newest
  FROM unnest((SELECT %(agents)s::text[]), (SELECT %(versions)s::int[]))
       WITH ORDINALITY mine (name, newest, turn)
  LEFT JOIN ledger_agent USING (name),
       LATERAL (SELECT count(*) FROM ledger_task WHERE agent = name AND worker IS NOT NULL) running
 WHERE coalesce(running.count < concurrency, true)
   AND (SELECT ready_at {_READY} ORDER BY ready_at LIMIT 1) IS NOT NULL
 ORDER BY running.count, turn
"""
# It marks a task for a moment, so that others pass it over while its claim is written. The mark
# decides nothing, so it need not reach the disk.
_PICK = f"""
WITH picked AS MATERIALIZED (  -- Or a plan might run it again for each row, and mark several.
    SELECT next.id, name, concurrency FROM ({_WITH_WORK} OFFSET 0) agents, LATERAL (
        SELECT id {_READY} AND coalesce(lease_until <= %(now)s::timestamptz, true)
         ORDER BY ready_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED) next
     LIMIT 1)
UPDATE ledger_task SET lease_until = ledger_now() + interval '1 s'
  FROM picked WHERE ledger_task.id = picked.id
RETURNING picked.id, name, concurrency, json_build_array(ledger_task)::text,
          EXISTS (SELECT FROM ledger_event WHERE chain = picked.id AND seq > ledger_task.seq),
          set_config('synchronous_commit', 'off', true)
"""

_UNMARK = "UPDATE ledger_task SET lease_until = NULL WHERE id = %(task)s AND worker IS NULL"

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

    def claim(self, skip: Collection[UUID], about_to: Callable[[UUID], None]) -> TaskState | None:
        """A task, as it is once claimed.

        `about_to` hears of it first, so that a death right after the commit is still traced to it.
        """
        while picked := query(_PICK, _wanted(self._agents, clock.now(), skip)):
            [(task, name, concurrency, row, was_set_back, _)] = picked
            agent = self._agents[name] = self._agents.pop(name)
            with brief_transaction() if concurrency else contextlib.nullcontext():
                if concurrency and _is_full(name, concurrency):
                    query(_UNMARK, {"task": task})
                    continue
                about_to(task)
                take = functools.partial(self._take, agent)
                seen = None if was_set_back else tables.parse(task, [row])
                if claimed := writer.append(writer.FromTables(task, seen=seen), self._worker, take):
                    return claimed
        return None

    def _take(self, agent: Agent[..., Any], draft: TaskDraft) -> TaskState | None:
        task = draft.state.task
        if (
            not task.ready_at
            or task.ready_at > draft.at
            or task.state_version > agent.state_version
        ):
            return None
        claimed = f.TaskClaimed(
            worker=self._worker, epoch=task.epoch + 1, version=agent.version, code=agent.fingerprint
        )
        draft.add(claimed)
        return draft.state.task


class _Versioned(Protocol):
    state_version: int


def _wanted(
    agents: Mapping[str, _Versioned], by: datetime, skip: Collection[UUID]
) -> dict[str, Any]:
    """A task whose state is newer than our code is left for a worker that has the newer code."""
    versions = [agent.state_version for agent in agents.values()]
    return {"agents": list(agents), "versions": versions, "now": by, "skip": list(skip)}


def _is_full(agent: str, concurrency: int) -> bool:
    lock(f"concurrency {agent}")
    return Task.objects.filter(agent=agent, worker__isnull=False).count() >= concurrency


def neglected(agents: Mapping[str, _Versioned], seconds: float) -> bool:
    """Whether a task or a readback has been ready for that long, and nobody has taken it."""
    since = clock.now() - timedelta(seconds=seconds)
    waiting = [row[:2] for row in query(_WITH_WORK, _wanted(agents, since, ()))]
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
                # A tool that raised has already said whether all its work had stopped.
                if attempt.cause != "raised":
                    outcomes.doubt(draft, intent.id, attempt, cause, stopped=stopped)
            recovery.advance(draft, intent.id)
    if held and draft.state.task.crashes >= CRASH_LIMIT:
        draft.add(f.TaskBlocked(why="crash_loop"))
