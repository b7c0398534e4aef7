"""Finds the tasks of one piece of work: a task's parent, children and forks, and theirs in turn."""

from uuid import UUID

from ledger.store.database import query

_SOURCE = "CASE WHEN origin->>'kind' <> 'topic' THEN source END"
_WORK = f"""
WITH RECURSIVE related (id, source, ended) AS (
    SELECT id, {_SOURCE}, ended FROM ledger_task WHERE id = %(task)s
    UNION
    SELECT other.* FROM related, LATERAL (
        SELECT id, {_SOURCE}, ended FROM ledger_task WHERE id = related.source
        UNION ALL
        SELECT id, source, ended FROM ledger_task
         WHERE source = related.id AND origin->>'kind' <> 'topic'
    ) other)
SELECT id, ended FROM related ORDER BY id"""


def members(task: UUID) -> dict[UUID, str | None]:
    """Each task of this task's work, with how it ended, or None if it has not."""
    return dict(query(_WORK, {"task": task}))
