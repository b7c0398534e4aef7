"""Finds a call's twin: an effect of the same tool and arguments that its work has had unseen.

Code that has seen a result and makes the call again means to. So an effect is a twin only if no
task that holds its result is in the caller's sight. One task is out of another's sight if:

- they are forks of one another, or are in such forks' families, apart from what was inherited; or
- it failed or its parent gave up on it, and the other is an ancestor or was started afterwards.

A task also loses sight of single effects, which `IntentState.sight` records, and nobody ever sees
an effect whose result could not be stored.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import Q

from counterfoil import _codec
from counterfoil._protocol import ToolCall
from ledger import reading, tables
from ledger.database import query
from ledger.models import Intent, Task
from ledger.pure.state import IntentState, TaskState
from workers.engine.work import kin
from workers.engine.work.kin import Kin
from workers.names import owners

_MARKED = """
SELECT id FROM ledger_task WHERE root = %(root)s AND (has_unseen OR unseen_since IS NOT NULL)
 UNION SELECT id FROM ledger_task WHERE id = %(root)s AND origin->>'kind' = 'fork'"""
_NEW_CALLS = """
SELECT id, task, seq, requested, arguments
  FROM unnest(%(tasks)s::uuid[], %(after)s::bigint[]) known (task, after)
  JOIN ledger_intent USING (task) WHERE seq > after AND tool = %(tool)s"""
_UNSEEN_CALLS = """
SELECT id, task, seq, requested, arguments FROM ledger_intent
 WHERE task = ANY(%(tasks)s::uuid[]) AND (sight IS NOT NULL OR form = 'described')
   AND tool = %(tool)s"""


@dataclass(frozen=True)
class Search:
    twin: IntentState | None = None
    shared: str | None = None
    """The name of a lock for the work, if another of its tasks could be making the same call."""


class Twins:
    """One task's index of its work's calls. Arguments are encrypted, so each is read only once."""

    def __init__(self, known: Kin) -> None:
        self._kin = known
        self._by_call: defaultdict[tuple[str, bytes], set[UUID]] = defaultdict(set)
        self._indexed: set[UUID] = set()
        self._erased: defaultdict[str, set[UUID]] = defaultdict(set)
        self._read_up_to: dict[tuple[UUID, str], int] = {}

    def find(self, caller: TaskState, call: ToolCall) -> Search:
        if call.undoes or not (tasks := _suspects(caller)):
            return Search()
        view = _View(self._kin, caller, tasks)
        hidden = [task.id for task in tasks if view.is_hidden(task, None)]
        self._index(call.name, hidden, [task.id for task in tasks if task.has_unseen])
        equal = self._by_call[call.name, _digest(call.arguments)]
        # A call whose arguments were erased cannot be compared, so it may be the same one.
        same = Intent.objects.filter(id__in=equal | self._erased[call.name])
        standing = same.filter(~Q(compensation__in=("started", "done")), undoes=None)
        effects = map(tables.INTENTS.of, standing.order_by("created_at", "seq"))
        unseen = (e for e in effects if e.may_have_happened and not view.has_seen(e))
        own = (e for e in unseen if owners.current().is_own(e, caller.agent))
        twin = min(own, key=lambda effect: effect.id not in equal, default=None)
        is_alone = all(task.id == caller.id for task in tasks)
        return Search(twin, None if is_alone else f"work {view.eldest()}")

    def _index(self, tool: str, hidden: list[UUID], partly: list[UUID]) -> None:
        """Read every call that the `hidden` tasks made, and the unseen calls of the others."""
        after = [self._read_up_to.get((task, tool), 0) for task in hidden]
        rows = query(_NEW_CALLS, {"tasks": hidden, "after": after, "tool": tool}) if hidden else []
        for _, task, seq, *_ in rows:
            self._read_up_to[task, tool] = max(seq, self._read_up_to.get((task, tool), 0))
        rows += query(_UNSEEN_CALLS, {"tasks": partly, "tool": tool}) if partly else []
        # An approver's edit makes two forms of a call: the one asked for, and the one sent.
        new = {
            (row[0], row[1], part)
            for row in rows
            if row[0] not in self._indexed
            for part in row[3:]
        }
        values = reading.values([(task, part) for _, task, part in new], secrets=True)
        for id, _, part in new:
            self._indexed.add(id)
            if part in values:
                self._by_call[tool, _digest(values[part])].add(id)
            else:
                self._erased[tool].add(id)


def _digest(arguments: bytes) -> bytes:
    return hashlib.sha256(_codec.canonical(arguments)).digest()


def _suspects(caller: TaskState) -> list[TaskState]:
    """The tasks that could have made a twin. For most callers there is none, and no query."""
    marked = [caller] if caller.has_unseen else []
    if caller.root and (ids := [id for (id,) in query(_MARKED, {"root": caller.root})]):
        marked = kin.states(Task.objects.filter(id__in=ids))
    if not (marked or kin.is_fork(caller)):
        return []
    own_line = {*caller.lineage, caller.id}
    is_cut_off = any(task.unseen_since and task.id in own_line for task in marked)
    forks = Task.objects.filter(source__in=[task.id for task in marked], origin__kind="fork")
    if is_cut_off or any(map(kin.is_fork, (caller, *marked))) or forks.exists():
        return kin.work_of(caller)
    return marked + kin.states(kin.descendants([task for task in marked if task.unseen_since]))


class _View:
    """What one caller can see of the other tasks of its work."""

    def __init__(self, known: Kin, caller: TaskState, tasks: Collection[TaskState]) -> None:
        self._kin = known
        self._tasks = {task.id: task for task in tasks} | {caller.id: caller}
        missing = {id for task in self._tasks.values() for id in task.lineage} - self._tasks.keys()
        self._tasks |= {t.id: t for t in kin.states(Task.objects.filter(id__in=missing))}
        self._forks = [task for task in self._tasks.values() if kin.is_fork(task)]
        self._own_path = self._path(caller)

    def eldest(self) -> UUID:
        return self._original(self._own_path[0]).id

    def has_seen(self, effect: IntentState) -> bool:
        if effect.form == "described":
            return False
        holds = {effect.task: True}
        for fork in self._forks:
            inherited = self._kin.inherited(fork)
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
        began = theirs[0].created_at if theirs else at
        return any(not began or began >= t for t in filter(None, map(self._unseen_since, mine)))

    def _share_a_child(self, mine: list[TaskState], theirs: list[TaskState]) -> bool:
        """Whether one of two forks inherited the child that the other's path goes down through."""
        return any(
            path[1:] and path[1].id in self._kin.inherited(fork).ids
            for fork, path in ((mine[0], theirs), (theirs[0], mine))
        )

    def _unseen_since(self, task: TaskState) -> datetime | None:
        """No parent ever sees what a fork of its child does."""
        if not kin.is_fork(task):
            return task.unseen_since
        return min(task.created_at, self._original(task).unseen_since or task.created_at)

    def _path(self, task: TaskState) -> list[TaskState]:
        """Its ancestors and then itself. A fork has its source's ancestors."""
        path = [*map(self._get, task.lineage), task]
        original = self._original(path[0])
        return self._path(original)[:-1] + path if original.lineage else path

    def _original(self, task: TaskState) -> TaskState:
        while task.source and kin.is_fork(task):
            task = self._get(task.source)
        return task

    def _get(self, id: UUID) -> TaskState:
        if id not in self._tasks:
            self._tasks[id] = kin.state_of(id)
        return self._tasks[id]
