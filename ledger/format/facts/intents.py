"""Events of an intent and its attempts."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts import base


class IntentFacts(base.Facts, category="tools", traits={"after_end"}):
    intent: UUID


class IntentCreated(IntentFacts, type="intent.created", traits={"progress", "routine"}):
    """The agent asked to call a tool.

    `own_gate` is the approval that the tool's code asked for, and `gate` adds what the policy asks
    for. `key` is a keyed hash of the business key. `verify` and `compensable` say whether the tool
    has those hooks. `undoes` is the intent that this call compensates. `site` is a hash of the
    lines of code that made the call.
    """

    address: str
    tool: str
    version: str
    backoff: base.Backoff
    ruling: base.Ruling
    gate: base.Gate | None = None
    own_gate: base.Gate | None = None
    key: str | None = None
    key_lifetime: float | None = None
    verify: bool = False
    compensable: bool = False
    undoes: UUID | None = None
    site: str | None = None


class IntentRuled(IntentFacts, type="intent.ruled"):
    """Just before sending, the policy was stricter than when the intent was created."""

    ruling: base.Ruling
    gate: base.Gate | None


class IntentObserved(IntentFacts, type="intent.observed"):
    """A rule that only observes matched the call. It decided nothing.

    `effect` and `gate` are what the call would have got if that one rule had been enforced too, and
    `changes` says whether that differs from what it got. `rule` is None for an agent's list of
    tools. `digest` is a keyed hash of the rule as it was then written.
    """

    policy: int
    rule: str | None
    digest: str
    ground: base.Ground
    effect: Literal["allow", "ask", "deny", "stop"]
    gate: base.Gate | None
    changes: bool


class EditProposed(IntentFacts, type="edit.proposed"):
    """An approver typed the part `changes`. A worker must validate them to make a revision."""


class EditRefused(IntentFacts, type="edit.refused"):
    """The edit did not pass the tool's checks."""


class IntentRevised(IntentFacts, type="intent.revised", traits={"frees_key"}):
    """The arguments or the before-state changed, so the action has a new digest to approve."""

    revision: int
    why: Literal["edit", "before"]
    ruling: base.Ruling
    gate: base.Gate
    own_gate: base.Gate | None
    key: str | None


class IntentScheduled(IntentFacts, type="intent.scheduled"):
    """What happens to the intent next, and when. If it is left to a person, `why` says why.

    `no_recovery` means that the tool has no readback and no idempotency key, and `silent` that the
    readback found nothing but the worker may still send.
    """

    next: base.Next
    due_at: datetime | None = None
    why: base.Handover | None = None


class IntentThrottled(IntentFacts, type="intent.throttled"):
    """The tool's rate limit delays the call, and reserves a slot for it at `until`."""

    until: datetime


class IntentAbandoned(IntentFacts, type="intent.abandoned"):
    """The agent stopped waiting for it, so no further attempt will start."""


class AttemptFacts(IntentFacts):
    attempt: int


class AttemptStarted(AttemptFacts, type="attempt.started", traits={"routine"}):
    """The call is about to be sent, under this `policy` version and `approval`.

    The target remembers its idempotency key until `idempotent_until`. `readback` says whether the
    tool has one, and `settle` how many seconds a request may take to show at the target.
    """

    worker: str
    policy: int
    approval: UUID | None
    deadline: datetime
    idempotent_until: datetime | None
    readback: bool
    settle: float


class AttemptSucceeded(AttemptFacts, type="attempt.succeeded"):
    """A success that does not settle the intent by itself, such as one that came late."""

    witness: base.Witness
    form: base.Form


class AttemptFailed(AttemptFacts, type="attempt.failed", traits={"setback", "problem"}):
    """The tool reported that the attempt had no effect."""

    retryable: bool
    retry_after: float | None = None


class AttemptDoubted(AttemptFacts, type="attempt.doubted", traits={"problem", "logged"}):
    """The outcome is unknown. `stopped` is true if the sender is known to be unable to send."""

    cause: base.Cause
    stopped: bool
    retry_after: float | None = None


class AttemptStopped(AttemptFacts, type="attempt.stopped"):
    """The sender of an attempt in doubt is now known to be unable to send."""

    cause: base.Cause


class ReadbackRequested(AttemptFacts, type="readback.requested"):
    """A person asked for a readback to run now."""


class ReadbackStarted(AttemptFacts, type="readback.started"):
    """The process `reader` began to ask the target about the call."""

    deadline: datetime
    reader: str | None = None


class ReadbackAnswered(AttemptFacts, type="readback.answered"):
    """The target was asked. `cleared` lists the attempts that are proven to have had no effect."""

    answer: Literal["found", "absent", "inconclusive"]
    asked_at: datetime
    cleared: tuple[int, ...] = ()


class IntentResolved(AttemptFacts, type="intent.resolved", traits={"privileged"}):
    """A person gave a verdict on a call in doubt."""

    verdict: base.Verdict


class IntentConflicted(AttemptFacts, type="intent.conflicted", traits={"problem", "logged"}):
    """A late outcome is a second success, or contradicts what was decided."""

    kind: base.ConflictKind


class IntentSucceeded(
    AttemptFacts, type="intent.succeeded", traits={"settles", "progress", "routine"}
):
    """The call succeeded. `witness` says whose word that is."""

    witness: base.Witness
    form: base.Form


class IntentFailed(
    IntentFacts, type="intent.failed", traits={"settles", "frees_key", "setback", "problem"}
):
    """The call failed for good, and had no effect."""

    why: Literal["refused", "attempts_spent", "verdict", "before", "edit"]


class IntentRejected(
    IntentFacts, type="intent.rejected", traits={"settles", "frees_key", "setback", "problem"}
):
    """The call was denied, rejected or sent back, or its request expired."""

    why: Literal["vote", "expired", "policy", "changes"]


class IntentWithdrawn(IntentFacts, type="intent.withdrawn", traits={"settles", "frees_key"}):
    """The call is no longer wanted, and had no effect."""


class IntentReversed(
    IntentFacts, type="intent.reversed", traits={"frees_key", "privileged", "problem"}
):
    """A person's verdict that the effect no longer stands, as when a refund has bounced."""


class IntentVerified(IntentFacts, type="intent.verified", traits={"problem"}):
    """The tool's `verify` hook checked the result."""

    passed: bool


class IntentAcknowledged(IntentFacts, type="intent.acknowledged"):
    """A person has dealt with a conflict, a failed verification or a failed compensation."""


class CompensationStarted(IntentFacts, type="compensation.started"):
    """Undoing this effect began. `task` does that, if it is not the task that made the call."""

    task: UUID | None = None


class CompensationEnded(IntentFacts, type="compensation.ended", traits={"problem"}):
    """Undoing this effect succeeded or failed."""

    undone: bool


class KeyReleased(IntentFacts, type="key.released", traits={"frees_key"}):
    """The call gave up its business key, so another call may use it."""


class IntentUnseen(IntentFacts, type="intent.unseen"):
    """`task` does not know that this effect happened, so an identical call gets its result."""

    task: UUID


class IntentSeen(IntentFacts, type="intent.seen"):
    """`task` received this effect's result, so another identical call is a deliberate repeat."""

    task: UUID
