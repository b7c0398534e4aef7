"""Tests what tasks wait for. `workers.engine.tasks.waits` says why one test serves every caller."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from ledger.format import facts as f
from ledger.format import records
from ledger.format.state import OPEN_INTENT
from ledger.store.database import query

# Whether the task that `wait` names is no longer ahead of `task` in any conversation.
IS_NEXT_IN_CONVERSATION = """NOT EXISTS (
       SELECT FROM ledger_task other, jsonb_each(other.conversations) theirs
        WHERE other.id = (wait->>'task')::uuid AND theirs.value < task.conversations->theirs.key)"""

# A condition on `task`, a row of ledger_task, and `wait`, one `f.Wait` as jsonb. Its parameters are
# `now` and `stops`, the ids of the emergency stops in force. Each subquery is one index lookup.
IS_OVER = f"""(
(wait->>'until')::timestamptz <= %(now)s::timestamptz OR CASE wait->>'kind'
  WHEN 'intent' THEN (
       SELECT status NOT IN {OPEN_INTENT} OR edit IS NOT NULL
              OR next = 'attempt' AND due_at <= %(now)s::timestamptz
         FROM ledger_intent WHERE id = (wait->>'intent')::uuid)
  WHEN 'key' THEN (
       SELECT status NOT IN {OPEN_INTENT} FROM ledger_intent WHERE id = (wait->>'intent')::uuid)
  WHEN 'stop' THEN (wait->>'stop')::uuid <> ALL(%(stops)s::uuid[])
  WHEN 'signal' THEN task.unread > 0 AND (
       SELECT true FROM ledger_signal signal
        WHERE signal.task = task.id AND name = wait->>'signal' AND NOT taken LIMIT 1)
  WHEN 'question' THEN (
       SELECT status <> 'pending' FROM ledger_question WHERE id = (wait->>'question')::uuid)
  WHEN 'children' THEN CASE WHEN wait->>'task' IS NULL THEN task.children = 0 ELSE (
       SELECT ended IS NOT NULL FROM ledger_task WHERE id = (wait->>'task')::uuid) END
  WHEN 'conversation' THEN {IS_NEXT_IN_CONVERSATION}
  WHEN 'turn' THEN task.position = (
       SELECT min(position) FROM ledger_task WHERE lane = task.lane AND ended IS NULL)
       AND NOT EXISTS (  -- A retried task may come before the one that has the turn.
       SELECT FROM ledger_task other WHERE other.lane = task.lane AND other.ended IS NULL
          AND other.id <> task.id AND other.waiting_for IS DISTINCT FROM 'turn')
END)"""


def first_over(
    task: UUID, waits: Sequence[f.Wait], now: datetime, stops: list[UUID] | None
) -> f.Wait | None:
    sql = f"""SELECT number FROM ledger_task task,
                     jsonb_array_elements(%(waits)s::text::jsonb) WITH ORDINALITY w (wait, number)
               WHERE task.id = %(task)s AND {IS_OVER} LIMIT 1"""
    encoded = records.encode(waits).decode()
    rows = query(sql, {"task": task, "waits": encoded, "now": now, "stops": stops})
    return waits[rows[0][0] - 1] if rows else None
