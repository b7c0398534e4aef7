"""Ends a task, and tells its parent. Winding up is ending it after undoing its effects."""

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
from workers.engine.tasks import undoing
from workers.engine.tasks.undoing import UndoQueue
from workers.engine.tasks.waits import pass_turn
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
        draft.in_transaction(functools.partial(pass_turn, task))


def kill(draft: TaskDraft, reason: str) -> None:
    """End the task now, and undo nothing. A call in flight is put in doubt, and settled later."""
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
    if task.worker or task.children or draft.state.open_intents() or _still_running(task):
        return
    scope = undoing.UndoScope(task, relatives.ForkCache())
    if all(scope.why_it_stands(effect) for effect in scope.effects()):
        _end_wound_up(draft)


def next_to_undo(draft: TaskDraft, effects: UndoQueue) -> IntentState | None:
    """The latest effect that is still to be undone. If none can be, suspend or end the task."""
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
    """A descendant that has not ended, even if its own parent has."""
    return relatives.descendants([task]).filter(ended=None).values_list("id", flat=True).first()


def _end_wound_up(draft: TaskDraft) -> None:
    task = draft.state.task
    # If an ancestor is being wound up, it lists what was not undone for the whole family.
    listed_above = task.lineage and relatives.ancestors(task).exclude(unwinding=None).exists()
    not_done = None if listed_above else undoing.UndoScope(task, relatives.ForkCache()).not_undone()
    if task.unwinding == "failed":
        assert task.cause
        end(draft, f.TaskFailed(parts={"error": task.cause}), not_done=not_done)
    else:
        reason = {"reason": task.cause} if task.cause else {}
        end(draft, f.TaskCancelled(parts=reason), not_done=not_done)


def abandon_what_is_open(draft: TaskDraft) -> None:
    """Abandon the open calls when the agent continues, since no code waits for them any more."""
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
    """Wake the ancestors that wait for every descendant. Only a parent gets `child.ended`."""

    def wake(draft: TaskDraft) -> None:
        waits = draft.state.task.waits
        # A running ancestor gets the event too, so that it cannot suspend on an outdated read.
        if draft.state.task.worker or f.Wait(kind="children", task=descendant.id) in waits:
            draft.add(f.TaskWoken(descendant=descendant.id))

    winding_up = relatives.ancestors(descendant).exclude(unwinding=None)
    for id in winding_up.exclude(id=descendant.lineage[-1]).values_list("id", flat=True):
        writer.append(writer.FromTables(id), f"task:{descendant.id}", wake)
