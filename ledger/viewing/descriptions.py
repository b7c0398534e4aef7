"""Tasks' cases as one reader may see them. The stage and the labels are shown to everyone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import UUID

from ledger.access.actors import Actor
from ledger.format.state import TaskState
from ledger.models import Tag, Task
from ledger.store import clock
from ledger.store.cases import Case
from ledger.viewing.timeline import Payloads


@dataclass(frozen=True)
class Description:
    case: Case
    omitted: str | None = None
    """Why the key, the title and the subjects are not given, as a `timeline.Payload.state`."""
    overdue: bool = False


def of(actor: Actor, tasks: Sequence[Task]) -> dict[UUID, Description]:
    """Describe each task, in a fixed number of queries."""
    payloads, now = Payloads(actor, [(task.id, task.case) for task in tasks]), clock.now()
    found = {task.id: _describe(payloads, task, now) for task in tasks}
    unread = [id for id, description in found.items() if description.omitted]
    for tag in Tag.objects.filter(task__in=unread, kind__in=("stage", "label")).order_by("value"):
        case = found[tag.task].case
        if tag.kind == "stage":
            case = replace(case, stage=tag.value)
        else:
            case = replace(case, labels=(*case.labels, tag.value))
        found[tag.task] = replace(found[tag.task], case=case)
    return found


def cases_of(actor: Actor, tasks: Sequence[UUID]) -> dict[UUID, Case]:
    """The case of each of these tasks that has one."""
    rows = Task.objects.filter(id__in=tasks, case__isnull=False)
    described = list(rows.only("case", "ended", "due_at"))
    return {id: found.case for id, found in of(actor, described).items()}


def as_of(actor: Actor, task: TaskState) -> Description:
    """Describe a past state. Tags are only current, so an unreadable case has no stage either."""
    return _describe(Payloads(actor, [(task.id, task.case)]), task, task.last_at)


def is_overdue(task: Task | TaskState, now: datetime) -> bool:
    return task.ended is None and task.due_at is not None and task.due_at <= now


def _describe(payloads: Payloads, task: Task | TaskState, now: datetime) -> Description:
    part = payloads.get(task.id, task.case) if task.case else None
    omitted = part.state if part and part.content is None else None
    return Description(Case.of(part.content if part else None), omitted, is_overdue(task, now))
