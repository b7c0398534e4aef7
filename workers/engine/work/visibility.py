"""What one task can see of the other tasks of its work.

One task is out of another's sight if:

- they are forks of one another, or are in such forks' families, apart from what was inherited; or
- it failed or its parent gave up on it, and the other is an ancestor or was started afterwards.
"""

from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from ledger.format import facts as f
from ledger.format.state import IntentState, TaskState
from ledger.models import Task
from ledger.store import reading
from ledger.store.database import query
from workers.engine.work import relatives
from workers.engine.work.relatives import ForkCache

_MARKED = """
SELECT id FROM ledger_task WHERE root = %(root)s AND (has_unseen OR unseen_since IS NOT NULL)
 UNION SELECT id FROM ledger_task WHERE id = %(root)s AND origin->>'kind' = 'fork'"""


def suspects(caller: TaskState) -> list[TaskState]:
    """The tasks that could have made a twin. For most callers there is none, and no query."""
    marked = [caller] if caller.has_unseen else []
    if caller.root and (ids := [id for (id,) in query(_MARKED, {"root": caller.root})]):
        marked = relatives.states(Task.objects.filter(id__in=ids))
    if not (marked or relatives.is_fork(caller)):
        return []
    own_line = {*caller.lineage, caller.id}
    is_cut_off = any(task.unseen_since and task.id in own_line for task in marked)
    forks = Task.objects.filter(source__in=[task.id for task in marked], origin__kind="fork")
    if is_cut_off or any(map(relatives.is_fork, (caller, *marked))) or forks.exists():
        return relatives.work_of(caller)
    return marked + relatives.states(
        relatives.descendants([task for task in marked if task.unseen_since])
    )


def _was_failed(task: TaskState, at: datetime) -> bool:
    """Whether the task had failed by that time, and had not yet been retried."""
    events = reading.events_of(task.id, [f.TaskFailed.TYPE, f.TaskRetried.TYPE])
    earlier = [event.facts for event in events if event.header.at <= at]
    return bool(earlier) and isinstance(earlier[-1], f.TaskFailed)


class Visibility:
    """What one caller can see of the other tasks of its work."""

    def __init__(self, known: ForkCache, caller: TaskState, tasks: Collection[TaskState]) -> None:
        self._fork_cache = known
        self._tasks = {task.id: task for task in tasks} | {caller.id: caller}
        missing = {id for task in self._tasks.values() for id in task.lineage} - self._tasks.keys()
        self._tasks |= {t.id: t for t in relatives.states(Task.objects.filter(id__in=missing))}
        self._forks = [task for task in self._tasks.values() if relatives.is_fork(task)]
        self._own_path = self._path(caller)

    def shared_lock(self) -> str:
        """The name of the lock that the tasks of this work take before they make a call."""
        return f"work {self._original(self._own_path[0]).id}"

    def has_seen(self, effect: IntentState) -> bool:
        if effect.form == "described":
            return False
        holds = {effect.task: True}
        for fork in self._forks:
            inherited = self._fork_cache.inherited(fork)
            if effect.id in inherited.ids and effect.id not in inherited.unseen:
                holds[fork.id] = True
        holders = (self._get(id) for id, sees in (holds | (effect.sight or {})).items() if sees)
        return any(not self.is_hidden(holder, effect.created_at) for holder in holders)

    def is_hidden(self, other: TaskState, at: datetime | None) -> bool:
        """Whether what it did at that time, or with None at any time, is out of sight."""
        mine, theirs = self._own_path, self._path(other)
        while mine and theirs and self._original(mine[0]) == self._original(theirs[0]):
            if mine[0].id != theirs[0].id and not self._share_a_child(mine, theirs):
                return True
            mine, theirs = mine[1:], theirs[1:]
        # What is left of each path leads down from the last ancestor that the two have in common.
        for cut_off in filter(None, map(self._unseen_since, theirs)):
            if not mine or mine[0].created_at >= cut_off:
                return True
            # The other may have been started as a fallback, before this task was retried.
            if mine[0].retries and _was_failed(mine[0], theirs[0].created_at):
                return True
        began = theirs[0].created_at if theirs else at
        return any(not began or began >= t for t in filter(None, map(self._unseen_since, mine)))

    def _share_a_child(self, mine: list[TaskState], theirs: list[TaskState]) -> bool:
        """Whether one of two forks inherited the child that the other's path goes down through."""
        return any(
            path[1:] and path[1].id in self._fork_cache.inherited(fork).ids
            for fork, path in ((mine[0], theirs), (theirs[0], mine))
        )

    def _unseen_since(self, task: TaskState) -> datetime | None:
        """No parent ever sees what a fork of its child does."""
        if not relatives.is_fork(task):
            return task.unseen_since
        return min(task.created_at, self._original(task).unseen_since or task.created_at)

    def _path(self, task: TaskState) -> list[TaskState]:
        """Its ancestors and then itself. A fork has its source's ancestors."""
        path = [*map(self._get, task.lineage), task]
        original = self._original(path[0])
        return self._path(original)[:-1] + path if original.lineage else path

    def _original(self, task: TaskState) -> TaskState:
        while task.source and relatives.is_fork(task):
            task = self._get(task.source)
        return task

    def _get(self, id: UUID) -> TaskState:
        if id not in self._tasks:
            self._tasks[id] = relatives.state_of(id)
        return self._tasks[id]
