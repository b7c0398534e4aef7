"""Events of an intent and its attempts."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.base import (
    Backoff,
    Cause,
    ConflictKind,
    Facts,
    Form,
    Gate,
    Handover,
    Next,
    Ruling,
    Verdict,
    Witness,
)


class IntentFacts(Facts):
    intent: UUID


class IntentCreated(IntentFacts, type="intent.created"):
    address: str
    tool: str
    version: str
    backoff: Backoff
    ruling: Ruling
    gate: Gate | None = None
    own_gate: Gate | None = None
    """The share of `gate` that the tool's own code asked for."""
    key: str | None = None
    key_lifetime: float | None = None
    verify: bool = False
    compensable: bool = False
    undoes: UUID | None = None
    site: str | None = None
    """A hash of the lines of the agent's code that made the call."""


class IntentRuled(IntentFacts, type="intent.ruled"):
    """At dispatch the rules asked for more than they had when the intent was made."""

    ruling: Ruling
    gate: Gate | None


class EditProposed(IntentFacts, type="edit.proposed"):
    """An approver's changes, as typed. Only the tool's own code can make a revision of them."""


class EditRefused(IntentFacts, type="edit.refused"):
    pass


class IntentRevised(IntentFacts, type="intent.revised"):
    """A new action, with a new digest: other arguments, or another state of the world."""

    revision: int
    why: Literal["edit", "before"]
    ruling: Ruling
    gate: Gate
    own_gate: Gate | None
    key: str | None


class IntentScheduled(IntentFacts, type="intent.scheduled"):
    """What will move the intent on, and when. A person is due at no set time."""

    next: Next
    due_at: datetime | None = None
    why: Handover | None = None


class IntentThrottled(IntentFacts, type="intent.throttled"):
    """The tool's rate limit holds it back, and keeps a place for it at that time."""

    until: datetime


class IntentAbandoned(IntentFacts, type="intent.abandoned"):
    """The agent stopped waiting for it, so no further attempt will start."""


class AttemptFacts(IntentFacts):
    attempt: int


class AttemptStarted(AttemptFacts, type="attempt.started"):
    worker: str
    policy: int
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
    retry_after: float | None = None


class AttemptStopped(AttemptFacts, type="attempt.stopped"):
    cause: Cause


class ReadbackRequested(AttemptFacts, type="readback.requested"):
    """A person wants the target asked now."""


class ReadbackStarted(AttemptFacts, type="readback.started"):
    deadline: datetime
    reader: str | None = None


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
    why: Literal["refused", "attempts_spent", "verdict", "before"]


class IntentRejected(IntentFacts, type="intent.rejected"):
    why: Literal["vote", "expired", "policy", "changes"]


class IntentWithdrawn(IntentFacts, type="intent.withdrawn"):
    pass


class IntentVerified(IntentFacts, type="intent.verified"):
    passed: bool


class IntentAcknowledged(IntentFacts, type="intent.acknowledged"):
    """A person has dealt with its conflict, its failed check or its failed compensation."""


class CompensationStarted(IntentFacts, type="compensation.started"):
    """`task` is the one that undoes it, if that is not the one that did it."""

    task: UUID | None = None


class CompensationEnded(IntentFacts, type="compensation.ended"):
    undone: bool


class KeyReleased(IntentFacts, type="key.released"):
    pass


class IntentUnseen(IntentFacts, type="intent.unseen"):
    """That task has lost sight of the effect, so the same call will get its result."""

    task: UUID


class IntentSeen(IntentFacts, type="intent.seen"):
    """That task was given the effect's result, so the next such call is a repeat that it means."""

    task: UUID
