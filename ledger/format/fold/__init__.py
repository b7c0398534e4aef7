"""The fold: the one definition of what a task's events mean.

`step` takes a task's state and its next event, and gives the new state. Applying it to each event
in order rebuilds the state from nothing. It uses no clock, database or settings, so all of these
get the same answer:

- The writer folds an event before it commits it, and stores the result in the query tables.
- A worker folds the stored events when it claims a task, and compares the tables with them.
- Verification folds every chain, in the database or in an exported bundle.

The fold decides nothing. A choice such as when to retry is made beforehand and recorded in an
event, so old events keep their meaning when those rules change. The fold does refuse an event that
would break a promise, such as an attempt without its approval, by raising `Damaged`. The same check
thus stops a faulty writer and exposes a false history.

Each step has three parts. `_count` updates the budget counters. Then the event's own rule runs: in
`intents` (with `approvals`), in `messaging`, or in `_change` for the task's lifecycle. Last,
`status` derives the task's status and the time from which a worker may claim it.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged, Event
from ledger.format.fold import intents, messaging, statements, status
from ledger.format.fold.invariants import Impossible, expect
from ledger.format.records import replace
from ledger.format.state import ApprovalState, State, TaskState

_MILLISECOND = timedelta(milliseconds=1)
_CALLS = (f.CallFacts, f.IntentCreated)
_NO_RULE = (f.CallFacts, f.MarkerFacts, f.GatewayFacts, f.ItemFacts)


def step(state: State | None, event: Event) -> State:
    """The state after one more event. A state that is given is changed in place."""
    if state is None:
        return _begin(event)
    facts, task, earlier = event.facts, state.task, None
    counters = _count(task, event)
    if task.erased_at and facts.parts:
        task = replace(task, erased_at=None)
    try:
        expect(task.ended is None or "after_end" in facts.TRAITS, "the task has ended")
        if isinstance(facts, f.IntentFacts):
            earlier = intents.apply(state, event, facts)
            succeeded = type(facts) in (f.IntentSucceeded, f.AttemptSucceeded)
            result_is_lost = succeeded and state.intents[facts.intent].form == "described"
            if result_is_lost or type(facts) is f.IntentUnseen:
                task = replace(task, has_unseen=True)
        elif facts.CATEGORY == "messages":
            task = messaging.apply(state, task, event)
        elif isinstance(facts, f.StatementFacts):
            statements.apply(state, event)
        elif isinstance(facts, f.PartsErased):
            expect(task.ended and not state.open_intents(), "the task is unfinished or in doubt")
            if facts.only is None:
                task = replace(task, erased_at=event.header.at, case=facts.parts.get("case"))
        elif not isinstance(facts, _NO_RULE):
            task = _change(task, facts, event.header.at)
    except Impossible as error:
        detail = f"{event.header.type} cannot happen here, since {error}"
        raise Damaged(state.task.id, event.header.seq, "meaning", detail) from None
    state.task = status.summarise(state, task, event, counters, earlier)
    return state


def requests_of_call(first: Event, events: Iterable[Event]) -> dict[UUID, ApprovalState]:
    """A call's requests for approval, from its own events and the task's `first`.

    A request depends on no other event. Whether a worker held the task is not checked here.
    Events that do not fit together give no request.
    """
    state = _begin(first)
    for event in events:
        state.task = replace(state.task, worker=getattr(event.facts, "worker", "unchecked"))
        try:
            assert isinstance(event.facts, f.IntentFacts)
            intents.apply(state, event, event.facts)
        except Impossible:
            return {}
    return dict(state.approvals)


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
    state.task = status.summarise(state, task, event, {})
    return state


def _count(task: TaskState, event: Event) -> dict[str, Any]:
    """New values for the task's counters: its use of the budget, its crashes and its retrying."""
    facts, now, traits = event.facts, event.header.at, event.facts.TRAITS
    new: dict[str, Any] = {}
    # Nobody knows when a lost worker last ran, so the time since its last event is not counted.
    is_lost = type(facts) is f.LeaseLost and facts.cause != "timeout"
    if task.worker and now > task.last_at and not is_lost:
        new["running_ms"] = task.running_ms + round((now - task.last_at) / _MILLISECOND)
    if type(facts) is f.ModelReplied:
        new["tokens"] = task.tokens + facts.input_tokens + facts.output_tokens
        new["cost_nanos"] = task.cost_nanos + (facts.cost_nanos or 0)
    begins_call = "arguments" in facts.parts and isinstance(facts, _CALLS)
    if "budgeted" in traits or (begins_call and type(facts) is not f.CallInherited):
        new["calls"] = task.calls + 1
    if "progress" in traits and (task.crashes or task.retrying_since):
        new["crashes"], new["retrying_since"] = 0, None
    elif "setback" in traits:
        again = (
            not task.ended if type(facts) is f.AttemptFailed else getattr(facts, "retry_at", None)
        )
        new["retrying_since"] = (task.retrying_since or now) if again else None
    return new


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
        case f.BudgetRaised():  # Allowed after the end, since its children share the budget.
            return replace(task, budget=facts.budget)
        case f.CaseChanged():
            return replace(task, case=facts.parts["case"], due_at=facts.due_at)
        case f.ConversationJoined():
            places = (task.conversations or {}) | {facts.conversation: facts.place}
            return replace(task, conversations=places)
        case f.ConversationLeft():
            places = dict(task.conversations or {})
            places.pop(facts.conversation, None)
            return replace(task, conversations=places or None)
        case f.TaskAcknowledged():
            expect(task.flagged, "the task has nothing to acknowledge")
            return replace(task, flagged=False)
        case f.ResultJudged():
            expect(task.ended == "completed", "the task has no result")
            return replace(task, judged_right=facts.right)
        case f.TaskClaimed():
            expect(task.worker is None, "another worker holds the task")
            expect(facts.epoch == task.epoch + 1, "the epoch must rise by one")
            version = facts.version or task.version
            return replace(task, worker=facts.worker, epoch=facts.epoch, waits=(), version=version)
        case f.TaskContinued():
            expect(facts.continuation == task.continuation + 1, "it is not the next one")
            task = replace(task, continuation=facts.continuation, state_version=facts.state_version)
            return replace(task, saved=facts.parts["state"])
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


def _end(
    task: TaskState, ending: f.Ending, facts: f.Facts, outcome: str, now: datetime
) -> TaskState:
    """End the task. `outcome` is the name of the part that holds its result, error or reason."""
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
        conversations=None,
    )
