"""Counts recent calls for the policy's caps and automatic stops."""

from datetime import datetime
from uuid import UUID

from ledger.store.database import query

_COUNTED = """
SELECT id, task, arguments, agent, tool FROM ledger_intent
 WHERE tool = ANY(ARRAY(SELECT name FROM ledger_definition WHERE name LIKE ANY(%(tools)s)))
   AND (status IN ('in_flight', 'in_doubt') OR result IS NOT NULL AND status_at > %(since)s)
   AND id <> %(intent)s
"""
_DOUBTS = """
SELECT count(DISTINCT id) FROM ledger_intent, jsonb_array_elements(attempts) attempt
 WHERE tool = %(tool)s AND (status_at >= %(since)s OR status = 'in_doubt')
   AND (attempt->>'doubted_at')::timestamptz >= %(since)s
   AND attempt->>'cause' NOT IN ('killed', 'restore')
"""


def calls_for_cap(
    tools: tuple[str, ...], since: datetime, other_than: UUID
) -> list[tuple[UUID, UUID, str, str, str]]:
    """The id, task, arguments, agent and tool of calls that succeeded since then, or may yet.

    `tools` are a rule's patterns. They match loosely here (`_` is a wildcard), so check each row.
    """
    like = [pattern.replace("*", "%") for pattern in tools]
    return query(_COUNTED, {"tools": like, "since": since, "intent": other_than})


def count_doubted_calls(tool: str, since: datetime) -> int:
    """Count calls put in doubt, except by a kill or a restore, which are not the target's fault."""
    return int(query(_DOUBTS, {"tool": tool, "since": since})[0][0])
