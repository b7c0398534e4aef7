"""Counts calls in doubt for the policy's automatic stops, and finds what rules have observed."""

from datetime import datetime
from uuid import UUID

from ledger.format.events import Event
from ledger.models.record import NOTABLE
from ledger.store import reading
from ledger.store.database import query

_DOUBTS = """
SELECT count(DISTINCT id) FROM ledger_intent, unnest(attempts) attempt
 WHERE tool = %(tool)s AND (status_at >= %(since)s OR status = 'in_doubt')
   AND attempt.doubted_at >= %(since)s AND attempt.cause NOT IN ('killed', 'restore')
"""
_OBSERVED = f"chain = %(task)s AND {NOTABLE} AND type = 'intent.observed'"
_OF_CALL = f"""
WHERE {_OBSERVED} AND seq > %(since)s AND position(%(intent)s::bytea IN facts) > 0 ORDER BY seq"""
_OF_RULE = f"""
WHERE {_OBSERVED} AND position(%(digest)s::bytea IN facts) > 0
  AND position('"changes":true'::bytea IN facts) > 0 ORDER BY seq DESC LIMIT %(limit)s"""


def observations_of_call(task: UUID, since: int, intent: UUID) -> list[Event]:
    wanted = {"task": task, "since": since, "intent": str(intent).encode()}
    return reading.select(_OF_CALL, wanted, skip_damaged=True)


def observations_of_rule(task: UUID, digest: str, limit: int) -> list[Event]:
    """The task's latest observations in which that rule would have changed something."""
    wanted = {"task": task, "digest": digest.encode(), "limit": limit}
    return reading.select(_OF_RULE, wanted, skip_damaged=True)


def count_doubted_calls(tool: str, since: datetime) -> int:
    """Count calls put in doubt, except by a kill or a restore, which are not the target's fault."""
    return int(query(_DOUBTS, {"tool": tool, "since": since})[0][0])
