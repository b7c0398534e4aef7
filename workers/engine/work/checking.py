"""Checks the rows of the relatives among which a call looks for a duplicate.

The search reads the query tables. Someone who can write to the database could delete a call's row
or clear a task's mark there, and so have an effect repeated. Which tasks to check is therefore
read from events and from `MarkedTask`, neither of which can be changed.
"""

from collections.abc import Collection
from uuid import UUID

from ledger.format.state import TaskState
from ledger.store import checked_tasks
from ledger.store.checked_tasks import CheckedTask
from workers.engine.work import relatives


class RelativesCheck:
    """Checks each relative once for as long as a worker holds the calling task."""

    def __init__(self) -> None:
        self._checked: dict[UUID, CheckedTask] = {}

    def require_intact(self, caller: TaskState, marked: Collection[UUID]) -> None:
        """`marked` has the tasks of the caller's family that have ever been marked."""
        found = self._check(marked)
        own_line = {*caller.lineage, caller.id}
        is_cut_off = any(one.task.unseen_since and one.task.id in own_line for one in found)
        if is_cut_off or any(one.forks or relatives.is_fork(one.task) for one in found):
            self._walk([caller.id], whole_work=True)
        else:
            self._walk([one.task.id for one in found if one.task.unseen_since], whole_work=False)

    def _walk(self, start: Collection[UUID], *, whole_work: bool) -> None:
        """Check the tasks' descendants, and for the whole work their forks and sources too."""
        visited, todo = set[UUID](), set(start)
        while todo:
            visited |= todo
            for task, children, forks in self._check(todo):
                todo.update(children)
                if whole_work:
                    todo.update(forks)
                    if task.origin and task.origin.kind != "topic":
                        todo.add(task.origin.task)
            todo -= visited

    def _check(self, tasks: Collection[UUID]) -> list[CheckedTask]:
        new = [id for id in tasks if id not in self._checked]
        self._checked |= {one.task.id: one for one in checked_tasks.check(new)}
        return [self._checked[id] for id in tasks]
