"""Reads how much of a budget or a rate limit has been used."""

from datetime import datetime
from uuid import UUID

from ledger.format import facts as f
from ledger.format.records import reader
from ledger.store.database import query

MEASURES = ("calls", "tokens", "cost_nanos", "running_ms")
BudgetUse = tuple[UUID, f.Budget, dict[str, int]]
"""The task that owns a budget, the budget, and the amount used of each measure."""

_USED_BY_OTHERS = f"""
SELECT owner.id, owner.budget::text, {", ".join(f"coalesce(sum(other.{m}), 0)" for m in MEASURES)}
  FROM ledger_task owner
  LEFT JOIN ledger_task other ON other.root = owner.root AND other.id <> %(task)s
        AND (other.id = owner.id OR other.lineage ? owner.id::text)
 WHERE owner.id = ANY(%(owners)s) AND owner.budget IS NOT NULL
 GROUP BY owner.id
"""
# Starting an attempt sets `status_at`, so an intent with an older one has no start in the window.
_STARTS = """
SELECT at FROM (
    SELECT attempt.started_at FROM ledger_intent, unnest(attempts) attempt
     WHERE tool = %(tool)s AND status_at > %(since)s
    UNION ALL
    (SELECT due_at FROM ledger_intent
      WHERE throttled AND tool = %(tool)s AND due_at > %(since)s AND %(queued)s
      ORDER BY due_at DESC LIMIT %(n)s)
) starts (at) WHERE at > %(since)s"""
_NTH_LATEST = f"{_STARTS} ORDER BY at DESC OFFSET %(n)s - 1 LIMIT 1"
_COUNTED = f"SELECT count(*), count(*) FILTER (WHERE at <= %(until)s) FROM ({_STARTS}) found"


def used_by_others(task: UUID, owners: list[UUID]) -> list[BudgetUse]:
    """What each of these tasks that has a budget has used with its descendants, except `task`."""
    return [
        (id, reader(f.Budget)(budget), dict(zip(MEASURES, map(int, used), strict=True)))
        for id, budget, *used in query(_USED_BY_OTHERS, {"task": task, "owners": owners})
    ]


def nth_latest_start(tool: str, n: int, since: datetime, *, queued: bool) -> datetime | None:
    """When the tool's nth latest attempt began. With `queued`, scheduled attempts count too."""
    rows = query(_NTH_LATEST, {"tool": tool, "n": n, "since": since, "queued": queued})
    return rows[0][0] if rows else None


def count_starts(tool: str, most: int, since: datetime, until: datetime) -> tuple[int, int]:
    """Count the tool's attempts after `since`, with scheduled ones, and those up to `until`.

    Once there are `most`, some may be left out.
    """
    wanted = {"tool": tool, "n": most, "since": since, "until": until, "queued": True}
    [(every, earlier)] = query(_COUNTED, wanted)
    return every, earlier
