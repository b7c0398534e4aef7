"""Holds a tool to its rate, across all workers. A call that must wait is given a place in line."""

from datetime import datetime, timedelta

from counterfoil import Rate
from ledger.format import facts as f
from ledger.format.state import IntentState
from ledger.store import guards
from ledger.store.database import query
from ledger.store.draft import TaskDraft

# Starting an attempt changes an intent's status, so no earlier one can have started in the window.
_NTH_LATEST = """
SELECT at FROM (
    SELECT (attempt->>'started_at')::timestamptz
      FROM ledger_intent, jsonb_array_elements(attempts) attempt
     WHERE tool = %(tool)s AND status_at > %(since)s
    UNION ALL
    (SELECT due_at FROM ledger_intent
      WHERE throttled AND tool = %(tool)s AND due_at > %(since)s AND %(in_line)s
      ORDER BY due_at DESC LIMIT %(calls)s)
) starts (at) WHERE at > %(since)s ORDER BY at DESC OFFSET %(calls)s - 1 LIMIT 1
"""


def throttle(draft: TaskDraft, rate: Rate | None, intent: IntentState) -> f.Wait | None:
    """None if an attempt may start in this draft, which then commits only if no other has."""
    if rate is None:
        return None
    guards.rely_on_tally(draft)
    per = timedelta(seconds=rate.per)
    parameters = {
        "tool": intent.tool,
        "since": draft.at - per,
        "calls": rate.calls,
        "in_line": not intent.throttled,  # One whose place has come is behind nobody.
    }
    taken: list[datetime] = [at for (at,) in query(_NTH_LATEST, parameters)]
    if not taken:
        return None
    draft.add(f.IntentThrottled(intent=intent.id, until=taken[0] + per))
    return f.Wait(kind="intent", intent=intent.id)
