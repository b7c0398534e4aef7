"""Finds the earlier calls that a new call could repeat, and the tasks that rely on a call."""

from collections.abc import Mapping
from uuid import UUID

from ledger.format import facts as f
from ledger.models.record import MENTIONED, MENTIONING
from ledger.store.database import query

CallRow = tuple[UUID, UUID, int, str, str]
"""An intent's id, task and seq, and the commitments of its requested and its sent arguments."""
_CALL_ROW = "id, task, seq, encode(requested, 'hex'), encode(arguments, 'hex')"


def marked_tasks(root: UUID) -> list[UUID]:
    """The tasks of a family that have ever been marked. A row that names no chain is ignored."""
    sql = """SELECT task FROM ledger_markedtask
              WHERE root = %(root)s AND EXISTS (SELECT FROM ledger_event WHERE chain = task)"""
    return [id for (id,) in query(sql, {"root": root})]


def calls_after(tool: str, seqs: Mapping[UUID, int]) -> list[CallRow]:
    """The calls of a tool that each of these tasks made after the given event."""
    sql = f"""SELECT {_CALL_ROW}
               FROM unnest(%(tasks)s::uuid[], %(after)s::bigint[]) known (task, after)
               JOIN ledger_intent USING (task) WHERE seq > after AND tool = %(tool)s"""
    return query(sql, {"tasks": [*seqs], "after": [*seqs.values()], "tool": tool}) if seqs else []


def marked_calls(tool: str, tasks: list[UUID]) -> list[CallRow]:
    """These tasks' calls of a tool that are marked as seen or unseen, or have no stored result."""
    sql = f"""SELECT {_CALL_ROW} FROM ledger_intent
              WHERE task = ANY(%(tasks)s::uuid[]) AND (seen_by IS NOT NULL OR form = 'described')
                AND tool = %(tool)s"""
    return query(sql, {"tasks": tasks, "tool": tool}) if tasks else []


def lock_against_undoing(intent: UUID) -> bool:
    """Lock the intent until the transaction ends. False if a task has already begun to undo it."""
    sql = "SELECT compensation FROM ledger_intent WHERE id = %(intent)s FOR SHARE"
    return query(sql, {"intent": intent}) == [("possible",)]


def tasks_given_result(task: UUID, intent: UUID) -> list[UUID]:
    """The tasks that were given the result of this task's intent in place of making a call."""
    # The index finds the events that name the task. docs/decisions/workers.md explains the rest.
    sql = f"""SELECT DISTINCT chain FROM ledger_event
               WHERE type IN {MENTIONING} AND {MENTIONED} = %(task)s::text
                 AND type = '{f.CallDeduplicated.TYPE}' AND position(%(intent)s IN facts) > 0"""
    return [id for (id,) in query(sql, {"task": str(task), "intent": str(intent).encode()})]
