"""Reads the few columns of a task that the busiest routes need.

The ORM takes longer to fetch a task's whole row than the writer takes to commit an event.
"""

from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from ledger.store.database import query


class BriefTask(NamedTuple):
    id: UUID
    agent: str
    starter: str
    remote: bool
    on_behalf_of: str | None
    input: str
    created_at: datetime
    seq: int
    head: str | None
    last_at: datetime
    epoch: int
    lease_until: datetime | None
    unwinding: str | None
    ended: str | None


_SELECT = f"SELECT {', '.join(BriefTask._fields)} FROM ledger_task"
# OFFSET 0 makes the plan start from the key, and never from all of the agent's tasks.
_WITH_KEY = f"""
SELECT found.* FROM ledger_tag tag, LATERAL ({_SELECT} WHERE id = tag.task OFFSET 0) found
 WHERE tag.kind = 'key' AND tag.value = %(key)s AND found.agent = %(agent)s"""


def get(id: UUID) -> BriefTask | None:
    rows = query(f"{_SELECT} WHERE id = %(id)s", {"id": id})
    return BriefTask(*rows[0]) if rows else None


def with_key(agent: str, hashed_key: str) -> list[BriefTask]:
    """The agent's tasks that have this key, ended ones included."""
    return [BriefTask(*row) for row in query(_WITH_KEY, {"agent": agent, "key": hashed_key})]
