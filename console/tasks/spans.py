"""Works out how a task spent its time from any run of its events, without the earlier ones."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from uuid import UUID

from ledger.format import facts as f
from ledger.format.events import Event

_WAKES = (
    f.ApprovalGranted
    | f.EditProposed
    | f.IntentSucceeded
    | f.IntentFailed
    | f.IntentRejected
    | f.IntentWithdrawn
    | f.QuestionAnswered
    | f.QuestionClosed
    | f.TaskWoken
    | f.TaskUnwinding
)
_WORK = f.StepCompleted | f.StepFailed | f.IntentCreated | f.AttemptStarted | f.TaskSuspended


@dataclass(frozen=True)
class Span:
    name: str
    state: str
    start: datetime
    end: datetime
    seq: int  # The event to which its bar links.


class _StatusTracker:
    """Estimates the task's status. The exact one would need every event from the first."""

    def __init__(self, status: str) -> None:
        self.status, self.held = status, ""
        self.waits: tuple[f.Wait, ...] = ()
        self.due: datetime | None = None

    def take(self, facts: f.Facts, following: f.Facts | None) -> None:
        match facts:
            case f.TaskSuspended():
                self.status, self.waits = "waiting", facts.waits
                times = [self.due, *(wait.until for wait in facts.waits)]
                self.due = min(filter(None, times), default=None)
            case f.TaskClaimed():
                self.status, self.due = "running", None
            case f.TaskReleased() | f.LeaseLost():
                self.status = "queued"
            case f.TaskRetried():
                self.status, self.held = "queued", ""
            case f.TaskPaused():
                self.held = "paused"
            case f.TaskBlocked():
                self.status, self.held = "queued", "blocked"
            case f.TaskResumed() | f.TaskUnwinding():
                self.held = ""
            case f.IntentScheduled(next="attempt", due_at=due) | f.IntentThrottled(until=due):
                self.due = due
        if isinstance(facts, _WORK) and not isinstance(facts, f.TaskSuspended):
            self.status = "running"
        elif self.status == "waiting" and self._is_woken(facts, following):
            self.status = "queued"

    def _is_woken(self, facts: f.Facts, following: f.Facts | None) -> bool:
        if isinstance(facts, f.SignalReceived):
            return any(wait.signal == facts.signal for wait in self.waits)
        if isinstance(facts, f.ChildEnded):
            return isinstance(following, f.TaskClaimed)
        return isinstance(facts, _WAKES)


def statuses(events: Sequence[Event], now: datetime) -> list[Span]:
    """Return the periods in which the task was queued, running, waiting, paused or blocked."""
    tracker, spans = _StatusTracker(_initial_status(events)), list[Span]()
    has_ended = False

    def add(state: str, start: datetime, end: datetime, seq: int) -> None:
        if spans and spans[-1].state == state:
            spans[-1] = replace(spans[-1], end=end)
        elif end > start:
            spans.append(Span("", state, start, end, seq))

    for event, following in zip(events, [*events[1:], None], strict=True):
        if "ends_task" in event.facts.TRAITS or isinstance(event.facts, f.TaskRetried):
            has_ended = not isinstance(event.facts, f.TaskRetried)
        if has_ended:
            continue
        tracker.take(event.facts, following.facts if following else None)
        start, end = event.header.at, following.header.at if following else now
        if tracker.status == "waiting" and tracker.due and tracker.due < end:
            woken = max(tracker.due, start)
            add(tracker.held or "waiting", start, woken, event.header.seq)
            tracker.status, start = "queued", woken
        add(tracker.held or tracker.status, start, end, event.header.seq)
    return spans


def _initial_status(events: Sequence[Event]) -> str:
    """Infer the status before these events from the first one that involves a worker."""
    if isinstance(events[0].facts, f.TaskCreated):
        return "queued"
    for event in events:
        if isinstance(event.facts, f.TaskClaimed):
            break
        if isinstance(event.facts, _WORK | f.TaskReleased | f.LeaseLost | f.TaskCompleted):
            return "running"
    return "waiting"


def calls(events: Sequence[Event], tools: Mapping[UUID, str], now: datetime) -> Iterator[Span]:
    """Yield steps, model calls, attempts, and the periods that a call was held or in doubt."""
    begun: dict[UUID, Span] = {}
    doubted: dict[UUID, set[int]] = defaultdict(set)
    for event in events:
        facts, at, seq = event.facts, event.header.at, event.header.seq
        if isinstance(facts, f.StepCompleted):
            start = max(at - timedelta(milliseconds=facts.took_ms), events[0].header.at)
            state = "model" if isinstance(facts, f.ModelReplied) else "step"
            yield Span(facts.name, state, start, at, seq)
        elif isinstance(facts, f.StepFailed):
            yield Span(facts.name, "failed", at, at, seq)
        elif isinstance(facts, f.IntentFacts) and (
            change := _transition(facts, doubted[facts.intent])
        ):
            closes_as, opens = change
            if span := begun.pop(facts.intent, None):
                state = closes_as if span.state == "in_flight" else span.state
                yield replace(span, state=state, end=at)
            if opens:
                begun[facts.intent] = Span(tools.get(facts.intent, "a tool"), opens, at, now, seq)
    yield from begun.values()


def _transition(facts: f.IntentFacts, doubted: set[int]) -> tuple[str, str] | None:
    """Return how an attempt in flight ends at this event, and which span begins, if any.

    `doubted` has the numbers of the call's attempts that are in doubt, and is kept up to date.
    """
    match facts:
        case f.ApprovalRequested():
            return "failed", "awaiting_approval"
        case f.AttemptStarted():
            return "failed", "in_flight"
        case f.AttemptDoubted():
            doubted.add(facts.attempt)
            return "no_outcome", "in_doubt"
        case f.IntentSucceeded() | f.AttemptSucceeded():
            doubted.clear()
            return "succeeded", ""
        case f.AttemptFailed():
            doubted.discard(facts.attempt)
            return "failed", "in_doubt" if doubted else ""
        case f.ReadbackAnswered(cleared=cleared) if cleared:
            doubted.difference_update(cleared)
            return None if doubted else ("failed", "")
        case f.IntentResolved() | f.IntentFailed() | f.IntentRejected() | f.IntentWithdrawn():
            doubted.clear()
            return "failed", ""
        case f.ApprovalGranted():
            return "failed", "in_doubt" if doubted else ""
    return None
