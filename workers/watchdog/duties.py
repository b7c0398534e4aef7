"""What the watchdog looks for, and what it does about each.

A duty's query only suggests a task. Its decision looks again at the state that it will write on
top of, so any number of watchdogs may race and one of them acts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from approvals import questions
from approvals.policy import controls
from approvals.requests import lifecycle
from counterfoil.protocol import Verified
from ledger.format import facts as f
from ledger.format.state import OPEN_INTENT
from ledger.store import clock
from ledger.store.database import query
from ledger.store.draft import TaskDraft, text
from workers.engine.intents import hooks, readbacks
from workers.engine.running import leases
from workers.engine.tasks import endings, waits
from workers.engine.work import relatives
from workers.health import rollups
from workers.schedules import ticking


@dataclass(frozen=True)
class Duty:
    """`find` selects a `task`, an `intent` or null, and a `detail`. `act` gets the last two."""

    name: str
    find: str
    act: Callable[[Any, Any, TaskDraft], None]

    def candidates(self, skip: list[UUID]) -> list[tuple[Any, ...]]:
        sql = f"""SELECT * FROM ({self.find}) found (task, intent, detail)
                   WHERE task <> ALL(%(skip)s::uuid[]) LIMIT 200"""
        stops = controls.stop_ids() if "%(stops)s" in self.find else None
        return query(sql, {"now": clock.now(), "skip": skip, "stops": stops})


def _take_lease(_: None, epoch: int, draft: TaskDraft) -> None:
    task = draft.state.task
    if task.worker and task.epoch == epoch:
        leases.lose(draft, task.worker, "worker_silent", stopped=False)


def _doubt_overdue(intent: UUID, number: int, draft: TaskDraft) -> None:
    attempt = draft.state.intents[intent].attempts[number - 1]
    if attempt.state == "in_flight":
        leases.lose(draft, attempt.worker, "timeout", stopped=False)


def _expire(intent: UUID, _: None, draft: TaskDraft) -> None:
    lifecycle.expire_if_due(draft, intent)


def _escalate(intent: UUID, _: None, draft: TaskDraft) -> None:
    lifecycle.escalate_if_due(draft, intent)


def wake(_: None, detail: object, draft: TaskDraft) -> None:
    waits.wake_if_over(draft)


def _attend(_: None, question: UUID, draft: TaskDraft) -> None:
    questions.expire_or_escalate(draft, question)


def _follow_ancestor(_: None, ancestor: UUID, draft: TaskDraft) -> None:
    task, above = draft.state.task, relatives.state_of(ancestor)
    whose = f"Its {'parent' if ancestor == task.parent else 'ancestor'}, task {ancestor},"
    if above.ended == "killed" and not task.ended:
        endings.kill(draft, f"{whose} was killed.")
    elif above.unwinding and not (task.ended or task.unwinding):
        endings.wind_up(draft, "cancelled", reason=text(f"{whose} is being wound up."))


def _give_up_verifying(intent: UUID, _: None, draft: TaskDraft) -> None:
    unchecked = Verified("It could not be checked: the task ended first.")
    hooks.record(draft, draft.state.intents[intent], unchecked)


def _summon(_: None, seq: int, draft: TaskDraft) -> None:
    if draft.state.task.seq == seq:
        draft.add(f.TaskSummoned())


DUTIES = [
    Duty(
        "leases",
        """SELECT id, NULL::uuid, epoch FROM ledger_task
            WHERE worker IS NOT NULL AND lease_until <= ledger_now()""",
        _take_lease,
    ),
    # The supervisor normally gets there first, and can add that the sender has stopped. A lease
    # that has run out is left to the duty above: a timeout would charge the outage to the budget.
    Duty(
        "deadlines",
        """SELECT task, id, jsonb_array_length(attempts) FROM ledger_intent
            WHERE status = 'in_flight'
              AND (attempts->-1->>'deadline')::timestamptz + interval '10 s' <= %(now)s
              AND NOT EXISTS (SELECT FROM ledger_task held WHERE held.id = task
                               AND held.worker IS NOT NULL AND lease_until <= ledger_now())""",
        _doubt_overdue,
    ),
    Duty(
        "approvals",
        """SELECT task, intent, NULL FROM ledger_approval
            WHERE status = 'pending' AND expires_at <= %(now)s""",
        _expire,
    ),
    Duty(
        "escalations",
        """SELECT task, intent, NULL FROM ledger_approval
            WHERE status = 'pending' AND escalate_at <= %(now)s""",
        _escalate,
    ),
    Duty(
        "questions",
        """SELECT task, NULL::uuid, id FROM ledger_question
            WHERE status = 'pending' AND (expires_at <= %(now)s OR escalate_at <= %(now)s)""",
        _attend,
    ),
    # A kill or a cancellation goes down from parent to child, and through a child that has ended.
    Duty(
        "children",
        """SELECT child.id, NULL::uuid, above.id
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
        _follow_ancestor,
    ),
    Duty(
        "stops",
        """SELECT task.id, NULL::uuid, (wait->>'stop')::uuid
             FROM ledger_task task, jsonb_array_elements(task.waits) wait
            WHERE task.held_up AND wait->>'kind' = 'stop'
              AND (wait->>'stop')::uuid <> ALL(%(stops)s::uuid[])""",
        wake,
    ),
    Duty(
        "keys",
        f"""SELECT task.id, NULL::uuid, first.id
              FROM ledger_task task, jsonb_array_elements(task.waits) wait, ledger_intent first
             WHERE task.held_up AND wait->>'kind' = 'key'
               AND first.id = (wait->>'intent')::uuid AND first.status NOT IN {OPEN_INTENT}""",
        wake,
    ),
    Duty(
        "verifications",
        """SELECT task, id, NULL FROM ledger_intent
            WHERE verification = 'owed' AND status = 'succeeded'
              AND (SELECT ended FROM ledger_task WHERE id = task) IS NOT NULL""",
        _give_up_verifying,
    ),
    Duty(
        "summonses",
        """SELECT id, NULL::uuid, seq FROM ledger_task
            WHERE remote AND NOT summoned AND ready_at <= %(now)s
           UNION SELECT task.id, NULL, task.seq
             FROM ledger_intent intent JOIN ledger_task task ON task.id = intent.task
            WHERE next = 'readback' AND intent.due_at <= %(now)s
              AND remote AND NOT summoned AND worker IS NULL""",
        _summon,
    ),
]

READY, SCHEDULES, FIGURES = "ready", "schedules", "figures"

# A stop is looked at whenever any task is held by one, since knowing which are in force costs more.
_LOOK = f"""
SELECT (SELECT last_value FROM ledger_unsealed_id_seq), ARRAY(
    {"".join(f"SELECT '{duty.name}' WHERE EXISTS ({duty.find}) UNION ALL " for duty in DUTIES)}
    SELECT '{SCHEDULES}' WHERE EXISTS ({ticking.DUE}) UNION ALL
    SELECT '{FIGURES}' WHERE EXISTS ({rollups.DUE}) UNION ALL
    SELECT '{READY}'
     WHERE EXISTS (SELECT FROM ledger_agent, LATERAL (SELECT FROM ledger_task
                    WHERE agent = name AND ready_at <= %(now)s AND NOT remote
                    ORDER BY ready_at LIMIT 1) first)
        OR EXISTS (SELECT {readbacks.DUE}))
"""
# With nothing to learn from its parameters, PostgreSQL plans it once, and not at every tick.
_LOOK = _LOOK.replace("%(now)s", "(SELECT %(now)s::timestamptz)").replace("%(stops)s", "'{}'")


def look() -> tuple[int, list[str]]:
    """A number that rises with every event, and the names of the duties that have work."""
    [(events, names)] = query(_LOOK, {"now": clock.now()})
    return events, names


# Counting stops at the few that could be woken, so a long backlog costs no more than a short one.
_READY = f"""
SELECT agent, least(capacity,
         (SELECT count(*) FROM (SELECT FROM ledger_task
           WHERE ready_at <= %(now)s AND agent = served.agent AND NOT remote
           LIMIT greatest(least(capacity, concurrency - running.count), 0)) tasks)
       + (SELECT count(*) FROM (SELECT {readbacks.DUE} AND agent = served.agent
           LIMIT capacity) readbacks))
  FROM (SELECT agent, sum(capacity) AS capacity
          FROM workers_process, jsonb_array_elements_text(agents) agent
         WHERE alive_until > %(now)s GROUP BY agent) served
  LEFT JOIN ledger_agent ON name = served.agent,
       LATERAL (SELECT count(*) FROM ledger_task
                 WHERE agent = served.agent AND worker IS NOT NULL) running
"""


def ready_work() -> dict[str, int]:
    """For each agent with a live worker, how many children could start on something now."""
    return {agent: count for agent, count in query(_READY, {"now": clock.now()}) if count}
