"""Decides which effects a task undoes when it is wound up, and lists those that stay.

A task is wound up when it is cancelled, or fails with `compensate_on_failure`. It first waits for
its open calls and its descendants. Then it runs each effect's compensation, the latest first. It is
responsible for its own effects, its descendants', those that it inherited as a fork, and those
whose results it was given. It leaves alone any effect that another task relies on.

`compensation.started` is committed first, in the chain of the task that had the effect. So only one
task undoes it, and a crash resumes the same compensation. That commit checks again that nobody
relies on the effect, and `duplicates.rely_on` makes the opposite check under the same row's lock.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeVar
from uuid import UUID

from django.db.models import Q

from counterfoil import codec
from ledger.format import facts as f
from ledger.format.plurals import counted
from ledger.format.state import IntentState, TaskState
from ledger.models import Event, Intent, Task
from ledger.store import reading, tables, writer
from ledger.store.draft import Outdated, TaskDraft, text
from ledger.store.queries.duplicates import tasks_given_result
from workers.engine.replay.history import History
from workers.engine.work import relatives
from workers.engine.work.relatives import ForkCache
from workers.names import owners

T = TypeVar("T")

_MOST_LISTED = 50

_NOT_UNDONE = Q(undoes=None, result__isnull=False) & ~Q(compensation="done") & ~Q(status="reversed")


class UndoScope:
    """The tasks whose effects one task is responsible for."""

    def __init__(self, task: TaskState, fork_cache: ForkCache) -> None:
        self._task, self._fork_cache = task, fork_cache
        self._inherited = fork_cache.inherited(task).ids
        tops = [task, *relatives.states(Task.objects.filter(id__in=self._inherited))]
        self.tasks = {t.id: t for t in (*tops, *relatives.states(relatives.descendants(tops)))}

    def effects(self) -> list[IntentState]:
        """The effects that have not been undone, the latest last."""
        repeats = Event.objects.filter(chain__in=self.tasks, type=f.CallDeduplicated.TYPE)
        events = (reading.event(*row) for row in repeats.values_list("chain", "seq"))
        given = {relatives.held_by(self._task, event.facts) for event in events}
        held = Q(task__in=self.tasks) | Q(id__in=self._inherited | given - {None})
        rows = Intent.objects.filter(held & _NOT_UNDONE).order_by("status_at", "seq")
        return list(map(tables.INTENTS.of, rows))

    def why_it_stands(self, effect: IntentState) -> str | None:
        """Why this task may not undo the effect, or None if it may."""
        owner = self.tasks.get(effect.task)
        if effect.compensation is None:
            return "the tool has no compensation"
        if effect.status != "succeeded":
            return "it took effect after a person had said that it did not"
        if effect.compensation == "failed":
            return "its compensation failed"
        if effect.compensation != "possible":
            return f"task {effect.undoer or effect.task} had begun to undo it"
        if owner and owner.ended == "killed":
            return f"task {owner.id} was killed, and a kill undoes nothing"
        if owner != self._task and reading.erased([(effect.task, effect.arguments)]):
            return f"task {effect.task} has been erased, and its arguments with it"
        if owner != self._task and not owners.current().is_own(effect, self._task.agent):
            return f"agent {self._task.agent} does not have the {effect.tool} that made it"
        if other := self.who_relies_on(effect):
            return f"task {other} relies on it"
        return None

    def who_relies_on(self, effect: IntentState) -> UUID | None:
        owner = self.tasks.get(effect.task) or relatives.state_of(effect.task)
        followers = tasks_given_result(effect.task, effect.id)
        holders = [owner, *relatives.states(Task.objects.filter(id__in=followers))]
        # A fork relies on what it inherited, and on all that the children it inherited did.
        held = {effect.id, *(id for holder in holders for id in (*holder.lineage, holder.id))}
        forks = [task for holder in holders for task in self._forks_near(holder)]
        inheritors = [fork for fork in forks if held & self._fork_cache.inherited(fork).ids]
        for task in (*holders, *inheritors):
            # A child that this fork inherited still works for the source too.
            user = task if task.id not in self.tasks else self._parent_outside(task)
            if user and user.id != self._task.id and _still_counts(user):
                return user.id
        return None

    def _parent_outside(self, task: TaskState) -> TaskState | None:
        if task.id == self._task.id or self._task.id in task.lineage:
            return None
        return relatives.state_of(next(id for id in reversed(task.lineage) if id not in self.tasks))

    def _forks_near(self, task: TaskState) -> list[TaskState]:
        """The forks of the task and of its ancestors, and the forks of those."""
        found: list[TaskState] = []
        sources = [*task.lineage, task.id]
        while forks := relatives.states(relatives.forks_of(sources)):
            found += forks
            sources = [fork.id for fork in forks]
        return found

    def not_undone(self) -> bytes | None:
        """The encoded list of what was not undone, for a person to look at."""
        lines = list(self._lines())
        if len(lines) > _MOST_LISTED:
            lines[_MOST_LISTED:] = [f"And {len(lines) - _MOST_LISTED:,} more."]
        return codec.encode(lines) if lines else None

    def _lines(self) -> Iterator[str]:
        no_compensation: Counter[str] = Counter()
        for effect in self.effects():
            if effect.compensation is None:
                no_compensation[effect.tool] += 1
            elif not effect.flagged:  # A failed compensation has an item of its own.
                why = self.why_it_stands(effect) or "this task's account does not reach its agent"
                yield f"A call of {effect.tool} was not undone: {why}. It is call {effect.id}."
        for tool, count in no_compensation.items():
            calls = "1 call" if count == 1 else f"{count:,} calls"
            yield f"{calls} of {tool} stayed, since that tool has no compensation."
        children = self.tasks.keys() - {self._task.id}
        for fork in relatives.states(relatives.forks_of(children)):
            if fork.ended != "cancelled":
                yield f"Task {fork.id}, a fork of its child, was left alone with all that it did."
        started = Task.objects.filter(source__in=self.tasks, origin__kind="topic")
        if count := started.count():
            left = counted(count, "subscriber's task, which was", "subscribers' tasks, which were")
            yield f"Its messages started {left} left alone."


def _still_counts(task: TaskState) -> bool:
    """Whether a task still needs its effects. A failed task does, since it can be retried."""
    for one in (task, *relatives.states(relatives.ancestors(task))):
        if one.unwinding or one.ended in ("cancelled", "killed"):
            return False
        if one.ended == "failed" and one.cause:
            return False  # It was wound up, and so gave its effects up.
        if one.ended == "failed" and not one.parent:
            return relatives.latest_fork(one.id) is None
    return True


def is_begun(task: TaskState, effect: UUID) -> bool:
    """Whether this task has begun to undo that effect, and has not finished."""
    by_task = Q(undoer=task.id) | Q(undoer=None, task=task.id)
    return Intent.objects.filter(by_task, id=effect, compensation="started").exists()


class UndoQueue:
    """Goes through one task's effects, the latest first."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._left: list[UUID] = []
        self._scope: UndoScope | None = None

    def begin_next(self, draft: TaskDraft) -> IntentState | None:
        """The effect to undo now. It is on record as begun once the draft is committed."""
        if effect := self._begin_one(draft):
            return effect
        # Make the list again when it runs out, since a task may have stopped relying on an effect.
        self._scope = UndoScope(draft.state.task, self._history.fork_cache)
        effects = [e for e in self._scope.effects() if e.compensation in ("possible", "started")]
        effects.sort(key=lambda effect: effect.compensation == "started")
        self._left = [effect.id for effect in effects]
        return self._begin_one(draft)

    def _begin_one(self, draft: TaskDraft) -> IntentState | None:
        while self._left:
            effect = tables.INTENTS.of(Intent.objects.get(id=self._left[-1]))
            if is_begun(draft.state.task, effect.id):
                return effect
            begin = functools.partial(self._begin, draft.state.task.id, effect.id)
            if self._history.reaches(effect.agent) and _in_its_chain(draft, effect, begin):
                return effect
            self._left.pop()
        return None

    def _begin(self, task: UUID, id: UUID, theirs: TaskDraft) -> bool:
        scope, effect = self._scope, theirs.state.intents[id]
        assert scope
        if scope.why_it_stands(effect):
            return False

        def still_nobody_relies_on_it() -> None:
            if scope.who_relies_on(effect):
                raise Outdated

        theirs.add(f.CompensationStarted(intent=id, task=None if effect.task == task else task))
        theirs.in_transaction(still_nobody_relies_on_it)
        return True


def record_ending(draft: TaskDraft, id: UUID, failure: str | None) -> None:
    def decide(theirs: TaskDraft) -> None:
        if theirs.state.intents[id].compensation == "started":
            theirs.add(f.CompensationEnded(intent=id, undone=failure is None), reason=text(failure))

    if is_begun(draft.state.task, id):
        _in_its_chain(draft, tables.INTENTS.of(Intent.objects.get(id=id)), decide)


def _in_its_chain(draft: TaskDraft, effect: IntentState, decide: Callable[[TaskDraft], T]) -> T:
    """Append to the effect's chain. Another task's gets its own commit, as ours may have none."""
    if effect.id in draft.state.intents:
        return decide(draft)
    source = writer.FromTables(effect.task, effect.id)
    return writer.append(source, f"task:{draft.state.task.id}", decide)
