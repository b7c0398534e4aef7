"""Reads how the tasks of one piece of work are related, and what each fork inherited."""

from collections.abc import Collection
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import Q, QuerySet

from ledger.format import facts as f
from ledger.format.state import TaskState
from ledger.models import Task
from ledger.store import reading, tables
from ledger.store.queries import work

_CALLS = (f.IntentCreated, f.CallDeduplicated, f.ChildStarted, f.CallInherited, f.CallReused)
_HOLDING = [kind.TYPE for kind in (*_CALLS, f.CallsLost, f.IntentUnseen, f.TaskContinued)]


def states(rows: QuerySet[Task]) -> list[TaskState]:
    return [tables.TASKS.of(row) for row in rows.order_by("created_at", "id")]


def state_of(task: UUID) -> TaskState:
    return tables.TASKS.of(Task.objects.get(id=task))


def is_fork(task: TaskState) -> bool:
    return task.origin is not None and task.origin.kind == "fork"


def work_of(task: TaskState) -> list[TaskState]:
    """Every task that is linked to this one through children and forks, the eldest first."""
    if not (task.root or task.has_unseen or is_fork(task)):
        return [task]
    return states(Task.objects.filter(id__in=list(work.members(task.id))))


def descendants(tasks: Collection[TaskState]) -> QuerySet[Task]:
    """The tasks' children at any depth, whether or not they have ended."""
    parents = [task for task in tasks if task.root]
    below = Q(lineage__has_any_keys=[str(task.id) for task in parents])
    found = Task.objects.filter(below, root__in={task.root for task in parents})
    return found if parents else found.none()


def forks_of(tasks: Collection[UUID]) -> QuerySet[Task]:
    return Task.objects.filter(source__in=tasks, origin__kind="fork")


def latest_fork(task: UUID) -> Task | None:
    """The fork that has taken a failed task's place. A fork made before the failure has not."""
    failed_at = Task.objects.filter(id=task).values("status_at")
    return forks_of([task]).filter(created_at__gte=failed_at).order_by("created_at").last()


def successor(task: UUID) -> Task | None:
    """The last of the forks that took up a failed task's work, one after another."""
    fork = latest_fork(task)
    while fork and fork.ended == "failed" and (later := latest_fork(fork.id)):
        fork = later
    return fork


def ancestors(task: TaskState) -> QuerySet[Task]:
    return Task.objects.filter(id__in=task.lineage)


@dataclass
class Inherited:
    """The ids of the intents and children that a fork inherited, and which were unseen by then."""

    ids: set[UUID] = field(default_factory=set)
    unseen: set[UUID] = field(default_factory=set)

    def add(self, id: UUID, *, seen: bool) -> None:
        self.ids.add(id)
        (self.unseen.discard if seen else self.unseen.add)(id)


class ForkCache:
    """Remembers what each fork inherited, which never changes."""

    def __init__(self) -> None:
        self._inherited: dict[UUID, Inherited] = {}

    def inherited(self, task: TaskState) -> Inherited:
        if not is_fork(task):
            return Inherited()
        if task.id not in self._inherited:
            self._inherited[task.id] = self._read(task)
        return self._inherited[task.id]

    def _read(self, fork: TaskState) -> Inherited:
        found, created = Inherited(), reading.event(fork.id, 1).facts
        assert isinstance(created, f.TaskCreated) and fork.source
        if created.continuation:
            self._add_saved(found, state_of(fork.source), created.continuation)
        for event in reading.events_of(fork.id, [f.CallInherited.TYPE]):
            if held := held_by(fork, event.facts):
                found.add(held, seen=not getattr(event.facts, "optional", False))
        return found

    def _add_saved(self, found: Inherited, source: TaskState, continuation: int) -> None:
        """Add what the source did before that continuation, which the saved state carries."""
        began = reading.event(source.id, 1).facts
        assert isinstance(began, f.TaskCreated)
        if began.continuation and source.source:
            self._add_saved(found, state_of(source.source), began.continuation)
        if began.continuation >= continuation:
            return
        at: dict[str, UUID] = {}
        for event in reading.events_of(source.id, _HOLDING):
            match facts := event.facts:
                case f.TaskContinued() if facts.continuation == continuation:
                    break
                case f.CallsLost():
                    found.unseen.update(at[address] for address in facts.calls if address in at)
                case f.IntentUnseen() if facts.task == source.id:
                    found.unseen.add(facts.intent)
                case f.CallFacts() | f.IntentCreated() if held := held_by(source, facts):
                    at[facts.address] = held
                    found.add(held, seen=True)


def held_by(task: TaskState, facts: f.Facts) -> UUID | None:
    """The id of the intent or child that an event stands for, traced through forks and reuse."""
    match facts:
        case f.IntentFacts():
            return facts.intent
        case f.CallDeduplicated():
            return facts.first_intent
        case f.ChildStarted():
            return facts.child
        case f.CallReused():
            return held_by(task, reading.event(task.id, facts.first_seq).facts)
        case f.CallInherited() if task.source and (facts.kind == "tool" or facts.name == "spawn"):
            original = reading.event(task.source, facts.source_seq).facts
            is_own = not isinstance(original, f.CallInherited | f.CallReused)
            return held_by(task if is_own else state_of(task.source), original)
    return None
