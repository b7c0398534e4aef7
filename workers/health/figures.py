"""The health figures: their definitions and arithmetic, and the windows that they cover."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

Sums = Mapping[str, tuple[int, int]]
"""For each measure, how many times it was observed, and the sum of its amounts."""

_ENDINGS = ("completed", "failed", "cancelled", "killed")
_PER_UNIT = {"seconds": 1000, "money": 10**9}


@dataclass(frozen=True)
class FigureReading:
    """`value` is None when there is nothing to divide by."""

    value: float | None
    count: int
    out_of: int | None
    flagged: bool


@dataclass(frozen=True)
class Figure:
    """A ratio is the count of `measure` over those of `among`. Seconds are a mean, money a sum."""

    name: str
    title: str
    unit: Literal["ratio", "seconds", "money"]
    definition: str
    measure: str
    counted: str
    """What it counts, in the singular and the plural, with a comma between."""
    drilldowns: Mapping[str, str]
    """The heading of each measure that has a list of tasks. The most useful comes first."""
    among: tuple[str, ...] = ()
    limit: float | None = None

    def read(self, sums: Sums) -> FigureReading:
        count, amount = sums.get(self.measure, (0, 0))
        out_of = sum(sums.get(name, (0, 0))[0] for name in self.among) if self.among else None
        if out_of is not None:
            value = count / out_of if out_of else None
        elif self.unit == "money":
            value = self.scaled(amount) if count else None
        else:
            value = self.scaled(amount) / count if count else None
        flagged = self.limit is not None and value is not None and value > self.limit
        return FigureReading(value, count, out_of, flagged)

    def scaled(self, amount: int) -> float:
        return amount / _PER_UNIT.get(self.unit, 1)


_ALL = (
    Figure(
        "completion_rate",
        "Completion rate",
        "ratio",
        "Of the tasks that ended, the share that completed. The rest failed, were cancelled or "
        "were killed.",
        "completed",
        "ended task,ended tasks",
        {name: name.capitalize() for name in (*_ENDINGS[1:], "completed")},
        among=_ENDINGS,
    ),
    Figure(
        "accuracy",
        "Accuracy",
        "ratio",
        "Of the results that were marked right or wrong, the share marked right. A task's latest "
        "mark counts, at the time when the task completed.",
        "right",
        "marked result,marked results",
        {"wrong": "Marked wrong", "right": "Marked right"},
        among=("right", "wrong"),
    ),
    Figure(
        "time_to_complete",
        "Time to complete",
        "seconds",
        "The mean time from a task's creation to its completion, with all its queueing and "
        "waiting.",
        "completed",
        "completed task,completed tasks",
        {"completed": "Slowest"},
    ),
    Figure(
        "crash_rate",
        "Crash rate",
        "ratio",
        "Crashes for each run. A run is a worker taking a task up. A crash is that worker dying, "
        "failing or falling silent, but not a timeout, a kill or a shutdown.",
        "crashes",
        "run,runs",
        {"crashes": "Crashed"},
        among=("runs",),
        limit=0.01,
    ),
    Figure(
        "time_to_recovery",
        "Mean time to recovery",
        "seconds",
        "The mean time from noticing a crash or a call in doubt, until the task has been taken up "
        "again and each such call is settled.",
        "recoveries",
        "recovery,recoveries",
        {"recoveries": "Slowest to recover"},
    ),
    Figure(
        "retry_rate",
        "Retry rate",
        "ratio",
        "Of all recorded attempts at tools, steps and model calls, the share that were not the "
        "call's first.",
        "retries",
        "attempt,attempts",
        {"retries": "Retried"},
        among=("tries",),
        limit=0.05,
    ),
    Figure(
        "idempotency_hit_rate",
        "Idempotency hit rate",
        "ratio",
        "Of the tool calls with a business key, the share that got an earlier call's result "
        "instead of running. Calls refused for a key conflict are left out.",
        "key_hits",
        "keyed call,keyed calls",
        {"key_hits": "Spared a repeat"},
        among=("key_hits", "key_misses"),
    ),
    Figure(
        "approval_wait",
        "Approval wait",
        "seconds",
        "The mean time from a request for approval until it was granted, rejected, sent back or "
        "expired. Pending, void and withdrawn requests are left out.",
        "approvals",
        "request,requests",
        {"approvals": "Waited longest"},
    ),
    Figure(
        "spend",
        "Spend",
        "money",
        "The sum of the costs recorded with model calls, in the currency of your prices. A call "
        "with no price adds nothing.",
        "spend",
        "priced call,priced calls",
        {"spend": "Spent most", "unpriced": "Had no price"},
    ),
)
FIGURES = {figure.name: figure for figure in _ALL}


EVER = 0
"""Used as a bucket's length to mean the one bucket that covers all time."""


@dataclass(frozen=True)
class Window:
    """A series of equal buckets, the last of which is still filling."""

    name: str
    title: str
    seconds: int
    """The length of a bucket. Buckets are counted from 1970 in UTC."""
    buckets: int

    @property
    def step(self) -> timedelta:
        return timedelta(seconds=self.seconds)

    def starts(self, now: datetime) -> list[datetime]:
        last = datetime.fromtimestamp(now.timestamp() // self.seconds * self.seconds, UTC)
        return [last - self.step * back for back in reversed(range(self.buckets))]


WINDOWS = {
    window.name: window
    for window in (
        Window("1h", "1 hour", 300, 12),
        Window("24h", "24 hours", 3600, 24),
        Window("7d", "7 days", 6 * 3600, 28),
        Window("30d", "30 days", 86_400, 30),
        Window("90d", "90 days", 3 * 86_400, 30),
    )
}
FINEST, USUAL, LONGEST = WINDOWS["1h"], WINDOWS["24h"], WINDOWS["90d"]
