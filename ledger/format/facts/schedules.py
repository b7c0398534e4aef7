"""Events of the system chain about schedules. The tasks that one starts are its other record."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.base import Facts

Missed = Literal["latest", "all", "skip"]
Overlap = Literal["skip", "wait", "allow"]
SkipReason = Literal["missed", "overlap", "restore"]


class ScheduleFacts(Facts):
    schedule: UUID
    name: str
    agent: str


class ScheduleSettings(ScheduleFacts):
    """`input` is a keyed hash, so that removing a schedule leaves nothing of its input."""

    cron: str
    zone: str
    missed: Missed
    overlap: Overlap
    input: str


class ScheduleAdded(ScheduleSettings, type="schedule.added"):
    pass


class ScheduleChanged(ScheduleSettings, type="schedule.changed"):
    pass


class SchedulePaused(ScheduleFacts, type="schedule.paused"):
    """`erased` says that an erasure took its input."""

    damaged: bool = False
    erased: bool = False


class ScheduleResumed(ScheduleFacts, type="schedule.resumed"):
    pass


class ScheduleRemoved(ScheduleFacts, type="schedule.removed"):
    pass


class TicksSkipped(ScheduleFacts, type="ticks.skipped"):
    why: SkipReason
    count: int
    first: datetime
    last: datetime
