"""Queries that find which tasks exchanged data with others, and lock tasks for an erasure."""

from collections.abc import Collection
from uuid import UUID

from ledger.models.record import MENTIONED, MENTIONING
from ledger.store.database import query


def lock_tasks(tasks: Collection[UUID]) -> None:
    """Keep events from being added to these tasks until the transaction ends."""
    sql = "SELECT FROM ledger_task WHERE id = ANY(%(ids)s::uuid[]) ORDER BY id FOR NO KEY UPDATE"
    query(sql, {"ids": list(tasks)})


def mentioning(tasks: Collection[UUID]) -> set[UUID]:
    """The tasks that read these tasks' memory, took their calls' results or signalled them."""
    sql = f"""SELECT DISTINCT chain FROM ledger_event
               WHERE type IN {MENTIONING} AND {MENTIONED} = ANY(%(tasks)s::text[])"""
    return {task for (task,) in query(sql, {"tasks": list(map(str, tasks))})}


def mentioned_by(tasks: Collection[UUID], types: Collection[str]) -> set[UUID]:
    """The other tasks that these tasks' events of these types name."""
    sql = f"""SELECT DISTINCT {MENTIONED}::uuid FROM ledger_event
               WHERE chain = ANY(%(tasks)s::uuid[]) AND type = ANY(%(types)s::text[])"""
    return {task for (task,) in query(sql, {"tasks": list(tasks), "types": list(types)}) if task}


def next_memory_writes(tasks: Collection[UUID]) -> set[tuple[UUID, int]]:
    """The task and event of each write to memory that replaced a value of one of these tasks."""
    sql = """SELECT later.task, later.seq FROM ledger_memory own
               JOIN ledger_memory later ON (later.key, later.version) = (own.key, own.version + 1)
              WHERE own.task = ANY(%(tasks)s::uuid[])"""
    return {(task, seq) for task, seq in query(sql, {"tasks": list(tasks)})}
