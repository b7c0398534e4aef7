"""Says whether a wait is over, for the commit that suspends a task and for the watchdog.

Most waits end with an event in the task's own chain, and the fold then queues the task. That works
only if the task was already suspended, so a task must never suspend after that event.

The test reads the tables, inside a draft. If a wait ends between the test and the commit, its event
moves the chain, and the draft is decided again. Keys and stops end in other chains, so the watchdog
looks at those on every tick.
"""

from collections.abc import Sequence

from approvals.policy import controls
from ledger.format import facts as f
from ledger.format import records
from ledger.format.state import OPEN_INTENT
from ledger.store.database import query
from ledger.store.draft import TaskDraft

# A condition on `task`, a row of ledger_task, and `wait`, one `f.Wait` as jsonb. Its parameters are
# `now`, and `stops`, as `controls.stop_ids` gives them. Each subquery is one look in an index.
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
  WHEN 'turn' THEN task.position = (
       SELECT min(position) FROM ledger_task WHERE lane = task.lane AND ended IS NULL)
       AND NOT EXISTS (  -- A retried task may come before the one that has the turn.
       SELECT FROM ledger_task other WHERE other.lane = task.lane AND other.ended IS NULL
          AND other.id <> task.id AND other.waiting_for IS DISTINCT FROM 'turn')
END)"""

_FIRST_OVER = f"""
SELECT number FROM ledger_task task,
       jsonb_array_elements(%(waits)s::text::jsonb) WITH ORDINALITY waits (wait, number)
 WHERE task.id = %(task)s AND {IS_OVER} LIMIT 1
"""


def first_over(draft: TaskDraft, waits: Sequence[f.Wait]) -> f.Wait | None:
    """One of these waits that is over. Events in the draft that are not committed do not count."""
    stops = controls.stop_ids() if any(wait.stop for wait in waits) else None
    parameters = {
        "task": draft.state.task.id,
        "waits": records.encode(waits).decode(),
        "now": draft.at,
        "stops": stops,
    }
    rows = query(_FIRST_OVER, parameters)
    return waits[rows[0][0] - 1] if rows else None


def suspend(draft: TaskDraft, waits: Sequence[f.Wait]) -> bool:
    """Let go of the task until one of these ends. If one already has, add nothing and say False."""
    if first_over(draft, waits):
        return False
    draft.add(f.TaskSuspended(waits=tuple(waits)))
    return True


def wake_if_over(draft: TaskDraft) -> None:
    match first_over(draft, draft.state.task.waits):
        case f.Wait(kind="stop", stop=stop):
            draft.add(f.TaskWoken(stop=stop))
        case f.Wait(kind="key", intent=first):
            draft.add(f.TaskWoken(intent=first))
        case f.Wait():
            draft.add(f.TaskWoken(missed=True))
