"""The fold: the one definition of what events mean.

It decides nothing. Choices such as when to retry are made before an event is written and are
recorded in it, so old events keep their meaning when those rules change. It does refuse an event
that would break a promise, whether that is about to be written or is read back.
"""

from datetime import datetime

from ledger.pure import facts as f
from ledger.pure import fold_intents
from ledger.pure.copying import replace
from ledger.pure.events import SYSTEM, Damaged, Event
from ledger.pure.invariants import Impossible, expect
from ledger.pure.state import Ending, State, TaskState, TaskStatus, WaitingFor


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
    task = TaskState(
        id=header.task,
        agent=header.agent,
        version=facts.version,
        starter=header.actor,
        on_behalf_of=facts.on_behalf_of,
        input=facts.parts["input"],
        created_at=header.at,
        status_at=header.at,
    )
    state = State(task)
    state.task = _summarise(state, task, event)
    return state


def _apply(state: State, event: Event) -> None:
    try:
        if isinstance(event.facts, f.IntentFacts):
            fold_intents.apply(state, event, event.facts)
        state.task = _summarise(state, _change(state.task, event), event)
    except Impossible as error:
        detail = f"{event.header.type} cannot happen here, since {error}"
        raise Damaged(state.task.id, event.header.seq, "meaning", detail) from None


def _change(task: TaskState, event: Event) -> TaskState:
    facts = event.facts
    if isinstance(facts, f.StepCompleted | f.IntentCreated | f.IntentSucceeded | f.TimerStarted):
        return replace(task, crashes=0) if task.crashes else task
    if isinstance(facts, f.IntentFacts | f.CallFacts | f.Aside | f.PartsErased):
        return task
    expect(task.ended is None, "the task has ended")
    match facts:
        case f.TaskClaimed():
            expect(task.worker is None, "another worker holds the task")
            expect(facts.epoch == task.epoch + 1, "the epoch must rise by one")
            return replace(task, worker=facts.worker, epoch=facts.epoch, waits=())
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
        case f.TaskCompleted():
            return _end(task, "completed", facts.parts["result"])
        case f.TaskFailed():
            return _end(task, "failed", facts.parts["error"])
        case f.TaskKilled():
            return _end(task, "killed", facts.parts.get("reason"))
    raise Impossible("it is no event of a running task")


def _end(task: TaskState, ending: Ending, outcome: str | None) -> TaskState:
    return replace(
        task, ended=ending, outcome=outcome, worker=None, waits=(), paused=False, blocked=None
    )


def _summarise(state: State, task: TaskState, event: Event) -> TaskState:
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
            status, waiting_for = "waiting", waits[0][0]
    return replace(
        task,
        seq=event.header.seq,
        head=event.hash,
        status=status,
        status_at=task.status_at if status == task.status else now,
        ready_at=ready_at,
        waiting_for=waiting_for,
    )


def _look_at(state: State, wait: f.Wait, now: datetime) -> tuple[WaitingFor, datetime | None]:
    """What the wait is for just now, and when it ends, if that is known."""
    if wait.kind in ("key", "timer"):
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
