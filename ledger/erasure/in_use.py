"""Finds the finished tasks whose payloads unfinished work may still need.

While any task of a piece of work runs, it may join a child, compare a call with one that another
task made, or undo that call. Each of those reads payloads, so erasing them would change a decision.
"""

from collections.abc import Collection
from uuid import UUID

from django.db.models import Q

from ledger.errors import Conflict
from ledger.format import facts as f
from ledger.format.events import Damaged
from ledger.models import Event, Intent, Task
from ledger.store import reading
from ledger.store.queries import work

_EFFECT = Q(result__isnull=False) & ~Q(compensation="done")


def _unfinished_work(tasks: Collection[UUID]) -> dict[UUID, UUID]:
    """For each of these tasks whose work has not ended, one task of that work that has not."""
    unfinished: dict[UUID, UUID | None] = {}
    for task in tasks:
        if task not in unfinished:
            members = work.members(task)
            running = next((id for id, ended in members.items() if not ended), None)
            unfinished |= dict.fromkeys(members, running)
    return {task: running for task in tasks if (running := unfinished[task])}


def obstacles(tasks: Collection[Task]) -> dict[UUID, str]:
    """Why a person may not erase some of these tasks yet: running work needs their effects."""
    acted = Intent.objects.filter(_EFFECT, task__in=[task.id for task in tasks])
    return {
        task: f"has effects that task {other} of the same work may need until it ends"
        for task, other in _unfinished_work(set(acted.values_list("task", flat=True))).items()
    }


def still_needed(tasks: Collection[Task]) -> set[UUID]:
    """The tasks that retention must pass over for now."""
    in_unfinished_work = _unfinished_work([task.id for task in tasks])
    return {task.id for task in tasks if task.id in in_unfinished_work and _may_be_read(task)}


def _may_be_read(task: Task) -> bool:
    """Whether unfinished work may still read this task's payloads.

    A parent that continues for ever never ends, so its children cannot wait for that. A child may
    expire once the parent has saved a new state after the child ended, since replay starts from
    that state. But if the state holds the child's id, the parent may still join it.
    """
    ancestors = Task.objects.in_bulk(task.lineage)
    if len(ancestors) != len(task.lineage):
        return True  # A row is damaged, which verification reports.
    family = [*(ancestors[UUID(id)] for id in task.lineage), task]
    running = [member for member in family if not member.ended]
    # A fork goes on from an earlier event, and so may come to this task again.
    forks = Task.objects.filter(source__in=[*ancestors, task.id], origin__kind="fork")
    if not running or forks.exists():
        return True
    parent = running[-1]
    finished = family[family.index(parent) + 1 :]
    continuations = Event.objects.filter(chain=parent.id, type=f.TaskContinued.TYPE)
    latest = continuations.order_by("seq").values_list("seq", flat=True).last()
    if latest is None:
        return True
    try:
        continued = reading.event(parent.id, latest)
        saved = reading.part(parent.id, continued.facts.parts["state"], secrets=True)
    except (Conflict, Damaged):
        return True  # The parent cannot be read. That must not keep other tasks from expiring.
    if continued.header.at <= finished[0].status_at or str(task.id).encode() in saved:
        return True
    effects = Intent.objects.filter(_EFFECT, task=task.id)
    # Later calls are compared with any effect that the work has not seen, so as not to repeat it.
    if task.has_unseen or any(member.unseen_since for member in family):
        return effects.exists()
    # A cancellation still undoes an effect that has a compensation.
    return effects.filter(compensation__isnull=False).exists()
