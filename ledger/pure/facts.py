"""Every event type, and the facts that it records.

Facts are permanent, so they hold no payload and no free text: only ids, names from code, numbers,
times and fixed words. Everything else is a part, which the facts commit to by name.
"""

from datetime import datetime
from typing import Any, ClassVar, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict

Cause = Literal[
    "raised", "timeout", "worker_died", "worker_failed", "worker_silent", "killed", "shutdown"
]
Witness = Literal["tool", "readback", "person"]
Form = Literal["value", "typed", "described"]
"""A result is a stored value, JSON that a person typed, or a description of an unstorable one."""
Next = Literal["attempt", "readback", "person"]
Verdict = Literal["happened", "retry", "fail"]
BlockReason = Literal["diverged", "crash_loop", "damaged"]
ConflictKind = Literal["second_success", "contradicts_verdict"]
Handover = Literal[
    "no_recovery",
    "key_expired",
    "attempts_spent",
    "refused",
    "task_ended",
    "inconclusive",
    "silent",
]

TYPES: dict[str, type["Facts"]] = {}


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Facts(Record):
    TYPE: ClassVar[str]
    parts: dict[str, str] = {}

    def __init_subclass__(cls, type: str = "", **options: Any) -> None:
        super().__init_subclass__(**options)
        if type:
            cls.TYPE = type
            TYPES[type] = cls


class Wait(Record):
    """One thing that a task waits for: an intent of its own, another task's key, or a time."""

    kind: Literal["intent", "key", "timer"]
    intent: UUID | None = None
    until: datetime | None = None


class Backoff(Record):
    attempts: int
    delay: float
    max_delay: float


class Gate(Record):
    """What it takes to approve an intent."""

    quorum: int
    expires: float | None = None


# A task


class TaskCreated(Facts, type="task.created"):
    version: str


class TaskClaimed(Facts, type="task.claimed"):
    worker: str
    epoch: int


class TaskSuspended(Facts, type="task.suspended"):
    waits: tuple[Wait, ...]


class TaskReleased(Facts, type="task.released"):
    why: Literal["paused", "shutdown"]


class LeaseLost(Facts, type="lease.lost"):
    """`address` names the step that ran out of time, if that is why."""

    worker: str
    cause: Cause
    address: str | None = None


class TaskWoken(Facts, type="task.woken"):
    intent: UUID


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


# Calls that make no intent


class CallFacts(Facts):
    address: str
    name: str


class StepCompleted(CallFacts, type="step.completed"):
    attempt: int
    form: Form
    took_ms: int


class StepFailed(CallFacts, type="step.failed"):
    attempt: int
    retry_at: datetime | None


class TimerStarted(CallFacts, type="timer.started"):
    until: datetime


class CallDeduplicated(CallFacts, type="call.deduplicated"):
    """The business key was already used with these arguments, so its result was returned."""

    first_task: UUID
    first_intent: UUID
    form: Form


class CallRefused(CallFacts, type="call.refused"):
    code: Literal["key_conflict", "unstorable_value"]
    first_task: UUID | None = None
    first_intent: UUID | None = None


# An intent


class IntentFacts(Facts):
    intent: UUID


class IntentCreated(IntentFacts, type="intent.created"):
    address: str
    tool: str
    version: str
    backoff: Backoff
    gate: Gate | None = None
    key: str | None = None
    key_lifetime: float | None = None


class IntentScheduled(IntentFacts, type="intent.scheduled"):
    """What will move the intent on, and when. A person is due at no set time."""

    next: Next
    due_at: datetime | None = None
    why: Handover | None = None


class AttemptFacts(IntentFacts):
    attempt: int


class AttemptStarted(AttemptFacts, type="attempt.started"):
    worker: str
    approval: UUID | None
    deadline: datetime
    idempotent_until: datetime | None
    readback: bool
    settle: float


class AttemptSucceeded(AttemptFacts, type="attempt.succeeded"):
    """A success that may not end the intent by itself. One that does is `intent.succeeded`."""

    witness: Witness
    form: Form


class AttemptFailed(AttemptFacts, type="attempt.failed"):
    """The tool said that nothing happened."""

    retryable: bool
    retry_after: float | None = None


class AttemptDoubted(AttemptFacts, type="attempt.doubted"):
    """`stopped` says that the sender is known to have stopped, and so cannot still send."""

    cause: Cause
    stopped: bool


class AttemptStopped(AttemptFacts, type="attempt.stopped"):
    cause: Cause


class ReadbackStarted(AttemptFacts, type="readback.started"):
    deadline: datetime


class ReadbackAnswered(AttemptFacts, type="readback.answered"):
    """`cleared` lists the attempts that this answer proves to have had no effect."""

    answer: Literal["found", "absent", "inconclusive"]
    asked_at: datetime
    cleared: tuple[int, ...] = ()


class IntentResolved(AttemptFacts, type="intent.resolved"):
    verdict: Verdict


class IntentConflicted(AttemptFacts, type="intent.conflicted"):
    kind: ConflictKind


class IntentSucceeded(AttemptFacts, type="intent.succeeded"):
    witness: Witness
    form: Form


class IntentFailed(IntentFacts, type="intent.failed"):
    why: Literal["refused", "attempts_spent", "verdict"]


class IntentRejected(IntentFacts, type="intent.rejected"):
    why: Literal["vote", "expired"]


class IntentWithdrawn(IntentFacts, type="intent.withdrawn"):
    pass


class KeyReleased(IntentFacts, type="key.released"):
    pass


# An approval


class ApprovalFacts(IntentFacts):
    approval: UUID


class ApprovalRequested(ApprovalFacts, type="approval.requested"):
    quorum: int
    expires_at: datetime | None


class VoteCast(ApprovalFacts, type="vote.cast"):
    approve: bool


class ApprovalGranted(ApprovalFacts, type="approval.granted"):
    pass


class ApprovalRejected(ApprovalFacts, type="approval.rejected"):
    pass


class ApprovalExpired(ApprovalFacts, type="approval.expired"):
    pass


class ApprovalWithdrawn(ApprovalFacts, type="approval.withdrawn"):
    pass


# The system chain


class LogCreated(Facts, type="log.created"):
    key: str


class DefinitionPublished(Facts, type="definition.published"):
    kind: Literal["agent", "tool"]
    name: str
    version: str


class AccountCreated(Facts, type="account.created"):
    account: UUID


class PasswordLinkIssued(Facts, type="password_link.issued"):
    account: UUID


class RoleGranted(Facts, type="role.granted"):
    account: UUID
    role: str
    agent: str | None


class TokenCreated(Facts, type="token.created"):
    account: UUID
    token: UUID
