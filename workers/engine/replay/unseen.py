"""Records which effects a task has lost sight of, and gives a call its twin's result."""

import functools
from collections.abc import Callable, Iterable
from uuid import UUID

from counterfoil import codec
from counterfoil.protocol import Operation, ToolCall
from ledger.format import facts as f
from ledger.format.state import IntentState
from ledger.models import Intent, Task
from ledger.store import reading, writer
from ledger.store.database import lock, query
from ledger.store.draft import Outdated, TaskDraft, text
from workers.engine.replay.history import History
from workers.engine.replay.recorded_calls import RecordedCall
from workers.engine.work import relatives

# The lock makes an undoing that starts now wait, and then find this task among the followers.
_COMPENSATION = "SELECT compensation FROM ledger_intent WHERE id = %(intent)s FOR SHARE"


def lose(draft: TaskDraft, history: History, operation: Operation) -> None:
    """The code says that a branch was cancelled, or that its results went unread."""
    lost = history.replay.newly_lost(operation)
    draft.add(f.CallsLost(address=operation.address, calls=tuple(r.address for r in lost)))
    task, first = draft.state.task, min(record.began for record in lost)
    # A fork replays the loss of an effect whose result it also inherited at a later call.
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
    """Say whether the task sees the effects and the children that these calls of its stand for."""
    task, done = draft.state.task, {None, *but}
    for record in records:
        if record.kind == "operation" and record.name == "join":
            mark_children(draft, joined(history, record), seen=seen)
        elif (held := relatives.held_by(task, record.facts)) not in done and held:
            done.add(held)
            if record.kind == "tool":
                _mark_effect(draft, held, seen=seen)
            else:
                mark_children(draft, [held], seen=seen)


def joined(history: History, join: RecordedCall) -> list[UUID]:
    return [UUID(id) for id in codec.plain(history.part(join.arguments))["tasks"]]


def mark_children(draft: TaskDraft, children: Iterable[UUID], *, seen: bool) -> None:
    """What a child did before it failed stays unseen, whoever hears of the failure."""
    rows = Task.objects.filter(id__in=children, source=draft.state.task.id)
    changed = rows.filter(unseen_since__isnull=not seen)
    changed = changed.exclude(ended__in=("failed", "cancelled", "killed"))
    facts = f.TaskSeen() if seen else f.TaskUnseen()
    for child in changed.values_list("id", flat=True):
        source = writer.FromTables(child)
        draft.in_transaction(
            functools.partial(writer.append, source, _as(draft), lambda d: d.add(facts))
        )


def _mark_effect(draft: TaskDraft, id: UUID, *, seen: bool) -> None:
    task = draft.state.task.id
    facts = (f.IntentSeen if seen else f.IntentUnseen)(intent=id, task=task)

    def decide(theirs: TaskDraft) -> None:
        effect = theirs.state.intents[id]
        sees = (effect.sight or {}).get(task, True if effect.task == task else None)
        # A call that is still open is marked too, since it may yet have its effect.
        if sees != seen and (effect.is_open or effect.result):
            theirs.add(facts)

    about(draft, id, decide)


def about(draft: TaskDraft, intent: UUID, decide: Callable[[TaskDraft], object]) -> None:
    """Add to whichever chain has this intent, in the same commit as the draft."""
    if intent in draft.state.intents:
        decide(draft)
        return
    source = writer.FromTables(Intent.objects.values_list("task", flat=True).get(id=intent), intent)
    draft.in_transaction(functools.partial(writer.append, source, _as(draft), decide))


def _as(draft: TaskDraft) -> str:
    return f"task:{draft.state.task.id}"


def find_twin(draft: TaskDraft, history: History, call: ToolCall) -> IntentState | None:
    """The effect that this call would repeat. The draft commits only if that is still so."""
    caller = draft.state.task
    search = history.twins.find(caller, call)

    def is_still_so() -> None:
        assert search.shared
        lock(search.shared)
        now = history.twins.find(caller, call).twin
        # A twin in the caller's own chain is safe already: the chain has not moved.
        if now != search.twin and not (search.twin and search.twin.id in draft.base.intents):
            raise Outdated

    if search.shared:
        draft.in_transaction(is_still_so)
    return search.twin


def take_result(draft: TaskDraft, call: ToolCall, twin: IntentState) -> None:
    """The call is not sent. Its twin has ended, with an effect."""
    assert twin.result and twin.form
    wanted = {(twin.task, part) for part in (twin.requested, twin.arguments, twin.result)}
    stored: dict[str, bytes] = {}
    readable = reading.values(wanted, stored, secrets=True)
    if reading.erased([place for place in wanted if place[1] not in readable], stored):
        _refuse_for_erasure(draft, call, twin)
        return
    reading.part(twin.task, twin.arguments, stored, secrets=True)  # It raises if that is damaged.
    result = reading.part(twin.task, twin.result, stored, secrets=True)
    same = f.CallDeduplicated(
        address=call.address,
        name=call.name,
        first_task=twin.task,
        first_intent=twin.id,
        form=twin.form,
        why="unseen",
    )
    draft.secrets.learn(stored.values())
    draft.add(same, arguments=draft.hide(call.arguments, call.secret), result=result)
    if twin.form != "described":
        _mark_effect(draft, twin.id, seen=True)
    rely_on(draft, twin)


def _refuse_for_erasure(draft: TaskDraft, call: ToolCall, twin: IntentState) -> None:
    refused = f.CallRefused(address=call.address, name=call.name, code="key_conflict")
    reason = (
        f"Tool {call.name} did not run: it may repeat a call that this work made in task "
        f"{twin.task}, whose record has been erased. If it should happen, start a new task."
    )
    draft.add(refused, arguments=draft.hide(call.arguments, call.secret), reason=text(reason))


def rely_on(draft: TaskDraft, effect: IntentState) -> None:
    """The draft commits only if no task has begun to undo the effect."""

    def still_stands() -> None:
        if query(_COMPENSATION, {"intent": effect.id}) != [("possible",)]:
            raise Outdated

    if effect.compensation == "possible":
        draft.in_transaction(still_stands)
