"""Marks effects and children as unseen or seen. `workers.engine.work` says what the marks do."""

from collections.abc import Callable, Iterable
from uuid import UUID

from counterfoil import codec
from counterfoil.protocol import Operation
from ledger.format import facts as f
from ledger.models import Intent, Task
from ledger.store import writer
from ledger.store.draft import TaskDraft
from workers.engine.replay.history import History
from workers.engine.replay.recorded_calls import RecordedCall
from workers.engine.work import relatives


def lose(draft: TaskDraft, history: History, operation: Operation) -> None:
    """Record the calls of a branch that was cancelled, or whose results the code never read."""
    lost = history.replay.newly_lost(operation)
    draft.add(f.CallsLost(address=operation.address, calls=tuple(r.address for r in lost)))
    task, first = draft.state.task, min(record.began for record in lost)
    # A fork may have inherited the same result at a later call too. That effect stays seen.
    seen_later = {
        relatives.held_by(task, record.facts)
        for record in (history.replay.records.values() if relatives.is_fork(task) else ())
        if record.began > first and record.kind == "tool" and not record.lost_at
        if record not in lost
    }
    mark(draft, history, lost, seen=False, but=seen_later)


def mark(
    draft: TaskDraft,
    history: History,
    records: Iterable[RecordedCall],
    *,
    seen: bool,
    but: Iterable[UUID | None] = (),
) -> None:
    """Mark the effects and children that these calls stand for, except the ids in `but`."""
    task, done = draft.state.task, {None, *but}
    for record in records:
        if record.kind == "operation" and record.name == "join":
            mark_children(draft, joined(history, record), seen=seen)
        elif (held := relatives.held_by(task, record.facts)) not in done and held:
            done.add(held)
            if record.kind == "tool":
                mark_effect(draft, held, seen=seen)
            else:
                mark_children(draft, [held], seen=seen)


def joined(history: History, join: RecordedCall) -> list[UUID]:
    return [UUID(id) for id in codec.plain(history.part(join.arguments))["tasks"]]


def mark_children(draft: TaskDraft, children: Iterable[UUID], *, seen: bool) -> None:
    """A child that failed or was stopped stays unseen, even after its parent has joined it."""
    rows = Task.objects.filter(id__in=children, source=draft.state.task.id)
    changed = rows.filter(unseen_since__isnull=not seen)
    changed = changed.exclude(ended__in=("failed", "cancelled", "killed"))
    facts = f.TaskSeen() if seen else f.TaskUnseen()
    for child in changed.values_list("id", flat=True):
        _append_too(draft, writer.FromTables(child), lambda theirs: theirs.add(facts))


def mark_effect(draft: TaskDraft, id: UUID, *, seen: bool) -> None:
    task = draft.state.task.id
    facts = (f.IntentSeen if seen else f.IntentUnseen)(intent=id, task=task)

    def decide(theirs: TaskDraft) -> None:
        effect = theirs.state.intents[id]
        sees = (effect.seen_by or {}).get(task, True if effect.task == task else None)
        # A call that is still open is marked too, since it may yet have its effect.
        if sees != seen and (effect.is_open or effect.result):
            theirs.add(facts)

    if id in draft.state.intents:
        decide(draft)
    else:
        owner = Intent.objects.values_list("task", flat=True).get(id=id)
        _append_too(draft, writer.FromTables(owner, id), decide)


def _append_too(
    draft: TaskDraft, source: writer.FromTables, decide: Callable[[TaskDraft], object]
) -> None:
    actor = f"task:{draft.state.task.id}"
    draft.in_transaction(lambda: writer.append(source, actor, decide))
