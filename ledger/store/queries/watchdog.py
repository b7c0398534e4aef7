"""Finds what is due for each of the watchdog's duties, which `workers.watchdog.duties` performs."""

import functools
from datetime import datetime
from typing import Any
from uuid import UUID

from ledger.format.state import OPEN_INTENT
from ledger.store.database import query
from ledger.store.following import Follower
from ledger.store.queries import leases, waits

READY, SCHEDULES, LOST_WAKE_UPS = "ready", "schedules", "lost wake-ups"
FIGURES, WORDS, REGISTER = "figures", "word index", "register"


def _candidates_sql(now: str, stops: str) -> dict[str, str]:
    """By duty, SQL that selects a task, an intent or null, and a detail for the duty's action."""
    return {
        "leases": """SELECT id, NULL::uuid, epoch FROM ledger_task
            WHERE worker IS NOT NULL AND lease_until <= ledger_now()""",
        # The ten seconds let the supervisor report first, since it knows that the sender stopped.
        # An expired lease is left to the duty above: a timeout charges the outage to the budget.
        "deadlines": f"""SELECT task, id, cardinality(attempts) FROM ledger_intent
            WHERE status = 'in_flight'
              AND attempts[cardinality(attempts)].deadline + interval '10 s' <= {now}
              AND NOT EXISTS (SELECT FROM ledger_task held WHERE held.id = task
                               AND held.worker IS NOT NULL AND lease_until <= ledger_now())""",
        "approvals": f"""SELECT task, intent, NULL FROM ledger_approval
            WHERE status = 'pending' AND expires_at <= {now}""",
        "escalations": f"""SELECT task, intent, NULL FROM ledger_approval
            WHERE status = 'pending' AND escalate_at <= {now}""",
        "questions": f"""SELECT task, NULL::uuid, id FROM ledger_question
            WHERE status = 'pending' AND (expires_at <= {now} OR escalate_at <= {now})""",
        # A kill or a cancellation passes from parent to child, and through a child that has ended.
        "children": """SELECT child.id, NULL::uuid, above.id
             FROM (SELECT id, id, ended FROM ledger_task
                    WHERE children > 0 AND (ended = 'killed' OR unwinding IS NOT NULL)
                   UNION ALL
                   SELECT elder.id, parent.id, elder.ended
                     FROM ledger_task parent, jsonb_array_elements_text(parent.lineage) line (id),
                          ledger_task elder
                    WHERE parent.children > 0 AND parent.ended IS NOT NULL
                      AND NOT parent.lineage = '[]' AND elder.id = line.id::uuid
                      AND (elder.ended = 'killed' OR elder.unwinding IS NOT NULL)
                  ) above (id, parent, ended)
             JOIN ledger_task child ON child.source = above.parent
            WHERE child.origin->>'kind' = 'child' AND child.ended IS NULL
              AND (above.ended IS NOT NULL OR child.unwinding IS NULL)""",
        "stops": f"""SELECT task.id, NULL::uuid, (wait->>'stop')::uuid
             FROM ledger_task task, jsonb_array_elements(task.waits) wait
            WHERE task.held_up AND wait->>'kind' = 'stop'
              AND (wait->>'stop')::uuid <> ALL({stops}::uuid[])""",
        "keys": f"""SELECT task.id, NULL::uuid, first.id
             FROM ledger_task task, jsonb_array_elements(task.waits) wait, ledger_intent first
            WHERE task.held_up AND wait->>'kind' = 'key'
              AND first.id = (wait->>'intent')::uuid AND first.status NOT IN {OPEN_INTENT}""",
        "conversations": f"""SELECT task.id, NULL::uuid, (wait->>'task')::uuid
             FROM ledger_task task, jsonb_array_elements(task.waits) wait
            WHERE task.held_up AND wait->>'kind' = 'conversation'
              AND {waits.IS_NEXT_IN_CONVERSATION}""",
        "verifications": """SELECT task, id, NULL FROM ledger_intent
            WHERE verification = 'owed' AND status = 'succeeded'
              AND (SELECT ended FROM ledger_task WHERE id = task) IS NOT NULL""",
        "remote tasks": f"""SELECT id, NULL::uuid, seq FROM ledger_task
            WHERE remote AND NOT summoned AND ready_at <= {now}
           UNION SELECT task.id, NULL, task.seq
             FROM ledger_intent intent JOIN ledger_task task ON task.id = intent.task
            WHERE next = 'readback' AND intent.due_at <= {now}
              AND remote AND NOT summoned AND worker IS NULL""",
    }


def _schedules_sql(now: str) -> str:
    return f"""SELECT id FROM workers_schedule WHERE next_at <= {now}
        AND NOT (overlap = 'wait' AND EXISTS (SELECT FROM ledger_task task
                                               WHERE task.id = last_task AND ended IS NULL))"""


_CANDIDATES = _candidates_sql("%(now)s", "%(stops)s")
# A task whose `ready_at` has passed needs no waking, since any worker may claim it.
_CANDIDATES[LOST_WAKE_UPS] = f"""SELECT id, NULL::uuid, NULL FROM ledger_task task
    WHERE status = 'waiting' AND (ready_at IS NULL OR ready_at > %(now)s)
      AND EXISTS (SELECT FROM jsonb_array_elements(task.waits) wait WHERE {waits.IS_OVER})"""

# With the time hidden in a subquery, PostgreSQL plans the poll once and not at every tick. The poll
# assumes that no stop is in force, since reading the stops costs more than a needless check.
_NOW = "(SELECT %(now)s::timestamptz)"
_POLLED = _candidates_sql(_NOW, "'{}'") | {
    SCHEDULES: _schedules_sql(_NOW),
    READY: f"""SELECT WHERE EXISTS (SELECT FROM ledger_agent, LATERAL (SELECT FROM ledger_task
                    WHERE agent = name AND ready_at <= {_NOW} AND NOT remote
                    ORDER BY ready_at LIMIT 1) first)
        OR EXISTS (SELECT {leases.due_readbacks(_NOW)})""",
}

# Counting stops at the few that could be woken, so a long backlog costs no more than a short one.
_READY_WORK = f"""
SELECT agent, least(capacity,
         (SELECT count(*) FROM (SELECT FROM ledger_task
           WHERE ready_at <= %(now)s AND agent = served.agent AND NOT remote
           LIMIT greatest(least(capacity, concurrency - running.count), 0)) tasks)
       + (SELECT count(*) FROM (SELECT {leases.due_readbacks()} AND agent = served.agent
           LIMIT capacity) readbacks))
  FROM (SELECT agent, sum(capacity) AS capacity
          FROM workers_process, jsonb_array_elements_text(agents) agent
         WHERE alive_until > %(now)s GROUP BY agent) served
  LEFT JOIN ledger_agent ON name = served.agent,
       LATERAL (SELECT count(*) FROM ledger_task
                 WHERE agent = served.agent AND worker IS NOT NULL) running
"""


@functools.cache
def _poll_sql(figures: Follower, words: Follower, register: Follower) -> str:
    # The pause makes a busy ledger's batches fewer and larger.
    polled = _POLLED | {FIGURES: figures.due_sql(pause=2, now=_NOW)}
    polled[REGISTER] = register.due_sql(pause=2, now=_NOW)
    polled[WORDS] = words.due_sql(pause=1, now=_NOW)
    due = " UNION ALL ".join(f"SELECT '{name}' WHERE EXISTS ({q})" for name, q in polled.items())
    return f"SELECT (SELECT last_value FROM ledger_unsealed_id_seq), ARRAY({due})"


def poll(
    now: datetime, figures: Follower, words: Follower, register: Follower
) -> tuple[int, list[str]]:
    """A number that rises with every event, and the names of the duties that have work."""
    return query(_poll_sql(figures, words, register), {"now": now})[0]


def candidates(
    duty: str, now: datetime, skip: list[UUID], stops: list[UUID] | None
) -> list[tuple[UUID, UUID | None, Any]]:
    sql = f"""SELECT * FROM ({_CANDIDATES[duty]}) found (task, intent, detail)
               WHERE task <> ALL(%(skip)s::uuid[]) LIMIT 200"""
    return query(sql, {"now": now, "skip": skip, "stops": stops})


def due_schedules(now: datetime, skip: list[UUID]) -> list[UUID]:
    sql = f"{_schedules_sql('%(now)s')} AND id <> ALL(%(skip)s::uuid[]) ORDER BY next_at LIMIT 200"
    return [id for (id,) in query(sql, {"now": now, "skip": skip})]


def ready_work(now: datetime) -> dict[str, int]:
    """For each agent with a live worker, how many children could start on something now."""
    return {agent: count for agent, count in query(_READY_WORK, {"now": now}) if count}
