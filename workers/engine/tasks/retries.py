"""Retries a failed task in place, so that it keeps its id, its key, its signals and its effects.

When an agent fails, the SDK names the calls whose errors led to that. `plan` chooses those calls to
be made again, with any whose effect was undone, and the earliest of their events as a cut.
`task.retried` records the plan. Calls answered before the cut replay as usual. Later ones lose
their addresses, and are reused if the code makes them again (see `replay.unmatched`). Their effects
are marked unseen until then, so none is sent twice. A failed child that the task joined is retried
in the same commit.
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
from ledger.store.preconditions import Precondition, always
from workers.engine.replay import unseen
from workers.engine.replay.history import History
from workers.engine.replay.recorded_calls import RecordedCall, is_timeout
from workers.engine.tasks import waits
from workers.engine.tasks.undoing import UndoScope
from workers.engine.work import relatives


@dataclass
class RetryPlan:
    """`seq` is the cut: the first event that the code need no longer agree with."""

    seq: int
    again: set[RecordedCall] = field(default_factory=set)
    children: list[UUID] = field(default_factory=list)
    """The failed children that are retried too."""
    redoes: bool = False
    """Whether it makes a call again because that call's effect was undone."""


def load(task: UUID) -> History:
    history = History(task)
    history.load(whole=True)
    return history


def failure(task: UUID) -> int | None:
    """The seq of the event at which the task last failed."""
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
    planned = RetryPlan(end)
    for record in (records[address] for address in addresses if address in records):
        answer = history.answer(record.address)
        failed = isinstance(answer, Raise) and answer.code != ResultNotStored.code
        failed_a_check = record.kind == "step" and not isinstance(answer, Raise)
        if failed or failed_a_check or record.name == "timer":
            _try_again(planned, record, record.order)
    redone = _redo_undone(planned, history)
    for child in _failed_children(history, addresses):
        _rejoin(planned, history, child, redone)
    return planned


def _try_again(planned: RetryPlan, record: RecordedCall, seq: int) -> None:
    planned.again.add(record)
    planned.seq = min(planned.seq, seq)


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


def _redo_undone(planned: RetryPlan, history: History) -> set[UUID]:
    """Plan to redo what compensation has undone. Returns the ids of those effects and children."""
    task, records = history.current().task, history.replay.records.values()
    # Several calls hold one effect if the later ones got its result, as through a business key.
    held: dict[UUID, list[RecordedCall]] = {}
    for record in records:
        if id := relatives.held_by(task, record.facts):
            held.setdefault(id, []).append(record)
    family = UndoScope(task, history.fork_cache).tasks

    def child_behind(id: UUID) -> UUID:
        """This task's own child that is that task, or is its ancestor."""
        return next(one for one in (*family[id].lineage, id) if one in family and one != task.id)

    # Effects that a failed child undid by itself are left to that child's own retry.
    undone = Q(task=task.id) | Q(id__in=held) | Q(task__in=family, undoer=task.id)
    redone = set()
    for effect in Intent.objects.filter(undone, compensation__in=("started", "done")):
        is_own = effect.id in held or effect.task == task.id
        redone.add(id := effect.id if is_own else child_behind(effect.task))
        if id not in held and _is_in_saved_state(task, id, effect):
            raise Conflict(
                "would_repeat",
                f"Its call of {effect.tool} was undone, but the state that it saved later counts "
                "on that call. Fork from an event before it.",
            )
    if task.cause:  # It was wound up, which cancelled the descendants that had not ended.
        cancelled = (t for t in family.values() if t.ended == "cancelled" and t.id != task.id)
        wound_up_at = reading.event(task.id, blamed(task)[0]).header.at
        redone |= {child_behind(t.id) for t in cancelled if t.status_at >= wound_up_at}
    for id in redone & held.keys():
        _refuse_if_it_fell_back(id, [t.id for t in family.values() if id in (*t.lineage, t.id)])
        for record in held[id]:
            _try_again(planned, record, record.began)
        planned.redoes = True
    return redone


def _refuse_if_it_fell_back(child: UUID, tasks: list[UUID]) -> None:
    """Refuse to start a child anew if it handled an error, such as a declined card, and then acted.

    The new child would try the failed call again. If that now worked, both its effect and the
    fallback's would stand. `tasks` are the child and its descendants.
    """
    errors = (f.StepFailed, f.IntentFailed, f.IntentRejected, f.CallRefused, f.TaskFailed)
    timeouts = (f.TimerFired, f.SignalsTaken, f.QuestionClosed)
    times = []
    for task in tasks:
        for event in reading.events_of(task, [kind.TYPE for kind in errors + timeouts]):
            match event.facts:
                case f.StepFailed(retry_at=retry_at) if retry_at:
                    pass  # The code never saw this one.
                case f.TimerFired(address=address) if not is_timeout(address):
                    pass
                case f.SignalsTaken(name=name, ids=ids) if ids or name != "wait_for_signal":
                    pass
                case _:
                    times.append(event.header.at)
    effects = Intent.objects.filter(task__in=tasks, undoes=None, result__isnull=False)
    standing = effects.exclude(compensation="done").exclude(status="reversed")
    if times and (fallback := standing.filter(created_at__gte=min(times)).first()):
        raise Conflict(
            "would_repeat",
            f"Its child, task {child}, would have to start anew, and might then take another path. "
            f"It called {fallback.tool} after an error or a timeout, and that was not undone. If "
            "both may happen, fork from an event before the child started.",
        )


def _is_in_saved_state(task: TaskState, id: UUID, effect: Intent) -> bool:
    """Whether the effect, or the child with this id, is from before the last continuation."""
    address = effect.address
    if effect.id != id:
        started = (event.facts for event in reading.events_of(task.id, [f.ChildStarted.TYPE]))
        own = (s.address for s in started if isinstance(s, f.ChildStarted) and s.child == id)
        address = next(own, "0/")  # A fork has no such event for a child that it inherited.
    return int(address.partition("/")[0]) < task.continuation


def _failed_children(history: History, addresses: tuple[str, ...]) -> list[UUID]:
    task = history.current().task
    prefix, records = CHILD_ADDRESS_PREFIX, history.replay.records.values()
    named = [address.removeprefix(prefix) for address in addresses if address.startswith(prefix)]
    joins = [record for record in records if (record.kind, record.name) == ("operation", "join")]
    if not addresses and task.outcome:  # Format 1 names the child only in the error's message.
        error = codec.plain(history.part(task.outcome))
        is_childs = isinstance(error, dict) and error.get("type") == ChildFailed.__name__
        named = error["message"].split()[2:3] if is_childs else []
    found = (child for join in joins for child in unseen.joined(history, join))
    return list(dict.fromkeys(child for child in found if str(child) in named))


def _rejoin(planned: RetryPlan, history: History, id: UUID, redone: set[UUID]) -> None:
    """Plan to join a failed child again, and either to retry it or to spawn a new one."""
    task, child = history.current().task, relatives.state_of(id)
    fork = relatives.successor(id) if child.ended == "failed" else None
    was_stopped = (fork or child).ended in ("cancelled", "killed")
    for record in history.replay.records.values():
        if record.kind != "operation":
            continue
        if record.name == "join" and id in unseen.joined(history, record):
            _try_again(planned, record, record.order)
        elif record.name == "spawn" and relatives.held_by(task, record.facts) == id:
            inherited = child.parent != task.id and child.ended == "failed"
            if id in redone or inherited or was_stopped:
                _try_again(planned, record, record.began)
    if id in redone or was_stopped or child.ended != "failed" or child.parent != task.id:
        return
    if fork is None:
        planned.children.append(id)
    elif fork.ended != "completed":
        message = f"Task {fork.id} has taken up the work of its failed child, and is {fork.status}."
        raise Conflict("unsettled", f"{message} Retry this task once that one has completed.")


def retry(
    history: History,
    actor: str,
    reason: str,
    receipt: UUID | None = None,
    precondition: Precondition[TaskState] = always,
) -> None:
    """Retry the task. A second request with the same `receipt` does nothing."""

    def decide(draft: TaskDraft) -> None:
        earlier = reading.events_of(history.task, [f.TaskRetried.TYPE]) if receipt else []
        if not any(getattr(event.facts, "receipt", None) == receipt for event in earlier):
            precondition(draft.state.task)
            _retry(draft, history, reason, receipt)

    writer.append(history, actor, decide)


def _retry(draft: TaskDraft, history: History, reason: str, receipt: UUID | None) -> None:
    planned, task, replay = plan(history), draft.state.task, history.replay
    if key := task.case and cases.Case.of(history.part(task.case)).key:
        if other := cases.live(task.agent, key).first():
            message = f"Task {other.id} has taken this task's key since it failed."
            advice = "Retry it once that task has ended, or give one of them another key."
            raise Conflict("key_in_use", f"{message} {advice}")
        cases.claim(draft, key)
    again = tuple(sorted(record.address for record in planned.again))
    draft.add(f.TaskRetried(seq=planned.seq, addresses=again, receipt=receipt), reason=text(reason))
    kept, _ = replay.split(planned.seq, again, history.current())
    # Calls that lose their addresses become unseen. Marks that were made after the cut are undone.
    seen = [r for r in kept.values() if not r.lost_at or r.lost_at >= planned.seq]
    displaced = [r for a, r in replay.records.items() if a not in kept and "/undo-" not in a]
    effects = [record for record in displaced if record.name != "join"]
    still_seen = [relatives.held_by(task, record.facts) for record in seen]
    unseen.mark(draft, history, effects, seen=False, but=still_seen)
    unseen.mark(draft, history, [record for record in seen if record.lost_at], seen=True)
    for child in planned.children:
        draft.in_transaction(functools.partial(_retry_child, child, task.id))
    if task.lane:
        _wait_for_turn(draft)
    if task.parent:
        told, parent = f.ChildRetried(child=task.id), writer.FromTables(task.parent)
        draft.in_transaction(
            lambda: writer.append(parent, f"task:{task.id}", lambda d: d.add(told))
        )


def _wait_for_turn(draft: TaskDraft) -> None:
    """Wait if the task's ordering group has another unfinished task."""
    task = draft.state.task
    others = Task.objects.filter(lane=task.lane, ended=None).exclude(id=task.id)
    if was_busy := others.exists():
        draft.add(f.TaskSuspended(waits=(waits.TURN,)))

    def check_again() -> None:
        assert task.lane
        lock(task.lane)
        if others.exists() != was_busy:
            raise Outdated

    draft.in_transaction(check_again)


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
