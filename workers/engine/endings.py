"""How a task ends, at once or after being wound up, and who else must hear of it."""

import functools
import logging
from typing import Literal

from approvals import questions
from ledger import writer
from ledger.draft import TaskDraft, text
from ledger.errors import NotFound
from ledger.models import Intent
from ledger.pure import facts as f
from ledger.pure.events import Damaged
from ledger.pure.state import IntentState, TaskState
from workers.engine import lanes
from workers.engine.intents import outcomes, recovery

log = logging.getLogger(__name__)


def end(draft: TaskDraft, facts: f.Facts, **parts: bytes | None) -> None:
    draft.add(facts, ref=None, **parts)
    _close_what_is_open(draft)
    task = draft.state.task
    if task.parent:
        draft.together(functools.partial(_tell_parent, task))
    if task.lane:
        draft.together(functools.partial(lanes.pass_turn, task))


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
    effects = Intent.objects.filter(task=task.id, status="succeeded", compensation="possible")
    if not (task.worker or task.children or draft.state.open_intents() or effects.exists()):
        _end_wound_up(draft)


def next_to_undo(draft: TaskDraft) -> IntentState | None:
    """The latest effect that is still to be undone. With none, the task now waits or has ended."""
    state = draft.state
    waits = [f.Wait(kind="intent", intent=i.id) for i in state.open_intents() if not i.undoes]
    if waits or state.task.children:
        draft.add(f.TaskSuspended(waits=tuple(waits) or (f.Wait(kind="children"),)))
        return None
    effects = [
        intent
        for intent in state.intents.values()
        if intent.status == "succeeded" and intent.compensation in ("possible", "started")
    ]
    if not effects:
        _end_wound_up(draft)
        return None
    latest = max(effects, key=lambda i: (i.compensation == "started", i.status_at, i.seq))
    if latest.compensation == "possible":
        draft.add(f.CompensationStarted(intent=latest.id))
    return latest


def _end_wound_up(draft: TaskDraft) -> None:
    task = draft.state.task
    if task.unwinding == "failed":
        assert task.cause
        end(draft, f.TaskFailed(parts={"error": task.cause}))
    else:
        end(draft, f.TaskCancelled(parts={"reason": task.cause} if task.cause else {}))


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
