"""How a task ends, at once or after being wound up, and who else must hear of it."""

import functools
import logging
from typing import Literal
from uuid import UUID

from approvals import questions
from ledger.errors import NotFound
from ledger.format import facts as f
from ledger.format.events import Damaged
from ledger.format.state import IntentState, TaskState
from ledger.store import writer
from ledger.store.draft import TaskDraft, text
from workers.engine.intents import outcomes, recovery
from workers.engine.tasks import ordering, undoing
from workers.engine.tasks.undoing import UndoQueue
from workers.engine.work import relatives

log = logging.getLogger(__name__)


def end(draft: TaskDraft, facts: f.Facts, **parts: bytes | None) -> None:
    draft.add(facts, ref=None, **parts)
    _close_what_is_open(draft)
    task = draft.state.task
    if task.parent:
        draft.in_transaction(functools.partial(_tell_parent, task))
    if task.lineage[1:]:
        draft.in_transaction(functools.partial(_tell_those_winding_up, task))
    if task.lane:
        draft.in_transaction(functools.partial(ordering.pass_turn, task))


def kill(draft: TaskDraft, reason: str) -> None:
    """A call in flight becomes doubt, which outlives the task. Nothing is compensated."""
    end(draft, f.TaskKilled(), reason=text(reason))


def wind_up(
    draft: TaskDraft,
    ending: Literal["cancelled", "failed"],
    addresses: tuple[str, ...] = (),
    **cause: bytes | None,
) -> None:
    """Run no more of the agent. The task ends here too, unless there is anything to wait for."""
    draft.add(f.TaskUnwinding(ending=ending, addresses=addresses), ref=None, **cause)
    _close_what_is_open(draft)
    task = draft.state.task
    busy = task.worker or task.children or draft.state.open_intents() or _still_running(task)
    if not (busy or undoing.has_work(task)):
        _end_wound_up(draft)


def next_to_undo(draft: TaskDraft, effects: UndoQueue) -> IntentState | None:
    """The latest effect that is still to be undone. With none, the task now waits or has ended."""
    state = draft.state
    waits = [f.Wait(kind="intent", intent=i.id) for i in state.open_intents() if not i.undoes]
    if not waits and state.task.children:
        waits = [f.Wait(kind="children")]
    if not waits and (descendant := _still_running(state.task)):
        waits = [f.Wait(kind="children", task=descendant)]
    if waits:
        draft.add(f.TaskSuspended(waits=tuple(waits)))
        return None
    if (effect := effects.begin_next(draft)) is None:
        _end_wound_up(draft)
    return effect


def _still_running(task: TaskState) -> UUID | None:
    """A descendant that has not ended. Its own parent may have."""
    return relatives.descendants([task]).filter(ended=None).values_list("id", flat=True).first()


def _end_wound_up(draft: TaskDraft) -> None:
    task = draft.state.task
    # An ancestor that is being wound up lists what stands for all of its family, once.
    listed_above = task.lineage and relatives.ancestors(task).exclude(unwinding=None).exists()
    standing = None if listed_above else undoing.UndoScope(task, relatives.ForkCache()).standing()
    if task.unwinding == "failed":
        assert task.cause
        end(draft, f.TaskFailed(parts={"error": task.cause}), not_done=standing)
    else:
        reason = {"reason": task.cause} if task.cause else {}
        end(draft, f.TaskCancelled(parts=reason), not_done=standing)


def abandon_what_is_open(draft: TaskDraft) -> None:
    """The pass that made these calls is over, so no code is left that could take them further."""
    for intent in draft.state.open_intents():
        if not intent.abandoned:
            draft.add(f.IntentAbandoned(intent=intent.id))
    _close_what_is_open(draft)


def _close_what_is_open(draft: TaskDraft) -> None:
    for question in list(draft.state.questions.values()):
        questions.close(draft, question, "withdrawn")
    for intent in draft.state.open_intents():
        for attempt in intent.attempts_in("in_flight") if draft.state.task.ended else ():
            outcomes.doubt(draft, intent.id, attempt, "killed", stopped=False)
        recovery.advance(draft, intent.id)


def _tell_parent(child: TaskState) -> None:
    assert child.parent
    assert child.ended
    ended = f.ChildEnded(child=child.id, status=child.ended)
    try:
        writer.append(writer.FromTables(child.parent), f"task:{child.id}", lambda d: d.add(ended))
    except (Damaged, NotFound):
        log.exception("Task %s could not tell its damaged parent that it has ended.", child.id)


def _tell_those_winding_up(descendant: TaskState) -> None:
    """They wait for every descendant, and only its parent hears of its end in the usual way."""

    def wake(draft: TaskDraft) -> None:
        waits = draft.state.task.waits
        # One that is running gets the event too, so that it cannot suspend on what it read before.
        if draft.state.task.worker or f.Wait(kind="children", task=descendant.id) in waits:
            draft.add(f.TaskWoken(descendant=descendant.id))

    above = (
        relatives.ancestors(descendant).exclude(unwinding=None).exclude(id=descendant.lineage[-1])
    )
    for id in above.values_list("id", flat=True):
        writer.append(writer.FromTables(id), f"task:{descendant.id}", wake)
