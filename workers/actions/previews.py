"""What a fork or a retry would keep, and what the work has already done from that point on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from uuid import UUID

from ledger.access.actors import Actor, May
from ledger.format import facts as f
from ledger.format.state import IntentState, TaskState
from ledger.models import Intent, Task
from ledger.store import reading, tables
from workers.engine.tasks import inheritance, retries
from workers.engine.work import relatives


@dataclass(frozen=True)
class Preview:
    seq: int
    """The first event that the new run need not agree with."""
    replayed: int
    """How many calls get their recorded answers in place."""
    happened: list[IntentState]
    """The effects, certain or in doubt, that came later, or in children or other forks."""
    started: list[UUID]
    """Children and subscribers' tasks from that point on."""
    relatives: list[UUID]
    carried_on: list[UUID]
    """For a retry, the failed children that are retried too."""
    again: int = 0
    """For a retry, how many calls it makes again."""
    redoes: bool = False
    """For a retry, whether some of those are made again because they were undone."""


def preview_fork(actor: Actor, task: UUID, seq: int) -> Preview:
    actor.require(May.OPERATE, actor.get(Task, task).agent)
    inheritance.check_settled(state := tables.load(task))
    outline = inheritance.outline_before(state, seq)
    kept = [call.held for call in outline.calls.values() if call.is_inherited]
    return _preview(actor, state.task, outline.state.task.continuation, seq, kept, [])


def preview_retry(actor: Actor, task: UUID) -> Preview:
    actor.require(May.OPERATE, actor.get(Task, task).agent)
    history = retries.load(task)
    plan = retries.plan(history)
    state, again = history.current(), [record.address for record in plan.again]
    kept, _ = history.replay.split(plan.seq, again, state)
    held = [relatives.held_by(state.task, record.facts) for record in kept.values()]
    preview = _preview(actor, state.task, state.task.continuation, plan.seq, held, plan.children)
    return replace(preview, again=len(again), redoes=plan.redoes)


def related_forks(task: TaskState) -> list[TaskState]:
    """The task's sources and forks, and theirs."""
    work = {other.id: other for other in relatives.work_of(task)}

    def original(one: TaskState) -> UUID:
        return original(work[one.source]) if one.source and relatives.is_fork(one) else one.id

    return [t for t in work.values() if t.id != task.id and original(t) == original(task)]


def _preview(
    actor: Actor,
    task: TaskState,
    continuation: int,
    seq: int,
    kept: Collection[UUID | None],
    carried_on: list[UUID],
) -> Preview:
    """`kept` has an item for each call that keeps its answer: its intent or child, or None."""
    others = related_forks(task)
    tops = {top.id for top in (task, *others)}
    # Below these are their children, and whatever was forked from those.
    below = set(tops)
    for other in relatives.work_of(task):
        if other.source in below:
            below.add(other.id)
    rows = actor.visible(Intent).filter(task__in=below, undoes=None).exclude(compensation="done")
    rows = rows.exclude(status="reversed").order_by("created_at", "seq")
    held, listed = set(kept), {}
    for id, owner, address, began in rows.values_list("id", "task", "address", "seq"):
        is_saved = owner in tops and int(address.partition("/")[0]) < continuation
        if id not in held and not is_saved:
            listed[id] = began if owner == task.id else None
    happened = [call for call in _intents(task.id, listed) if call.may_have_happened]
    started: list[UUID] = []
    for event in reading.events_of(task.id, [f.ChildStarted.TYPE, f.MessagePublished.TYPE], seq):
        if isinstance(facts := event.facts, f.ChildStarted | f.MessagePublished):
            started += [facts.child] if isinstance(facts, f.ChildStarted) else facts.tasks
    return Preview(seq, len(kept), happened, started, [t.id for t in others], carried_on)


def _intents(task: UUID, wanted: Mapping[UUID, int | None]) -> list[IntentState]:
    """Read these intents, in order. The task's own are given with their `seq`.

    Those may be many thousands, which `tables.load` reads several times as fast as the ORM.
    """
    first = min(filter(None, wanted.values()), default=None)
    found = dict(tables.load(task, whole=True, since=first - 1).intents) if first else {}
    others = Intent.objects.filter(id__in=wanted.keys() - found.keys())
    found |= {row.id: tables.INTENTS.of(row) for row in others}
    return [found[id] for id in wanted]
