"""Events in a task's own life."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.base import BlockReason, Budget, Cause, Facts, StrictRecord, Wait


class Origin(StrictRecord):
    """The task that this one came of, and for a fork, the first event that it does not inherit."""

    kind: Literal["child", "topic", "fork"]
    task: UUID
    seq: int | None = None
    topic: str | None = None


class TaskCreated(Facts, type="task.created"):
    """`version` is the hash of the agent's schemas, and `state_version` the number in its code.

    `lineage` lists a child's ancestors, the eldest first. `requesters` are those of the task that
    it came of. Tasks of one `lane` run in the order of their `position`. A `remote` task runs in
    its owner's process, and never on a worker. `format` is the version of the stored format that
    it began under, since its history must replay as it first ran. `keyed` says that it was
    started with an idempotency key, and `tick` is the time that a schedule started it for.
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


class TaskSummoned(Facts, type="task.summoned"):
    """A remote task has work, and no process is there to do it."""


class TaskClaimed(Facts, type="task.claimed"):
    """`code` is a fingerprint of the source of the agent's own modules, if that is known."""

    worker: str
    epoch: int
    version: str | None = None
    code: str | None = None


class TaskContinued(Facts, type="task.continued"):
    continuation: int
    state_version: int


class TaskSuspended(Facts, type="task.suspended"):
    waits: tuple[Wait, ...]


class TaskReleased(Facts, type="task.released"):
    why: Literal["paused", "shutdown", "unwinding", "blocking_call"]


class LeaseLost(Facts, type="lease.lost"):
    """`address` names the step or hook that ran out of time, if that is why."""

    worker: str
    cause: Cause
    address: str | None = None


class TaskWoken(Facts, type="task.woken"):
    """What it waited for is over: another call like its own, a stop, a descendant, or its turn.

    `missed` says that the watchdog found a wait whose end should have woken the task already.
    """

    intent: UUID | None = None
    descendant: UUID | None = None
    stop: UUID | None = None
    missed: bool = False


class TaskPaused(Facts, type="task.paused"):
    pass


class TaskResumed(Facts, type="task.resumed"):
    pass


class TaskBlocked(Facts, type="task.blocked"):
    """For a divergence, `code_changed` compares the code with what recorded the call, if known."""

    why: BlockReason
    address: str | None = None
    code_changed: bool | None = None


class BudgetRaised(Facts, type="budget.raised"):
    budget: Budget


class CaseChanged(Facts, type="case.changed"):
    """The part `case` has all that describes the task to people. `due_at` is that of its stage."""

    address: str | None = None
    due_at: datetime | None = None


class TaskUnwinding(Facts, type="task.unwinding"):
    """The agent runs no more. The task ends as `ending` once its effects have been undone."""

    ending: Literal["cancelled", "failed"]
    addresses: tuple[str, ...] = ()


class TaskCompleted(Facts, type="task.completed"):
    pass


class TaskFailed(Facts, type="task.failed"):
    """`addresses` are those of the calls whose errors led to it."""

    addresses: tuple[str, ...] = ()


class TaskCancelled(Facts, type="task.cancelled"):
    """The part `not_done`, here or in `task.failed`, lists the effects that were left standing."""


class TaskKilled(Facts, type="task.killed"):
    pass


class TaskForked(Facts, type="task.forked"):
    fork: UUID
    seq: int


class TaskRetried(Facts, type="task.retried"):
    """A failed task goes on. The calls at `addresses` are made again.

    Answers from before event `seq` are replayed in place. Later ones are kept for whichever call
    turns out to be the same. `receipt` is a keyed hash of the request's idempotency key.
    """

    seq: int
    addresses: tuple[str, ...]
    receipt: UUID | None = None


class TaskUnseen(Facts, type="task.unseen"):
    """Its parent's code has lost sight of it, and so of all that it does."""


class TaskSeen(Facts, type="task.seen"):
    """Its parent's code has taken it up again."""


class ResultJudged(Facts, type="result.judged"):
    right: bool
