"""Finds a task's events of one kind, a page at a time, without reading the others."""

from typing import Literal
from uuid import UUID

from ledger.format import facts as f
from ledger.models.record import NOTABLE
from ledger.store.database import query

Kind = Literal["tools", "models", "steps", "notes", "messages", "people", "workers", "problems"]

_TROUBLE = (
    "attempt.doubted",
    "attempt.failed",
    "call.refused",
    "compensation.ended",
    "hook.failed",
    "intent.conflicted",
    "intent.failed",
    "intent.rejected",
    "intent.verified",
    "lease.lost",
    "step.failed",
    "task.blocked",
    "task.failed",
    "task.killed",
)
"""The types of event that can say that something went wrong."""
_MESSAGES = ("signal", "child", "message", "question", "memory")


def _of(*families: type[f.Facts]) -> str:
    return f"type IN {tuple(name for name, t in f.TYPES.items() if issubclass(t, families))}"


_WHERE: dict[Kind, str] = {
    "tools": _of(f.IntentFacts, f.CallDeduplicated, f.CallReused, f.CallRefused, f.HookFailed),
    "models": f"type = '{f.ModelReplied.TYPE}'",
    "steps": f"type IN {(f.StepCompleted.TYPE, f.StepFailed.TYPE, f.CallInherited.TYPE)}",
    "notes": _of(f.NoteRecorded, f.CaseChanged, f.TaskContinued),
    "messages": f"type IN {tuple(name for name in f.TYPES if name.startswith(_MESSAGES))}",
    "people": f"{NOTABLE} AND (starts_with(actor, 'user:') OR actor = 'command')",
    "workers": _of(f.TaskClaimed, f.TaskSuspended, f.TaskReleased, f.LeaseLost),
    "problems": f"""type IN {_TROUBLE} AND position('"passed":true' IN facts) = 0
                    AND position('"undone":true' IN facts) = 0
                    AND position('"why":"changes"' IN facts) = 0""",
}


def after(task: UUID, kind: Kind, seq: int, limit: int) -> list[int]:
    return _find(task, f"{_WHERE[kind]} AND seq > %(seq)s::bigint ORDER BY seq", seq, limit)


def before(task: UUID, kind: Kind, seq: int, limit: int) -> list[int]:
    """The nearest ones, oldest first."""
    wanted = f"{_WHERE[kind]} AND seq < %(seq)s::bigint ORDER BY seq DESC"
    return _find(task, wanted, seq, limit)[::-1]


def _find(task: UUID, wanted: str, seq: int, limit: int) -> list[int]:
    sql = f"SELECT seq FROM ledger_event WHERE chain = %(task)s AND {wanted} LIMIT {limit:d}"
    return [found for (found,) in query(sql, {"task": task, "seq": seq})]
