"""The fold: the one definition of what events mean.

It decides nothing. Choices such as when to retry are made before an event is written and are
recorded in it, so old events keep their meaning when those rules change. It does refuse an event
that would break a promise, whether that is about to be written or is read back.
"""

import functools
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, get_args

from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged, Event
from ledger.format.fold import intents, messaging
from ledger.format.fold.invariants import Impossible, expect
from ledger.format.records import replace
from ledger.format.state import State, TaskState, TaskStatus, WaitingFor

_MILLISECOND = timedelta(milliseconds=1)
_SHOWN_FIRST = get_args(WaitingFor)


def step(state: State | None, event: Event) -> State:
    """The state after one more event. A state that is given is changed in place."""
    if state is None:
        return _begin(event)
    _apply(state, event)
    return state


def _begin(event: Event) -> State:
    header, facts = event.header, event.facts
    if not (isinstance(facts, f.TaskCreated) and header.task and header.agent):
        raise Damaged(header.task or SYSTEM, header.seq, "meaning", "it does not create a task")
    requesters = (header.actor, facts.on_behalf_of, *facts.requesters)
    task = TaskState(
        id=header.task,
        agent=header.agent,
        version=facts.version,
        starter=header.actor,
        input=facts.parts["input"],
        created_at=header.at,
        status_at=header.at,
        last_at=header.at,
        saved=facts.parts["input"],
        state_version=facts.state_version,
        continuation=facts.continuation,
        budget=facts.budget,
        on_behalf_of=facts.on_behalf_of,
        requesters=tuple(dict.fromkeys(r for r in requesters if r and not r.startswith("task:"))),
        origin=facts.origin,
        source=facts.origin.task if facts.origin else None,
        lineage=facts.lineage,
        root=facts.lineage[0] if facts.lineage else None,
        hops=facts.hops,
        lane=facts.lane,
        position=facts.position,
        remote=facts.remote,
        format=facts.format,
    )
    state = State(task)
    state.task = _summarise(state, task, event, {})
    return state


def _apply(state: State, event: Event) -> None:
    facts, task = event.facts, state.task
    kind = _kind(type(facts))
    use = _use(task, event, kind)
    if task.erased_at and facts.parts:
        task = replace(task, erased_at=None)
    try:
        if kind.of_intent:
            intents.apply(state, event, facts)  # type: ignore[arg-type]
            if type(facts) is f.IntentUnseen or _result_was_not_stored(state, facts):
                task = replace(task, has_unseen=True)
        elif kind.together:
            task = messaging.apply(state, task, event, facts)  # type: ignore[arg-type]
        elif type(facts) is f.PartsErased:
            task = _erase(state, task, event, facts)
        elif kind.of_task:
            task = _change(task, facts, event.header.at)
    except Impossible as error:
        detail = f"{event.header.type} cannot happen here, since {error}"
        raise Damaged(state.task.id, event.header.seq, "meaning", detail) from None
    state.task = _summarise(state, task, event, use)


def _result_was_not_stored(state: State, facts: f.Facts) -> bool:
    if isinstance(facts, f.IntentSucceeded | f.AttemptSucceeded):
        return state.intents[facts.intent].form == "described"
    return False


@dataclass(frozen=True, slots=True)
class _Kind:
    """What a type of event does, worked out once and not for each event."""

    of_intent: bool
    together: bool
    of_task: bool
    is_call: bool
    """If it has arguments."""
    counts_as_call: bool
    is_progress: bool
    is_setback: bool


@functools.cache
def _kind(type: type[f.Facts]) -> _Kind:
    setbacks = f.StepFailed | f.HookFailed | f.AttemptFailed | f.IntentFailed | f.IntentRejected
    progress = f.Answered | f.IntentCreated | f.IntentSucceeded | f.TaskContinued
    return _Kind(
        of_intent=issubclass(type, f.IntentFacts),
        together=issubclass(type, messaging.Facts),
        of_task=not issubclass(type, f.CallFacts | f.MarkerFacts | f.ItemFacts),
        is_call=issubclass(type, f.CallFacts | f.IntentCreated) and type is not f.CallInherited,
        counts_as_call=issubclass(type, f.TaskContinued | f.NoteRecorded),
        is_progress=issubclass(type, progress),
        is_setback=issubclass(type, setbacks),
    )


def _use(task: TaskState, event: Event, kind: _Kind) -> dict[str, Any]:
    """What the event adds to the task's use of its budget, and whether it is progress."""
    facts, now = event.facts, event.header.at
    use: dict[str, Any] = {}
    unknown = type(facts) is f.LeaseLost and facts.cause != "timeout"
    if task.worker and now > task.last_at and not unknown:  # Nobody knows when a lost one last ran.
        use["running_ms"] = task.running_ms + round((now - task.last_at) / _MILLISECOND)
    if type(facts) is f.ModelReplied:
        use["tokens"] = task.tokens + facts.input_tokens + facts.output_tokens
        use["cost_nanos"] = task.cost_nanos + (facts.cost_nanos or 0)
    if kind.counts_as_call or (kind.is_call and "arguments" in facts.parts):
        use["calls"] = task.calls + 1
    if kind.is_progress and (task.crashes or task.retrying_since):
        use["crashes"], use["retrying_since"] = 0, None
    elif kind.is_setback:
        again = (
            not task.ended if type(facts) is f.AttemptFailed else getattr(facts, "retry_at", None)
        )
        use["retrying_since"] = (task.retrying_since or now) if again else None
    return use


def _change(task: TaskState, facts: f.Facts, now: datetime) -> TaskState:
    match facts:
        case f.TaskSummoned():
            return task
        case f.TaskForked():
            return replace(task, has_unseen=True)
        case f.TaskUnseen():
            return replace(task, unseen_since=task.unseen_since or now)
        case f.TaskSeen():
            return replace(task, unseen_since=None)
        case f.TaskRetried():
            expect(task.ended == "failed", "the task has not failed")
            task = replace(task, ended=None, outcome=None, cause=None, not_done=None)
            return replace(task, flagged=False, crashes=0, retries=task.retries + 1)
        case f.BudgetRaised():  # Its children may outlive it.
            return replace(task, budget=facts.budget)
        case f.CaseChanged():
            return replace(task, case=facts.parts["case"], due_at=facts.due_at)
        case f.TaskAcknowledged():
            expect(task.flagged, "the task has nothing to acknowledge")
            return replace(task, flagged=False)
        case f.ResultJudged():
            expect(task.ended == "completed", "the task has no result")
            return replace(task, judged_right=facts.right)
    expect(task.ended is None, "the task has ended")
    match facts:
        case f.TaskClaimed():
            expect(task.worker is None, "another worker holds the task")
            expect(facts.epoch == task.epoch + 1, "the epoch must rise by one")
            version = facts.version or task.version
            return replace(task, worker=facts.worker, epoch=facts.epoch, waits=(), version=version)
        case f.TaskContinued():
            expect(facts.continuation == task.continuation + 1, "it is not the next one")
            numbers = {"continuation": facts.continuation, "state_version": facts.state_version}
            return replace(task, saved=facts.parts["state"], **numbers)  # type: ignore[arg-type]
        case f.TaskSuspended():
            return replace(task, worker=None, waits=facts.waits)
        case f.TaskReleased():
            return replace(task, worker=None)
        case f.LeaseLost():
            blameless = facts.cause == "shutdown" or facts.address is not None
            return replace(task, worker=None, crashes=task.crashes + (not blameless))
        case f.TaskWoken():
            return replace(task, waits=())
        case f.TaskPaused():
            return replace(task, paused=True)
        case f.TaskResumed():
            return replace(task, paused=False, blocked=None, outcome=None, crashes=0)
        case f.TaskBlocked():
            detail = facts.parts.get("detail")
            return replace(task, worker=None, waits=(), blocked=facts.why, outcome=detail)
        case f.TaskUnwinding():
            expect(task.unwinding is None, "it is already being wound up")
            cause = facts.parts.get("error") or facts.parts.get("reason")
            task = replace(task, paused=False, blocked=None, outcome=None, crashes=0)
            return replace(task, unwinding=facts.ending, cause=cause, waits=())
        case f.TaskCompleted():
            expect(task.unwinding is None, "it is being wound up")
            return _end(task, "completed", facts, "result", now)
        case f.TaskFailed():
            return _end(task, "failed", facts, "error", now)
        case f.TaskCancelled():
            return _end(task, "cancelled", facts, "reason", now)
        case f.TaskKilled():
            return _end(task, "killed", facts, "reason", now)
    raise Impossible("it is no event of a running task")


def _erase(state: State, task: TaskState, event: Event, facts: f.PartsErased) -> TaskState:
    expect(task.ended and not state.open_intents(), "the task is unfinished or in doubt")
    if facts.only is not None:
        return task
    return replace(task, erased_at=event.header.at, case=facts.parts.get("case"))


def _end(
    task: TaskState, ending: f.Ending, facts: f.Facts, outcome: str, now: datetime
) -> TaskState:
    """`outcome` names the part that says how it ended."""
    not_done = facts.parts.get("not_done")
    flagged = ending == "failed" or bool(not_done) or (ending == "completed" and task.unread > 0)
    task = replace(task, worker=None, waits=(), paused=False, blocked=None, unwinding=None)
    if task.parent and ending != "completed":
        task = replace(task, unseen_since=task.unseen_since or now)
    return replace(
        task,
        ended=ending,
        outcome=facts.parts.get(outcome),
        not_done=not_done,
        flagged=flagged,
        retrying_since=None,
    )


def _summarise(state: State, task: TaskState, event: Event, changes: dict[str, Any]) -> TaskState:
    """Work out the columns that follow from the others: the status, and when it can be claimed."""
    now = event.header.at
    status: TaskStatus
    ready_at = waiting_for = None
    if task.ended:
        status = task.ended
    elif task.blocked:
        status = "blocked"
    elif task.paused:
        status = "paused"
    elif task.worker:
        status = "running"
    else:
        waits = [_look_at(state, wait, now) for wait in task.waits]
        ready_at = min((due for _, due in waits if due), default=None) if waits else now
        if ready_at and ready_at <= now:
            status, ready_at = "queued", min(task.ready_at or now, now)  # It keeps its turn.
        else:
            status, waiting_for = "waiting", min((w for w, _ in waits), key=_SHOWN_FIRST.index)
    changes["seq"], changes["head"] = event.header.seq, event.hash
    if now > task.last_at:
        changes["last_at"] = now
    summoned = type(event.facts) is f.TaskSummoned
    if summoned or task.summoned or not status == task.status == "running":
        changes.update(
            status=status,
            status_at=task.status_at if status == task.status else now,
            ready_at=ready_at,
            summoned=summoned,
            waiting_for=waiting_for,
            held_up=status == "waiting" and any(w.kind in ("key", "stop") for w in task.waits),
        )
    return replace(task, **changes)


def _look_at(state: State, wait: f.Wait, now: datetime) -> tuple[WaitingFor, datetime | None]:
    """What the wait is for just now, and when it ends, if that is known."""
    if wait.kind != "intent" and wait.kind != "stop":
        return wait.kind, wait.until
    intent = state.intents.get(wait.intent) if wait.intent else None
    if intent is None or not intent.is_open or intent.edit:
        return "timer", now
    if wait.kind == "stop":
        return "stop", None
    if intent.status == "awaiting_approval":
        return "approval", None
    due_at = intent.due_at if intent.next == "attempt" else None
    return ("timer" if intent.status == "ready" else "reconciliation"), due_at
