"""What each event adds to the health figures. It needs only the task's earlier events."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from ledger.format import facts as f

TOOL = "tool:"
"""With a tool's name after it, the measure of how often an agent has called that tool."""

_WORKER = "worker"
_CRASHES = ("worker_died", "worker_failed", "worker_silent")
_ENDINGS = (f.TaskCompleted, f.TaskFailed, f.TaskCancelled, f.TaskKilled)
_SETTLED = (f.IntentSucceeded, f.IntentFailed, f.IntentRejected, f.IntentWithdrawn)
_DECIDED = (f.ApprovalGranted, f.ApprovalRejected, f.ApprovalReturned, f.ApprovalExpired)
_DROPPED = (f.ApprovalVoided, f.ApprovalWithdrawn)
_TRIES = (f.AttemptStarted, f.StepCompleted, f.ModelReplied, f.StepFailed)
_OTHERS = (
    *(f.TaskCreated, f.TaskClaimed, f.LeaseLost, f.ResultJudged, f.IntentCreated),
    *(f.AttemptDoubted, f.CallDeduplicated, f.ApprovalRequested),
)
TYPES = [kind.TYPE for kind in (*_ENDINGS, *_SETTLED, *_DECIDED, *_DROPPED, *_TRIES, *_OTHERS)]
"""No other event matters here."""


class Observation(NamedTuple):
    """Times are milliseconds since 1970. An amount is milliseconds, billionths or tokens."""

    measure: str
    at: int
    amount: int = 0
    times: int = 1


@dataclass
class Memo:
    """What must be remembered of a task from one event to the next."""

    created: int | None = None
    completed: int | None = None
    verdict: str | None = None
    requests: dict[str, int] = field(default_factory=dict)
    troubles: list[str] = field(default_factory=list)
    """Its lost worker, and the ids of its calls that have been in doubt and are not settled."""
    troubled_since: int = 0


def observe(memo: Memo, facts: f.Facts, moment: datetime) -> Iterator[Observation]:
    at = round(moment.timestamp() * 1000)
    for part in (_life, _calls, _approvals, _recovery):
        yield from part(memo, facts, at)


def _life(memo: Memo, facts: f.Facts, at: int) -> Iterator[Observation]:
    kind = type(facts)
    if kind is f.TaskCreated:
        memo.created = at
    elif kind is f.TaskClaimed:
        yield Observation("runs", at)
    elif kind is f.TaskCompleted:
        memo.completed = at
        yield Observation("completed", at, at - (memo.created or at))
    elif kind in _ENDINGS:
        yield Observation(facts.TYPE.removeprefix("task."), at)
    elif type(facts) is f.ResultJudged:
        if memo.verdict:
            yield Observation(memo.verdict, memo.completed or at, times=-1)
        memo.verdict = "right" if facts.right else "wrong"
        yield Observation(memo.verdict, memo.completed or at)


def _calls(memo: Memo, facts: f.Facts, at: int) -> Iterator[Observation]:
    if isinstance(facts, _TRIES):
        yield Observation("tries", at)
        if facts.attempt > 1:
            yield Observation("retries", at)
    if type(facts) is f.ModelReplied:
        yield Observation("tokens", at, facts.input_tokens + facts.output_tokens)
        priced = facts.cost_nanos is not None
        yield Observation("spend" if priced else "unpriced", at, facts.cost_nanos or 0)
    elif type(facts) is f.CallDeduplicated and facts.why == "key":
        yield Observation("key_hits", at)
    elif type(facts) is f.IntentCreated:
        yield Observation(TOOL + facts.tool, at)
        if facts.key:
            yield Observation("key_misses", at)


def _approvals(memo: Memo, facts: f.Facts, at: int) -> Iterator[Observation]:
    if type(facts) is f.ApprovalRequested:
        memo.requests[str(facts.approval)] = at
    elif isinstance(facts, f.ApprovalFacts) and type(facts) in (*_DECIDED, *_DROPPED):
        asked = memo.requests.pop(str(facts.approval), None)
        if asked is not None and type(facts) in _DECIDED:
            yield Observation("approvals", at, at - asked)


def _recovery(memo: Memo, facts: f.Facts, at: int) -> Iterator[Observation]:
    """Troubles that overlap are one incident, which lasts until the last of them is over."""
    if type(facts) is f.LeaseLost and facts.cause in _CRASHES:
        yield Observation("crashes", at)
        _begin(memo, _WORKER, at)
    elif type(facts) is f.AttemptDoubted:
        _begin(memo, str(facts.intent), at)
    elif not memo.troubles:
        return
    elif type(facts) is f.TaskClaimed:
        yield from _end(memo, _WORKER, at)
    elif isinstance(facts, _SETTLED):
        yield from _end(memo, str(facts.intent), at)
    elif isinstance(facts, _ENDINGS) and _WORKER in memo.troubles:
        memo.troubles.remove(_WORKER)


def _begin(memo: Memo, trouble: str, at: int) -> None:
    if not memo.troubles:
        memo.troubled_since = at
    if trouble not in memo.troubles:
        memo.troubles.append(trouble)


def _end(memo: Memo, trouble: str, at: int) -> Iterator[Observation]:
    if trouble in memo.troubles:
        memo.troubles.remove(trouble)
        if not memo.troubles:
            yield Observation("recoveries", at, at - memo.troubled_since)
