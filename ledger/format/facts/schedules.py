"""Events of the system chain about schedules. A tick that starts a task has no event here."""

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


class ScheduleSettings(ScheduleFacts, traits={"state"}):
    """`input` is a keyed hash, so that removing a schedule leaves nothing of its input.

    `first_tick` is set if the event gave the schedule new times. No earlier tick may start a task.
    """

    cron: str
    zone: str
    missed: Missed
    overlap: Overlap
    input: str
    first_tick: datetime | None = None


class ScheduleAdded(ScheduleSettings, type="schedule.added"):
    pass


class ScheduleChanged(ScheduleSettings, type="schedule.changed"):
    pass


class SchedulePaused(ScheduleFacts, type="schedule.paused", traits={"state"}):
    """`erased` is true if it was paused because an erasure removed its input."""

    damaged: bool = False
    erased: bool = False


class ScheduleResumed(ScheduleFacts, type="schedule.resumed", traits={"state"}):
    first_tick: datetime | None = None


class ScheduleRemoved(ScheduleFacts, type="schedule.removed", traits={"state"}):
    pass


class TicksSkipped(ScheduleFacts, type="ticks.skipped", traits={"state"}):
    why: SkipReason
    count: int
    first: datetime
    last: datetime
