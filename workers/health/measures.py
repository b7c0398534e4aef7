"""What each event adds to the health figures, given a memo of the task's earlier events."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from ledger.format import facts as f

TOOL = "tool:"
"""The prefix of the measure that counts an agent's calls of one tool. The tool's name follows."""
OBSERVED = "observed:"


def observed(digest: str, outcome: str) -> str:
    """The measure of the calls to which one observing rule would have given that outcome."""
    return f"{OBSERVED}{digest}:{outcome}"


_WORKER = "worker"
_CRASHES = ("worker_died", "worker_failed", "worker_silent")
_DECIDED = (f.ApprovalGranted, f.ApprovalRejected, f.ApprovalReturned, f.ApprovalExpired)
_TRIES = (f.AttemptStarted, f.StepCompleted, f.StepFailed)
_MEASURED = (
    *(f.TaskCreated, f.TaskClaimed, f.LeaseLost, f.ResultJudged, f.IntentCreated, *_TRIES),
    *(f.AttemptDoubted, f.CallDeduplicated, f.ApprovalFacts, f.IntentObserved),
)
TYPES = [
    *f.types_with("ends_task", "settles"),
    *(name for name, facts in f.TYPES.items() if issubclass(facts, _MEASURED)),
]
"""The events that `observe` needs."""


class Observation(NamedTuple):
    """`at` is milliseconds since 1970. `amount` is milliseconds, billionths of money or tokens."""

    measure: str
    at: int
    amount: int = 0
    times: int = 1


@dataclass
class Memo:
    """What is remembered of a task between its events. The field names are stored."""

    created: int | None = None
    completed: int | None = None
    verdict: str | None = None
    requests: dict[str, int] = field(default_factory=dict)
    troubles: list[str] = field(default_factory=list)
    """What it has yet to recover from: a crashed worker, and the ids of its calls in doubt."""
    troubled_since: int = 0


def observe(memo: Memo, facts: f.Facts, moment: datetime) -> Iterator[Observation]:
    at = round(moment.timestamp() * 1000)
    if isinstance(facts, _TRIES):
        yield Observation("tries", at)
        if facts.attempt > 1:
            yield Observation("retries", at)
    match facts:
        case f.TaskCreated():
            memo.created = at
        case f.TaskClaimed():
            yield Observation("runs", at)
            yield from _end(memo, _WORKER, at)
        case f.LeaseLost() if facts.cause in _CRASHES:
            yield Observation("crashes", at)
            _begin(memo, _WORKER, at)
        case f.ResultJudged():
            if memo.verdict:
                yield Observation(memo.verdict, memo.completed or at, times=-1)
            memo.verdict = "right" if facts.right else "wrong"
            yield Observation(memo.verdict, memo.completed or at)
        case f.ModelReplied():
            yield Observation("tokens", at, facts.input_tokens + facts.output_tokens)
            priced = facts.cost_nanos is not None
            yield Observation("spend" if priced else "unpriced", at, facts.cost_nanos or 0)
        case f.CallDeduplicated(why="key"):
            yield Observation("key_hits", at)
        case f.IntentCreated():
            yield Observation(TOOL + facts.tool, at)
            if facts.key:
                yield Observation("key_misses", at)
        case f.IntentObserved():
            yield Observation(observed(facts.digest, facts.effect if facts.changes else "same"), at)
        case f.AttemptDoubted():
            _begin(memo, str(facts.intent), at)
        case f.IntentFacts() if "settles" in facts.TRAITS:
            yield from _end(memo, str(facts.intent), at)
        case f.ApprovalRequested():
            memo.requests[str(facts.approval)] = at
        case f.ApprovalVoided() | f.ApprovalWithdrawn():
            memo.requests.pop(str(facts.approval), None)
        case _ if isinstance(facts, _DECIDED) and str(facts.approval) in memo.requests:
            yield Observation("approvals", at, at - memo.requests.pop(str(facts.approval)))
        case f.TaskCompleted():
            memo.completed = at
            yield Observation("completed", at, at - (memo.created or at))
        case _ if "ends_task" in facts.TRAITS:
            yield Observation(facts.TYPE.removeprefix("task."), at)
    if "ends_task" in facts.TRAITS and _WORKER in memo.troubles:
        memo.troubles.remove(_WORKER)  # The task ended without recovering from the crash.


def _begin(memo: Memo, trouble: str, at: int) -> None:
    """Troubles that overlap are one incident, which lasts until the last of them is over."""
    if not memo.troubles:
        memo.troubled_since = at
    if trouble not in memo.troubles:
        memo.troubles.append(trouble)


def _end(memo: Memo, trouble: str, at: int) -> Iterator[Observation]:
    if trouble in memo.troubles:
        memo.troubles.remove(trouble)
        if not memo.troubles:
            yield Observation("recoveries", at, at - memo.troubled_since)
