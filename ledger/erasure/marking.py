"""Checks that a task may be erased, and records its erasure as a `parts.erased` event."""

from collections.abc import Collection
from typing import Literal
from uuid import UUID

from ledger.erasure import holds, hooks
from ledger.errors import CHECK_ADVICE, Conflict
from ledger.format import facts as f
from ledger.format.events import Damaged
from ledger.format.state import OPEN_INTENT
from ledger.models import Intent, Purge, Tag, Task
from ledger.store import cases, row_checks, writer
from ledger.store.draft import TaskDraft
from ledger.verify import chains


def obstacles(tasks: Collection[Task]) -> dict[UUID, str]:
    """The reason, for each of these tasks that cannot be erased now."""
    found = {task.id: f"is {task.status}, and must end first" for task in tasks if not task.ended}
    open_calls = Intent.objects.filter(task__in=[t.id for t in tasks], status__in=OPEN_INTENT)
    for task, tool, status in open_calls.values_list("task", "tool", "status"):
        if status == "in_doubt" or task not in found:
            found[task] = f"has a call of {tool} {status.replace('_', ' ')}, to be settled first"
    for task, hold in holds.on(tasks).items():
        found[task] = f"is under legal hold {hold.facts.hold}"
    return found


def require_intact(task: UUID, *, parts: bool) -> None:
    """Check the task against its events, so that an altered row cannot cause an erasure.

    With `parts`, a missing part is refused too, so that retention cannot cover up its loss. A
    person's request for erasure must be met even then.
    """
    for damage in chains.check_range(task, task).damage:
        if parts or damage.kind not in ("part", "unerased"):
            message = f"{damage} Nothing was erased. {CHECK_ADVICE}"
            raise Conflict("ledger_damaged", message)
    # A hold on an ancestor covers this task too, and is found through the ancestor's rows.
    for ancestor in Task.objects.get(id=task).lineage if holds.in_force() else ():
        try:
            row_checks.require_indexed(UUID(ancestor))
        except Damaged as damage:
            message = f"{damage} Nothing was erased. {CHECK_ADVICE}"
            raise Conflict("ledger_damaged", message) from None


def mark(
    actor: str,
    task: UUID,
    request: UUID,
    why: Literal["retention", "request", "inherited"],
    only: Collection[str] | None = None,
) -> None:
    """Record that the task's parts are erased. Lock the task and call `require_intact` first."""
    parts = None if only is None else tuple(sorted(only))
    erased = f.PartsErased(request=request, why=why, only=parts)

    tags = Tag.objects.filter(task=task)
    # Copies may outlast an expired task, and its subjects are the only way to find them.
    subjects = tags.filter(kind="subject").order_by("value") if why == "retention" else tags.none()
    left = cases.Case(expired_subjects=tuple(subjects.values_list("value", flat=True)))

    def decide(draft: TaskDraft) -> tuple[int, str | None]:
        case = draft.state.task.case
        event = draft.add(erased, case=left.stored() if left.expired_subjects else None)
        return event.header.seq, case

    hooks.keep_cap_amounts(task)
    hooks.forget_words(task)
    seq, case = writer.append(writer.FromTables(task), actor, decide)
    hooks.forget_amounts(task)
    Purge.objects.create(chain=task, seq=seq, request=request)
    if only is None:
        cases.index(task, left)
    elif case in only:
        tags.filter(kind__in=("stage", "label")).delete()  # The index has these in clear.
