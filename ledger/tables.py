"""Moves folded state in and out of the query tables."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any, Generic, TypeVar
from uuid import UUID

from django.db import models
from pydantic import TypeAdapter, ValidationError

from ledger.database import query
from ledger.errors import not_found
from ledger.pure.events import Damaged, leaf_hash
from ledger.pure.state import OPEN_INTENT, ApprovalState, IntentState, State, TaskState

S = TypeVar("S", TaskState, IntentState, ApprovalState)


class Table(Generic[S]):
    def __init__(self, name: str, row: type[S]) -> None:
        self.name = name
        self.columns = [field.name for field in fields(row)]
        self.task = "task" if "task" in self.columns else "id"
        self._rows: TypeAdapter[list[S]] = TypeAdapter(list[row])  # type: ignore[valid-type]

    def to_json(self, rows: Iterable[S]) -> str:
        return self._rows.dump_json(list(rows)).decode()

    def from_json(self, rows: list[dict[str, Any]] | None) -> list[S]:
        return self._rows.validate_python(rows or [])

    def insert(self, rows: Iterable[S]) -> None:
        """Only for a rebuild. All other rows are written with their events."""
        names = ", ".join(f'"{column}"' for column in self.columns)
        source = f"json_populate_recordset(NULL::{self.name}, %(rows)s::json)"
        sql = f"INSERT INTO {self.name} ({names}) SELECT {names} FROM {source}"
        query(sql, {"rows": self.to_json(rows)})

    def of(self, row: models.Model) -> S:
        """The typed state of a row that the ORM fetched."""
        return self.from_json([{name: getattr(row, name) for name in self.columns}])[0]


TASKS = Table("ledger_task", TaskState)
INTENTS = Table("ledger_intent", IntentState)
APPROVALS = Table("ledger_approval", ApprovalState)
ALL: tuple[Table[Any], ...] = (TASKS, INTENTS, APPROVALS)


def rows_of(state: State) -> dict[Table[Any], Iterable[Any]]:
    return {
        TASKS: [state.task],
        INTENTS: state.intents.values(),
        APPROVALS: state.approvals.values(),
    }


# One statement, so that all of it comes from one snapshot.
_LOAD = f"""
WITH intent AS (
    SELECT * FROM ledger_intent WHERE task = %(task)s AND (%(whole)s OR status IN {OPEN_INTENT})
    UNION SELECT * FROM ledger_intent WHERE task = %(task)s AND id = %(intent)s
)
SELECT to_json(task),
       (SELECT json_agg(intent) FROM intent),
       (SELECT json_agg(approval) FROM ledger_approval approval
         WHERE task = %(task)s AND intent IN (SELECT id FROM intent)),
       last.seq, last.header
  FROM ledger_task task
  LEFT JOIN LATERAL (
       SELECT seq, header FROM ledger_event WHERE chain = task.id ORDER BY seq DESC LIMIT 1
  ) last ON last.seq > task.seq AND NOT %(whole)s
 WHERE task.id = %(task)s
"""


def load(task: UUID, intent: UUID | None = None, *, whole: bool = False) -> State:
    """Enough state to append to: the task, its open intents, and `intent` even if it is settled.

    A row that was set back is read as following the last event, so that it can still be blocked
    or killed. With `whole`, every row of the task is read, exactly as it is.
    """
    rows = query(_LOAD, {"task": task, "intent": intent, "whole": whole})
    if not rows:
        raise not_found("task", task)
    row, intents, approvals, later_seq, later_header = rows[0]
    if later_seq:
        row |= {"seq": later_seq, "head": leaf_hash(later_header)}
    try:
        return State(
            TASKS.from_json([row])[0],
            {state.id: state for state in INTENTS.from_json(intents)},
            {state.id: state for state in APPROVALS.from_json(approvals)},
        )
    except ValidationError:
        raise Damaged(task, None, "table", "its rows in the query tables cannot be read") from None


def compare(folded: State, cached: State) -> None:
    """Raise unless the query tables say just what the events do."""
    task = folded.task.id
    if cached.task.seq > folded.task.seq:
        raise Damaged(task, folded.task.seq + 1, "missing", "it is missing")
    kinds: list[tuple[str, Any, Any]] = [
        ("task", {task: folded.task}, {task: cached.task}),
        ("intent", folded.intents, cached.intents),
        ("approval", folded.approvals, cached.approvals),
    ]
    for kind, truths, rows in kinds:
        for id in truths.keys() | rows.keys():
            if (truth := truths.get(id)) != (row := rows.get(id)):
                raise Damaged(task, None, "table", f"the {kind} table {_gap(id, truth, row)}")


def _gap(id: UUID, truth: Any, row: Any) -> str:
    if truth is None or row is None:
        return f"has {'no' if row is None else 'an unrecorded'} row {id}"
    names = [f.name for f in fields(truth) if getattr(truth, f.name) != getattr(row, f.name)]
    return f"disagrees with the events about {', '.join(names)} of row {id}"
