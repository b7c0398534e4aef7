"""Carries a failed task on, in place: with its id, its key, its signals and its effects.

Only the calls whose errors made it fail are made again. A failed child among them is carried on in
the same way.
"""

import functools
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import Q

from counterfoil import ChildFailed, ResultNotStored, codec
from counterfoil.hosting import CHILD_ADDRESS_PREFIX
from counterfoil.protocol import Raise
from ledger.errors import Conflict
from ledger.format import facts as f
from ledger.format.state import State, TaskState
from ledger.models import Event, Intent, Task
from ledger.store import cases, reading, writer
from ledger.store.database import lock
from ledger.store.draft import Outdated, TaskDraft, text
from workers.engine.replay import unseen
from workers.engine.replay.history import History
from workers.engine.replay.recorded_calls import RecordedCall
from workers.engine.tasks import ordering
from workers.engine.tasks.undoing import UndoScope
from workers.engine.work import relatives


@dataclass
class RetryPlan:
    """`seq` is the first event that the task need not agree with from now on."""

    seq: int
    again: set[RecordedCall] = field(default_factory=set)
    children: list[UUID] = field(default_factory=list)
    """The failed children that are carried on too."""
    redoes: bool = False
    """Whether it does again something that was undone."""


def load(task: UUID) -> History:
    (history := History(task)).load(whole=True)
    return history


def failure(task: UUID) -> int | None:
    """The event at which it last failed."""
    events = Event.objects.filter(chain=task, type=f.TaskFailed.TYPE).order_by("seq")
    return events.values_list("seq", flat=True).last()


def blamed(task: TaskState) -> tuple[int, tuple[str, ...]]:
    """The event at which the agent last raised its error, and the calls that led to that."""
    types = [kind.TYPE for kind in (f.TaskFailed, f.TaskUnwinding)]
    *earlier, last = reading.events_of(task.id, types)
    if earlier and isinstance(earlier[-1].facts, f.TaskUnwinding):
        last = earlier[-1]
    addresses: tuple[str, ...] = getattr(last.facts, "addresses", ())
    # Format 1 also listed errors that the code had handled, after the one that it raised.
    return last.header.seq, addresses if task.format > 1 else addresses[:1]


def plan(history: History) -> RetryPlan:
    """Raises `Conflict` if the task cannot be retried."""
    state, records = history.current(), history.replay.records
    _check(state)
    end, addresses = blamed(state.task)
    made = RetryPlan(end)
    for record in (records[address] for address in addresses if address in records):
        answer = history.answer(record.address)
        failed = isinstance(answer, Raise) and answer.code != ResultNotStored.code
        failed_a_check = record.kind == "step" and not isinstance(answer, Raise)
        if failed or failed_a_check or record.name == "timer":
            _try_again(made, record, record.order)
    redone = _undo_again(made, history)
    for child in _failed_children(history, addresses):
        _carry_on(made, history, child, redone)
    return made


def _try_again(made: RetryPlan, record: RecordedCall, seq: int) -> None:
    made.again.add(record)
    made.seq = min(made.seq, seq)


def _check(state: State) -> None:
    task = state.task
    if task.ended != "failed":
        advice = "Only a failed task is retried; fork it instead."
        raise Conflict("not_failed", f"This task is {task.status}. {advice}")
    if reading.events_of(task.id, [f.PartsErased.TYPE]):
        raise reading.was_erased(task.id)
    for intent in state.open_intents():
        message = f"Its call of {intent.tool} is {intent.status.replace('_', ' ')}."
        raise Conflict("unsettled", f"{message} Let it end or settle it first.")
    if fork := relatives.latest_fork(task.id):
        raise Conflict(
            "already_retried",
            f"Task {fork.id} is a fork that has already taken this one's work up. Retry that task "
            "if it failed too, or fork from an event of your choice.",
        )
    stopped = Q(ended__in=("cancelled", "killed")) | Q(unwinding__isnull=False)
    if ancestor := relatives.ancestors(task).filter(stopped).first():
        message = f"It works for task {ancestor.id}, which was cancelled or killed."
        raise Conflict("task_ended", f"{message} Start a new task instead.")


def _undo_again(made: RetryPlan, history: History) -> set[UUID]:
    """What compensation has undone is done again. Returns those effects, and those children."""
    task, records = history.current().task, history.replay.records.values()
    held = {id: record for record in records if (id := relatives.held_by(task, record.facts))}
    family = UndoScope(task, history.fork_cache).tasks

    def child_behind(id: UUID) -> UUID:
        """This task's own child, of which that task is one or a descendant."""
        return next(one for one in (*family[id].lineage, id) if one in family and one != task.id)

    # A child that undid its own effects when it failed has not had them taken from it.
    undone = Q(task=task.id) | Q(id__in=held) | Q(task__in=family, undoer=task.id)
    spoilt = set()
    for effect in Intent.objects.filter(undone, compensation__in=("started", "done")):
        is_own = effect.id in held or effect.task == task.id
        spoilt.add(id := effect.id if is_own else child_behind(effect.task))
        if id not in held and _is_behind(task, id, effect):
            raise Conflict(
                "would_repeat",
                f"Its call of {effect.tool} was undone, but the state that it saved later counts "
                "on that call. Fork from an event before it.",
            )
    if task.cause:  # It was wound up, which cancelled the descendants that had not ended.
        cancelled = (t for t in family.values() if t.ended == "cancelled" and t.id != task.id)
        wound_up_at = reading.event(task.id, blamed(task)[0]).header.at
        spoilt |= {child_behind(t.id) for t in cancelled if t.status_at >= wound_up_at}
    for id in spoilt & held.keys():
        _try_again(made, held[id], held[id].began)
        made.redoes = True
    return spoilt


def _is_behind(task: TaskState, id: UUID, effect: Intent) -> bool:
    """Whether the effect, or the child with this id, is from before the last continuation."""
    address = effect.address
    if effect.id != id:
        started = (event.facts for event in reading.events_of(task.id, [f.ChildStarted.TYPE]))
        own = (s.address for s in started if isinstance(s, f.ChildStarted) and s.child == id)
        address = next(own, "0/")  # A fork has no such event for a child that it inherited.
    return int(address.partition("/")[0]) < task.continuation


def _failed_children(history: History, addresses: tuple[str, ...]) -> list[UUID]:
    task = history.current().task
    named = [
        a.removeprefix(CHILD_ADDRESS_PREFIX)
        for a in addresses
        if a.startswith(CHILD_ADDRESS_PREFIX)
    ]
    joins = [
        r for r in history.replay.records.values() if (r.kind, r.name) == ("operation", "join")
    ]
    if not addresses and task.outcome:  # Format 1 names the child only in the error's message.
        error = codec.plain(history.part(task.outcome))
        is_childs = isinstance(error, dict) and error.get("type") == ChildFailed.__name__
        named = error["message"].split()[2:3] if is_childs else []
    found = (child for join in joins for child in unseen.joined(history, join))
    return list(dict.fromkeys(child for child in found if str(child) in named))


def _carry_on(made: RetryPlan, history: History, id: UUID, redone: set[UUID]) -> None:
    """Join the child again. It goes on, or else a new one takes its place."""
    task, child = history.current().task, relatives.state_of(id)
    fork = relatives.successor(id) if child.ended == "failed" else None
    was_stopped = (fork or child).ended in ("cancelled", "killed")
    for record in history.replay.records.values():
        if record.kind != "operation":
            continue
        if record.name == "join" and id in unseen.joined(history, record):
            _try_again(made, record, record.order)
        elif record.name == "spawn" and relatives.held_by(task, record.facts) == id:
            inherited = child.parent != task.id and child.ended == "failed"
            if id in redone or inherited or was_stopped:
                _try_again(made, record, record.began)
    if id in redone or was_stopped or child.ended != "failed" or child.parent != task.id:
        return
    if fork is None:
        made.children.append(id)
    elif fork.ended != "completed":
        message = f"Task {fork.id} has taken up the work of its failed child, and is {fork.status}."
        raise Conflict("unsettled", f"{message} Retry this task once that one has completed.")


def retry(history: History, actor: str, reason: str, receipt: UUID | None = None) -> None:
    """A repeat with the same `receipt` does nothing."""

    def decide(draft: TaskDraft) -> None:
        earlier = reading.events_of(history.task, [f.TaskRetried.TYPE]) if receipt else []
        if not any(getattr(event.facts, "receipt", None) == receipt for event in earlier):
            _retry(draft, history, reason, receipt)

    writer.append(history, actor, decide)


def _retry(draft: TaskDraft, history: History, reason: str, receipt: UUID | None) -> None:
    made, task, replay = plan(history), draft.state.task, history.replay
    _take_key(draft, history)
    again = tuple(sorted(record.address for record in made.again))
    draft.add(f.TaskRetried(seq=made.seq, addresses=again, receipt=receipt), reason=text(reason))
    kept, _ = replay.split(made.seq, again, history.current())
    # The code has yet to see whatever lost its place, and will see the rest as it did before.
    seen = [r for r in kept.values() if not r.lost_at or r.lost_at >= made.seq]
    displaced = [r for a, r in replay.records.items() if a not in kept and "/undo-" not in a]
    still_seen = [relatives.held_by(task, record.facts) for record in seen]
    unseen.mark(
        draft, history, [r for r in displaced if r.name != "join"], seen=False, but=still_seen
    )
    unseen.mark(draft, history, [record for record in seen if record.lost_at], seen=True)
    for child in made.children:
        draft.in_transaction(functools.partial(_retry_child, child, task.id))
    if task.lane:
        _wait_for_turn(draft)
    if task.parent:
        told, parent = f.ChildRetried(child=task.id), writer.FromTables(task.parent)
        draft.in_transaction(
            lambda: writer.append(parent, f"task:{task.id}", lambda d: d.add(told))
        )


def _wait_for_turn(draft: TaskDraft) -> None:
    """A subscriber's tasks for one key still run one at a time, so it waits for any that is on."""
    task = draft.state.task
    others = Task.objects.filter(lane=task.lane, ended=None).exclude(id=task.id)
    if was_busy := others.exists():
        draft.add(f.TaskSuspended(waits=(ordering.TURN,)))

    def is_still_so() -> None:
        assert task.lane
        lock(task.lane)
        if others.exists() != was_busy:
            raise Outdated

    draft.in_transaction(is_still_so)


def _take_key(draft: TaskDraft, history: History) -> None:
    described = draft.state.task.case
    if key := described and cases.Case.of(history.part(described)).key:
        if other := cases.live(draft.state.task.agent, key).first():
            message = f"Task {other.id} has taken this task's key since it failed."
            advice = "Retry it once that task has ended, or give one of them another key."
            raise Conflict("key_in_use", f"{message} {advice}")
        cases.claim(draft, key)


def _retry_child(child: UUID, parent: UUID) -> None:
    history = load(child)

    def decide(draft: TaskDraft) -> None:
        if draft.state.task.ended == "failed":  # Someone may have retried it a moment ago.
            _retry(draft, history, f"Its parent, task {parent}, was retried.", None)
        draft.add(f.TaskSeen())

    try:
        writer.append(history, f"task:{parent}", decide)
    except Conflict as refusal:
        message = f"Its failed child, task {child}, cannot be carried on. {refusal}"
        raise Conflict(refusal.code, message) from None
