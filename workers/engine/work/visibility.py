"""Decides which other tasks of its work are hidden from a caller, and searches them safely.

One task is hidden from another if:

- they are forks of one another, or are in such forks' families, apart from what was inherited; or
- it failed or its parent gave up on it, and the other is an ancestor or was started afterwards.
"""

from collections.abc import Callable
from datetime import datetime
from typing import TypeVar
from uuid import UUID

from ledger.format import facts as f
from ledger.format.state import IntentState, TaskState
from ledger.models import Task
from ledger.store import reading
from ledger.store.database import lock
from ledger.store.draft import Outdated, TaskDraft
from ledger.store.queries.duplicates import marked_tasks
from workers.engine.work import relatives
from workers.engine.work.checking import RelativesCheck
from workers.engine.work.relatives import ForkCache

T = TypeVar("T")


def _suspects(caller: TaskState, check: RelativesCheck) -> list[TaskState]:
    """The tasks that could have done something that the caller has not seen."""
    marked = [caller] if caller.has_unseen else []
    if caller.root and (ids := marked_tasks(caller.root)):
        check.require_intact(caller, ids)
        ever = relatives.states(Task.objects.filter(id__in=ids, root=caller.root))
        marked = [t for t in ever if t.has_unseen or t.unseen_since or relatives.is_fork(t)]
    elif marked or relatives.is_fork(caller):
        check.require_intact(caller, [caller.id])
    if not (marked or relatives.is_fork(caller)):
        return []
    own_line = {*caller.lineage, caller.id}
    is_cut_off = any(task.unseen_since and task.id in own_line for task in marked)
    forks = relatives.forks_of([task.id for task in marked])
    if is_cut_off or any(map(relatives.is_fork, (caller, *marked))) or forks.exists():
        return relatives.work_of(caller)
    unseen = [task for task in marked if task.unseen_since]
    return marked + relatives.states(relatives.descendants(unseen))


def search(
    draft: TaskDraft,
    caller: TaskState,
    fork_cache: ForkCache,
    check: RelativesCheck,
    find: Callable[["Visibility"], T | None],
    is_in_own_chain: Callable[[T], bool] = lambda found: False,
) -> T | None:
    """Return what `find` finds, and let the draft commit only if that is still the answer.

    Two tasks of one work may make the same call at once, and each find nothing. So the commit takes
    a lock for the work and searches again. The loser's draft is outdated, and is decided again.
    """
    if not (suspects := _suspects(caller, check)):
        return None
    view = Visibility(fork_cache, caller, suspects)
    found = find(view)

    def search_again() -> None:
        lock(view.lock_name())
        tasks = _suspects(caller, check)
        now = find(Visibility(fork_cache, caller, tasks)) if tasks else None
        # The writer has already checked that the caller's own chain did not move.
        if now != found and not (found and is_in_own_chain(found)):
            raise Outdated

    if any(task.id != caller.id for task in suspects):
        draft.in_transaction(search_again)
    return found


def _was_failed(task: TaskState, at: datetime) -> bool:
    """Whether the task had failed by that time, and had not yet been retried."""
    events = reading.events_of(task.id, [f.TaskFailed.TYPE, f.TaskRetried.TYPE])
    earlier = [event.facts for event in events if event.header.at <= at]
    return bool(earlier) and isinstance(earlier[-1], f.TaskFailed)


class Visibility:
    def __init__(self, fork_cache: ForkCache, caller: TaskState, suspects: list[TaskState]) -> None:
        self._fork_cache, self.caller, self.suspects = fork_cache, caller, suspects
        self._tasks = {task.id: task for task in suspects} | {caller.id: caller}
        missing = {id for task in self._tasks.values() for id in task.lineage} - self._tasks.keys()
        self._tasks |= {t.id: t for t in relatives.states(Task.objects.filter(id__in=missing))}
        self._forks = [task for task in self._tasks.values() if relatives.is_fork(task)]
        self._own_path = self._path(caller)

    def hidden(self) -> list[UUID]:
        return [task.id for task in self.suspects if self.is_hidden(task, None)]

    def lock_name(self) -> str:
        return f"work {self._original(self._own_path[0]).id}"

    def has_seen(self, effect: IntentState) -> bool:
        """Whether the caller, or a task that is not hidden from it, holds the effect's result."""
        if effect.form == "described":  # Nobody has seen a result that could not be stored.
            return False
        holds = {effect.task: True}
        for fork in self._forks:
            inherited = self._fork_cache.inherited(fork)
            if effect.id in inherited.ids and effect.id not in inherited.unseen:
                holds[fork.id] = True
        holders = (self._get(id) for id, sees in (holds | (effect.seen_by or {})).items() if sees)
        return any(not self.is_hidden(holder, effect.created_at) for holder in holders)

    def is_hidden(self, other: TaskState, at: datetime | None) -> bool:
        """Whether what `other` did at that time, or with None at any time, is hidden."""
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
        """A fork of a child is unseen from its start, since no parent waits for it."""
        if not relatives.is_fork(task):
            return task.unseen_since
        return min(task.created_at, self._original(task).unseen_since or task.created_at)

    def _path(self, task: TaskState) -> list[TaskState]:
        """The task's ancestors, then the task. A fork counts its source's ancestors as its own."""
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
