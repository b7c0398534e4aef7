"""Counts recent calls in doubt, for the policy's automatic stops."""

from datetime import datetime

from ledger.store.database import query

_DOUBTS = """
SELECT count(DISTINCT id) FROM ledger_intent, jsonb_array_elements(attempts) attempt
 WHERE tool = %(tool)s AND (status_at >= %(since)s OR status = 'in_doubt')
   AND (attempt->>'doubted_at')::timestamptz >= %(since)s
   AND attempt->>'cause' NOT IN ('killed', 'restore')
"""


def count_doubted_calls(tool: str, since: datetime) -> int:
    """Count calls put in doubt, except by a kill or a restore, which are not the target's fault."""
    return int(query(_DOUBTS, {"tool": tool, "since": since})[0][0])
