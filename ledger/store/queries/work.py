"""Finds the tasks that unfinished work still depends on.

A task's work is its parent, its children and its forks, and theirs. While any of them runs, it may
join a child, compare a call with one that another made, or undo that call. Each needs payloads.
"""

from collections.abc import Iterable
from uuid import UUID

from ledger.store.database import query

_SOURCE = "CASE WHEN origin->>'kind' <> 'topic' THEN source END"
_WORK = f"""
WITH RECURSIVE kin (id, source, ended) AS (
    SELECT id, {_SOURCE}, ended FROM ledger_task WHERE id = %(task)s
    UNION
    SELECT other.* FROM kin, LATERAL (
        SELECT id, {_SOURCE}, ended FROM ledger_task WHERE id = kin.source
        UNION ALL
        SELECT id, source, ended FROM ledger_task
         WHERE source = kin.id AND origin->>'kind' <> 'topic'
    ) other)
SELECT id, ended FROM kin ORDER BY id"""


def members(task: UUID) -> dict[UUID, str | None]:
    """Each task of this one's work, with how it ended, if it has."""
    return dict(query(_WORK, {"task": task}))


def unfinished(tasks: Iterable[UUID]) -> dict[UUID, UUID]:
    """For each of these tasks whose work goes on, one task of it that has not ended."""
    going_on: dict[UUID, UUID | None] = {}
    for task in (tasks := list(tasks)):
        if task not in going_on:
            work = members(task)
            running = next((id for id, ended in work.items() if not ended), None)
            going_on |= dict.fromkeys(work, running)
    return {task: running for task in tasks if (running := going_on.get(task))}
