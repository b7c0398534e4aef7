"""Finds work for workers, and keeps their leases. `workers.engine.running.leases` explains them.

`agents` gives, for each of a worker's agents, the newest state version that its code can read. A
task with a newer state is left for a worker that has the newer code.
"""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings

from ledger.store.database import query

# Each parameter is hidden in a subquery, or PostgreSQL would plan the statement on every call.
_READY = """
FROM ledger_task WHERE agent = name AND ready_at <= (SELECT %(now)s::timestamptz) AND NOT remote
                   AND state_version <= newest AND id <> ALL((SELECT %(skip)s::uuid[])::uuid[])"""

# The agent with the fewest tasks running goes first, so that no backlog can starve another agent.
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
_RESERVE = f"""
WITH picked AS MATERIALIZED (  -- Otherwise a plan might run it for each row, and mark several.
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


class ReservedTask(NamedTuple):
    id: UUID
    agent: str
    concurrency: int | None
    row: str
    row_is_behind: bool


def reserve(
    agents: Mapping[str, int], now: datetime, skip: Collection[UUID]
) -> ReservedTask | None:
    """Mark the next ready task for a second, so that others skip it while its claim is written.

    Only the claim decides who has the task, so the mark is committed without waiting for the disk.
    """
    rows = query(_RESERVE, _parameters(agents, now, skip))
    return ReservedTask(*rows[0][:5]) if rows else None


def agents_with_work(agents: Mapping[str, int], by: datetime) -> dict[str, int | None]:
    """The agents that have room for a task that was ready by then, with their concurrency."""
    return {name: limit for name, limit, _ in query(_WITH_WORK, _parameters(agents, by, ()))}


def _parameters(agents: Mapping[str, int], now: datetime, skip: Collection[UUID]) -> dict[str, Any]:
    return {"agents": [*agents], "versions": [*agents.values()], "now": now, "skip": [*skip]}


_RENEW = """
WITH held AS MATERIALIZED (
    SELECT id FROM ledger_task
     WHERE (id, worker) IN (SELECT * FROM unnest(%(tasks)s::uuid[], %(workers)s::text[]))
       AND lease_until > ledger_now() FOR NO KEY UPDATE {})
UPDATE ledger_task SET lease_until = ledger_now() + make_interval(secs => %(lease)s)
  FROM held WHERE ledger_task.id = held.id RETURNING worker"""


def renew(tasks: Mapping[str, UUID]) -> None:
    """Extend each worker's lease on its task. A lease that has expired stays expired.

    A task's row is locked while it commits. Waiting for one row with the others locked would hold
    up their commits too, so the rows that are free go first, and then each of the rest alone.
    """

    def extend(workers: Collection[str], locking: str) -> set[str]:
        ids = [tasks[worker] for worker in workers]
        given = {"lease": settings.LEASE_SECONDS, "workers": [*workers], "tasks": ids}
        return {worker for (worker,) in query(_RENEW.format(locking), given)}

    for worker in tasks.keys() - extend(tasks, "SKIP LOCKED"):
        extend([worker], "")


def is_locked_by_another(task: UUID) -> bool:
    """Whether another transaction has locked the task's row. If none has, this one locks it."""
    row = "SELECT FROM ledger_task WHERE id = %(task)s"
    sql = f"SELECT EXISTS ({row}) AND NOT EXISTS ({row} FOR NO KEY UPDATE SKIP LOCKED)"
    return bool(query(sql, {"task": task})[0][0])


def held_by(prefix: str) -> list[tuple[UUID, str]]:
    """Each (task, worker) where a worker with this prefix has a lease or an open attempt."""
    sql = """
    SELECT id, worker FROM ledger_task WHERE worker IS NOT NULL AND starts_with(worker, %(own)s)
    UNION
    SELECT task, attempt.worker FROM ledger_intent, unnest(attempts) attempt
     WHERE status IN ('in_flight', 'in_doubt') AND starts_with(attempt.worker, %(own)s)"""
    return query(sql, {"own": prefix})


def due_readbacks(now: str = "%(now)s") -> str:
    """SQL for the readbacks that workers should run. A remote task runs its own."""
    return f"""FROM ledger_intent WHERE next = 'readback' AND due_at <= {now}
                AND (SELECT NOT remote FROM ledger_task WHERE id = task)"""


def next_readback(
    agents: Collection[str], skip: Collection[UUID], by: datetime
) -> tuple[UUID, UUID] | None:
    """The task and the intent whose readback has been due longest."""
    sql = f"""SELECT task, id {due_readbacks()} AND agent = ANY(%(agents)s)
                 AND task <> ALL(%(skip)s::uuid[]) ORDER BY due_at LIMIT 1"""
    rows = query(sql, {"now": by, "agents": list(agents), "skip": list(skip)})
    return rows[0] if rows else None
