"""Events in a task's own life."""

from typing import Literal
from uuid import UUID

from ledger.pure.facts.base import BlockReason, Cause, Facts, Wait


class TaskCreated(Facts, type="task.created"):
    version: str
    on_behalf_of: str | None = None


class TaskClaimed(Facts, type="task.claimed"):
    worker: str
    epoch: int


class TaskSuspended(Facts, type="task.suspended"):
    waits: tuple[Wait, ...]


class TaskReleased(Facts, type="task.released"):
    why: Literal["paused", "shutdown"]


class LeaseLost(Facts, type="lease.lost"):
    """`address` names the step or hook that ran out of time, if that is why."""

    worker: str
    cause: Cause
    address: str | None = None


class TaskWoken(Facts, type="task.woken"):
    """What it waited for is over: another task's intent with the same key, or a stop."""

    intent: UUID | None = None
    stop: UUID | None = None


class TaskPaused(Facts, type="task.paused"):
    pass


class TaskResumed(Facts, type="task.resumed"):
    pass


class TaskBlocked(Facts, type="task.blocked"):
    why: BlockReason
    address: str | None = None


class TaskCompleted(Facts, type="task.completed"):
    pass


class TaskFailed(Facts, type="task.failed"):
    pass


class TaskKilled(Facts, type="task.killed"):
    pass
