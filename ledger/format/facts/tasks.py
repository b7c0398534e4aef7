"""Events of a task's lifecycle."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.base import BlockReason, Budget, Cause, Facts, StrictRecord, Wait


class Origin(StrictRecord):
    """The task that started this one. For a fork, `seq` is the first event not inherited."""

    kind: Literal["child", "topic", "fork"]
    task: UUID
    seq: int | None = None
    topic: str | None = None


class TaskCreated(Facts, type="task.created"):
    """The first event of every task.

    - `version` is the hash of the agent's schemas, and `state_version` the number in its code.
    - `lineage` lists a child's ancestors, root first. `hops` counts the messages that led to it.
    - `on_behalf_of` and the inherited `requesters` asked for the work, and cannot approve it.
    - Tasks with the same `lane` (an ordering key) run in the order of their `position`.
    - A `remote` task runs in its owner's process, and never on a worker.
    - `format` is the stored format that it began under, since it must replay as it first ran.
    - `keyed` is true if it was started with an idempotency key.
    - `tick` is the time that a schedule started it for.
    - `traceparent` is the W3C trace context of the request that started it.
    """

    version: str
    state_version: int = 1
    budget: Budget | None = None
    on_behalf_of: str | None = None
    origin: Origin | None = None
    lineage: tuple[UUID, ...] = ()
    requesters: tuple[str, ...] = ()
    hops: int = 0
    continuation: int = 0
    lane: str | None = None
    position: int = 0
    remote: bool = False
    format: int = 1
    keyed: bool = False
    tick: datetime | None = None
    traceparent: str | None = None


class TaskSummoned(Facts, type="task.summoned", traits={"after_end"}):
    """A remote task is ready to run, but its process is not connected."""


class TaskClaimed(Facts, type="task.claimed", category="workers"):
    """A process took the lease. `epoch` counts the claims, and `code` is a hash of its source."""

    worker: str
    epoch: int
    version: str | None = None
    code: str | None = None


class TaskContinued(
    Facts, type="task.continued", category="notes", traits={"progress", "budgeted"}
):
    """The agent saved the part `state`, from which later replays start."""

    continuation: int
    state_version: int


class TaskSuspended(Facts, type="task.suspended", category="workers"):
    """The task gave up its lease, and waits for these things."""

    waits: tuple[Wait, ...]


class TaskReleased(Facts, type="task.released", category="workers"):
    """The task went back in the queue."""

    why: Literal["paused", "shutdown", "unwinding", "blocking_call"]


class LeaseLost(Facts, type="lease.lost", category="workers", traits={"problem", "logged"}):
    """The worker lost the task. `address` names the step or hook that ran out of time, if any."""

    worker: str
    cause: Cause
    address: str | None = None


class TaskWoken(Facts, type="task.woken"):
    """A wait is over: for another task's call, a stop, a descendant, or the task's turn.

    `missed` is true if the watchdog found a wait whose end should already have woken the task.
    """

    intent: UUID | None = None
    descendant: UUID | None = None
    stop: UUID | None = None
    missed: bool = False


class TaskPaused(Facts, type="task.paused"):
    """The task was paused."""


class TaskResumed(Facts, type="task.resumed"):
    """A paused or blocked task was resumed."""


class TaskBlocked(Facts, type="task.blocked", traits={"problem", "logged"}):
    """The task needs an operator before it can go on.

    After a divergence, `code_changed` says whether other code recorded the call, if known.
    """

    why: BlockReason
    address: str | None = None
    code_changed: bool | None = None


class BudgetRaised(Facts, type="budget.raised", traits={"after_end"}):
    """The task has these new limits."""

    budget: Budget


class CaseChanged(Facts, type="case.changed", category="notes", traits={"after_end"}):
    """The part `case` describes the task to people. `due_at` is the deadline of its stage."""

    address: str | None = None
    due_at: datetime | None = None


class TaskUnwinding(Facts, type="task.unwinding", traits={"copies"}):
    """The agent's code has stopped. The task ends as `ending` once its effects are undone."""

    ending: Literal["cancelled", "failed"]
    addresses: tuple[str, ...] = ()


class TaskCompleted(Facts, type="task.completed", traits={"ends_task"}):
    """The agent returned."""


class TaskFailed(Facts, type="task.failed", traits={"ends_task", "problem", "copies"}):
    """The task failed. `addresses` are those of the calls whose errors caused that."""

    addresses: tuple[str, ...] = ()


class TaskCancelled(Facts, type="task.cancelled", traits={"ends_task"}):
    """The task was cancelled.

    The part `not_done`, here or in `task.failed`, lists the effects that were not undone.
    """


class TaskKilled(Facts, type="task.killed", traits={"ends_task", "problem"}):
    """The task was ended at once, and nothing was undone."""


class TaskForked(Facts, type="task.forked", traits={"after_end"}):
    """The task `fork` was started from event `seq` of this one."""

    fork: UUID
    seq: int


class TaskRetried(Facts, type="task.retried", traits={"after_end"}):
    """A failed task continues. The calls at `addresses` are made again.

    Answers from before event `seq` are replayed at their addresses. A later answer is given to
    whichever new call is identical to its own. `receipt` is a keyed hash of the request's
    idempotency key.
    """

    seq: int
    addresses: tuple[str, ...]
    receipt: UUID | None = None


class TaskUnseen(Facts, type="task.unseen", traits={"after_end"}):
    """The parent's code stopped following this task, and so does not know of its effects."""


class TaskSeen(Facts, type="task.seen", traits={"after_end"}):
    """The parent's code follows this task again."""


class ResultJudged(Facts, type="result.judged", traits={"after_end"}):
    """The actor marked the result right or wrong."""

    right: bool
