"""Moves folded state in and out of the query tables."""

from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar
from uuid import UUID

import msgspec
from django.db import connection, models

from ledger.errors import not_found
from ledger.format import state as s
from ledger.format.events import Damaged, leaf_hash
from ledger.format.records import Malformed, Record, encode, reader, replace
from ledger.format.state import OPEN_INTENT, State
from ledger.models import Approval, Difference, Intent, Memory, Question, Signal, Task
from ledger.models.fields import HashField, RecordField
from ledger.store.database import query, stream

S = TypeVar("S", bound=Record)


def _sent_as(field: Any) -> str:
    if isinstance(field, HashField):
        return "text"
    return "jsonb" if isinstance(field, RecordField) else str(field.db_type(connection))


class StateTable(Generic[S]):
    def __init__(self, model: type[models.Model], row: type[S]) -> None:
        self.name = model._meta.db_table
        self.columns = row.__struct_fields__
        self.task = "task" if "task" in self.columns else "id"
        fields = {field.name: field for field in model._meta.fields}
        self._narrow = {n: f for n, f in fields.items() if isinstance(f, HashField | RecordField)}
        self.types = {name: _sent_as(field) for name, field in fields.items()}
        """The SQL type in which each column's value is sent. `stored` converts it if need be."""
        hashes = [name for name, field in fields.items() if isinstance(field, HashField)]
        read = (f"encode({n}, 'hex') AS {n}" if n in hashes else f'"{n}"' for n in self.columns)
        self.readable = f"(SELECT {', '.join(read)} FROM {self.name})" if hashes else self.name
        """SQL for the table, with rows whose JSON `from_json` can read."""
        self._row: type[S] = row
        self._read = reader(list[row])  # type: ignore[valid-type]

    def stored(self, column: str, sent: str) -> str:
        """SQL for what to store in the column, given SQL for the value that was sent."""
        return self._narrow[column].to_sql(sent) if column in self._narrow else sent

    def insert_sql(self, rows: str) -> str:
        """SQL that inserts rows, given SQL for their `to_json`. It ends with its FROM clause."""
        names = ", ".join(f'"{column}"' for column in self.columns)
        values = ", ".join(self.stored(column, f'new."{column}"') for column in self.columns)
        types = ", ".join(f'"{column}" {self.types[column]}' for column in self.columns)
        source = f"json_to_recordset({rows}::json) new ({types})"
        return f"INSERT INTO {self.name} ({names}) SELECT {values} FROM {source}"

    def to_json(self, rows: Iterable[S]) -> str:
        return encode(list(rows)).decode()

    def from_json(self, rows: str | None) -> list[S]:
        return self._read(rows) if rows else []

    def insert(self, rows: Iterable[S]) -> None:
        """Insert rows for a rebuild. All other rows are written with their events."""
        query(self.insert_sql("%(rows)s"), {"rows": self.to_json(rows)})

    def of(self, row: models.Model) -> S:
        """The typed state of a row that the ORM fetched."""
        return msgspec.convert(row, self._row, from_attributes=True)


TASKS = StateTable(Task, s.TaskState)
INTENTS = StateTable(Intent, s.IntentState)
APPROVALS = StateTable(Approval, s.ApprovalState)
QUESTIONS = StateTable(Question, s.QuestionState)
SIGNALS = StateTable(Signal, s.SignalState)
MEMORIES = StateTable(Memory, s.MemoryState)
DIFFERENCES = StateTable(Difference, s.DifferenceState)

ROWS: tuple[StateTable[Any], ...] = (INTENTS, APPROVALS, QUESTIONS, SIGNALS, MEMORIES, DIFFERENCES)
"""The tables of `State.rows`, in that order. Each has the columns `id`, `task` and `seq`."""
ALL: tuple[StateTable[Any], ...] = (TASKS, *ROWS)


def rows_of(state: State) -> dict[StateTable[Any], Iterable[Any]]:
    others = (rows.values() for rows in state.rows)
    return dict(zip(ALL, ([state.task], *others), strict=True))


# Each is one statement, so that all of it comes from one snapshot.
_OPEN = f"""
WITH intent AS (
    SELECT * FROM {INTENTS.readable} r WHERE task = %(task)s AND status IN {OPEN_INTENT}
       AND %(open)s
    UNION SELECT * FROM {INTENTS.readable} r WHERE task = %(task)s AND id = %(intent)s
)
SELECT last.seq, last.header, json_build_array(task)::text,
       (SELECT json_agg(intent)::text FROM intent),
       (SELECT json_agg(approval)::text FROM ledger_approval approval
         WHERE task = %(task)s AND intent IN (SELECT id FROM intent)),
       (SELECT json_agg(question)::text FROM ledger_question question
         WHERE task = %(task)s AND status = 'pending' AND %(open)s)
  FROM ledger_task task
  LEFT JOIN LATERAL (
       SELECT seq, header FROM ledger_event WHERE chain = task.id ORDER BY seq DESC LIMIT 1
  ) last ON last.seq > task.seq
 WHERE task.id = %(task)s
"""
_SINCE = "(SELECT json_agg(r)::text FROM {} r WHERE task = %(task)s AND seq > %(since)s::bigint)"
_WHOLE = f"""
SELECT NULL, NULL, json_build_array(task)::text,
       {", ".join(_SINCE.format(table.readable) for table in ROWS)}
  FROM ledger_task task WHERE task.id = %(task)s
"""


def load(task: UUID, intent: UUID | None = None, *, whole: bool = False, since: int = 0) -> State:
    """Read enough state to append to: the task, what it has open, and `intent` even if settled.

    If the task's row is behind its events, it is given the last event as its head, so that the task
    can still be blocked or killed. With `whole`, every row created after event `since` is read
    unchanged.
    """
    wanted = {"task": task, "intent": intent, "since": since, "open": True}
    return _load(_WHOLE if whole else _OPEN, wanted)


def load_call(task: UUID, intent: UUID) -> State:
    """Like `load`, with only this intent and its requests. That is enough to decide a request."""
    return _load(_OPEN, {"task": task, "intent": intent, "open": False})


def _load(sql: str, wanted: dict[str, Any]) -> State:
    task = wanted["task"]
    if not (found := query(sql, wanted)):
        raise not_found("task", task)
    later_seq, later_header, *texts = found[0]
    state = parse(task, texts)
    if later_seq:
        state.task = replace(state.task, seq=later_seq, head=leaf_hash(later_header))
    return state


def whole_range(low: UUID, high: UUID) -> Iterator[tuple[Any, ...]]:
    """Yield each task's id as bytes, with the texts for `parse`. Call this in a transaction."""
    others = (f"(SELECT json_agg(r)::text FROM {t.readable} r WHERE task = task.id)" for t in ROWS)
    sql = f"""SELECT uuid_send(id), json_build_array(task)::text, {", ".join(others)}
                FROM ledger_task task WHERE id BETWEEN %(low)s AND %(high)s ORDER BY id"""
    return stream(sql, {"low": low, "high": high})


def parse(task: UUID, texts: Iterable[str | None]) -> State:
    try:
        [row], *others = (table.from_json(text) for table, text in zip(ALL, texts, strict=False))
    except Malformed:
        raise Damaged(task, None, "table", "its rows in the query tables cannot be read") from None
    return State(row, *({r.id: r for r in rows} for rows in others))


def compare(folded: State, cached: State, since: int = 0) -> None:
    """Raise `Damaged` unless the query tables agree exactly with the folded events."""
    task = folded.task.id
    if folded == cached:
        return
    if cached.task.seq > folded.task.seq:
        raise Damaged(task, folded.task.seq + 1, "missing", "it is missing")
    later = ({id: row for id, row in rows.items() if row.seq > since} for rows in folded.rows)
    kinds: list[tuple[StateTable[Any], Any, Any]] = [
        (TASKS, {task: folded.task}, {task: cached.task}),
        *zip(ROWS, later, cached.rows, strict=True),
    ]
    for table, expected, rows in kinds:
        for id in expected.keys() | rows.keys():
            truth, row = expected.get(id), rows.get(id)
            if truth == row:
                continue
            if truth is None or row is None:
                fault = f"has {'no' if row is None else 'an unrecorded'} row {id}"
            else:
                names = [n for n in table.columns if getattr(truth, n) != getattr(row, n)]
                fault = f"disagrees with the events about {', '.join(names)} of row {id}"
            kind = table.name.removeprefix("ledger_")
            raise Damaged(task, None, "table", f"the {kind} table {fault}")
