"""What a fork or a retry would keep, and what the work has already done from that point on."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from uuid import UUID

from ledger.access.actors import Actor, May
from ledger.format import facts as f
from ledger.format.state import IntentState, TaskState
from ledger.models import Intent, Task
from ledger.store import reading, tables
from workers.engine.replay.history import History
from workers.engine.replay.recorded_calls import RecordedCall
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
    history = inheritance.history_before(state, seq)
    kept = [history.replay.records[address] for address in inheritance.answers(history)]
    return _preview(actor, state.task, history, seq, kept, [])


def preview_retry(actor: Actor, task: UUID) -> Preview:
    actor.require(May.OPERATE, actor.get(Task, task).agent)
    history = retries.load(task)
    plan = retries.plan(history)
    state, again = history.current(), [record.address for record in plan.again]
    kept, _ = history.replay.split(plan.seq, again, state)
    preview = _preview(actor, state.task, history, plan.seq, list(kept.values()), plan.children)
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
    history: History,
    seq: int,
    kept: Collection[RecordedCall],
    carried_on: list[UUID],
) -> Preview:
    others = related_forks(task)
    tops = {top.id for top in (task, *others)}
    # Below these are their children, and whatever was forked from those.
    below = set(tops)
    for other in relatives.work_of(task):
        if other.source in below:
            below.add(other.id)
    held = {relatives.held_by(task, record.facts) for record in kept}
    continuation = history.current().task.continuation

    def is_listed(effect: IntentState) -> bool:
        saved = effect.task in tops and int(effect.address.partition("/")[0]) < continuation
        return effect.may_have_happened and effect.id not in held and not saved

    rows = actor.visible(Intent).filter(task__in=below, undoes=None).exclude(compensation="done")
    rows = rows.exclude(status="reversed")
    happened = filter(is_listed, map(tables.INTENTS.of, rows.order_by("created_at", "seq")))
    started: list[UUID] = []
    for event in reading.events_of(task.id, [f.ChildStarted.TYPE, f.MessagePublished.TYPE], seq):
        if isinstance(facts := event.facts, f.ChildStarted | f.MessagePublished):
            started += [facts.child] if isinstance(facts, f.ChildStarted) else facts.tasks
    return Preview(seq, len(kept), list(happened), started, [t.id for t in others], carried_on)
