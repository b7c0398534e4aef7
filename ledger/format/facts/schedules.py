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
    cron: str
    zone: str
    missed: Missed
    overlap: Overlap
    input: str
    first_tick: datetime | None = None


class ScheduleAdded(ScheduleSettings, type="schedule.added"):
    """A schedule was added. No tick before `first_tick` may start a task.

    `input` is a keyed hash, so that removing a schedule leaves nothing of its input.
    """


class ScheduleChanged(ScheduleSettings, type="schedule.changed"):
    """A schedule has these new settings. `first_tick` is set if its times changed."""


class SchedulePaused(ScheduleFacts, type="schedule.paused", traits={"state"}):
    """A schedule was paused: by a person, or because it was `damaged` or its input `erased`."""

    damaged: bool = False
    erased: bool = False


class ScheduleResumed(ScheduleFacts, type="schedule.resumed", traits={"state"}):
    """A schedule was resumed."""

    first_tick: datetime | None = None


class ScheduleRemoved(ScheduleFacts, type="schedule.removed", traits={"state"}):
    """A schedule was removed."""


class TicksSkipped(ScheduleFacts, type="ticks.skipped", traits={"state"}):
    """These ticks started no task."""

    why: SkipReason
    count: int
    first: datetime
    last: datetime
