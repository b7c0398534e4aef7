"""What a test reads from the ledger."""

from typing import Any
from uuid import UUID

from approvals.questions import audience
from counterfoil import codec, testing
from counterfoil.codec import SECRET_TAG
from counterfoil.hosting import StoredRequest
from ledger.models import Approval, Event, Intent, Question, Task
from ledger.store import cases, reading, tables


def _stored(task: UUID, commitment: str | None) -> bytes:
    if not commitment:
        return b"null"
    stored = reading.part(task, commitment)
    if SECRET_TAG in stored:  # A SecretStr cannot be rebuilt without its value.
        stored = reading.part(task, commitment, secrets=True)
    return stored


def _value(task: UUID, commitment: str | None) -> Any:
    """Only for values that have none of the user's classes, which this process may lack."""
    return codec.decode(_stored(task, commitment))


def tasks(agent: str) -> list[str]:
    return [str(task.id) for task in Task.objects.filter(agent=agent).order_by("created_at")]


def status(id: str) -> str:
    return Task.objects.values_list("status", flat=True).get(id=id)


def events(id: str) -> list[str]:
    return list(Event.objects.filter(chain=id).order_by("seq").values_list("type", flat=True))


def outcome(id: str) -> bytes:
    return _stored(UUID(id), Task.objects.get(id=id).outcome)


def not_done(id: str) -> list[str]:
    return _value(UUID(id), Task.objects.get(id=id).not_done) or []


def case(id: str) -> testing.Case:
    part = Task.objects.get(id=id).case
    found = cases.Case.of(reading.part(UUID(id), part) if part else None)
    return testing.Case(found.key, found.title, found.stage, found.labels, found.subjects)


def oldest_in_doubt(id: str) -> UUID | None:
    first = Intent.objects.filter(task=id, next="person").order_by("seq").first()
    return first.id if first else None


def requests() -> list[StoredRequest]:
    rows = Approval.objects.filter(status="pending").order_by("created_at", "seq")
    return [
        StoredRequest(
            str(a.id), a.tool, _stored(a.task, a.arguments), _value(a.task, a.summary), a.audience
        )
        for a in map(tables.APPROVALS.of, rows)
    ]


def questions() -> list[testing.Question]:
    rows = Question.objects.filter(status="pending").order_by("created_at", "seq")
    return [
        testing.Question(
            str(q.id),
            _value(q.task, q.arguments)["question"],
            _value(q.task, q.schema),
            _value(q.task, q.complaint),
            tuple(audience(q)),
        )
        for q in map(tables.QUESTIONS.of, rows)
    ]


def explain(id: str) -> str:
    """Describe the task's status and its cause, for a test that expected otherwise."""
    task = Task.objects.get(id=id)
    waiting = f" for its {task.waiting_for}" if task.status == "waiting" else ""
    lines = [f"Task {id} of {task.agent} is {task.status}{waiting}."]
    if task.outcome and task.status != "completed":
        lines.append(_error_text(_value(task.id, task.outcome)))
    for intent in Intent.objects.filter(task=id, next="person"):
        lines.append(f"Its call of {intent.tool} is in doubt. Give a verdict with task.resolve().")
        if intent.error:
            lines.append(_error_text(_value(task.id, intent.error)))
    return "\n".join(lines)


def explain_unfinished() -> str:
    rows = Task.objects.exclude(status="completed").order_by("created_at")[:20]
    return "\n".join(explain(str(task.id)) for task in rows) or "Every task has completed."


def _error_text(why: Any) -> str:
    if isinstance(why, dict):
        return str(why["traceback"] or f"{why['type']}: {why['message']}").rstrip()
    return str(why)
