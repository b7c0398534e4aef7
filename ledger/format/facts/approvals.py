"""Events of a request for approval."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ledger.format.facts.intents import IntentFacts
from ledger.format.facts.passkeys import Assertion

VoteKind = Literal["approve", "reject", "request_changes"]


class ApprovalFacts(IntentFacts):
    approval: UUID


class ApprovalRequested(ApprovalFacts, type="approval.requested"):
    """People were asked to approve the call. `quorum` is the sum over all its stages."""

    quorum: int
    expires_at: datetime | None


class VoteCast(ApprovalFacts, type="vote.cast", traits={"privileged"}):
    """The actor voted. `group` is the group that entitled them, if the stage names groups.

    `changes` marks a vote against as a request for changes, and not a rejection.
    """

    approve: bool
    stage: int
    group: str | None = None
    changes: bool = False
    signature: Assertion | None = None

    @property
    def kind(self) -> VoteKind:
        return "approve" if self.approve else "request_changes" if self.changes else "reject"


class ApprovalAdvanced(ApprovalFacts, type="approval.advanced"):
    """The previous stage has its quorum, and `stage` opens. Stages count from 1."""

    stage: int


class ApprovalEscalated(ApprovalFacts, type="approval.escalated"):
    """The stage has waited too long, so these groups may decide too."""

    groups: tuple[str, ...]


class ApprovalVoided(ApprovalFacts, type="approval.voided"):
    """The request ended because of an edit, a changed before-state, the policy or a restore."""

    why: Literal["edit", "before", "policy", "restore"]


class ApprovalGranted(ApprovalFacts, type="approval.granted"):
    """The last stage has its quorum."""


class ApprovalRejected(ApprovalFacts, type="approval.rejected"):
    """An approver rejected the call."""


class ApprovalReturned(ApprovalFacts, type="approval.returned"):
    """The call was sent back to the agent for changes."""


class ApprovalExpired(ApprovalFacts, type="approval.expired"):
    """The request, or its unused approval, ran out of time."""


class ApprovalWithdrawn(ApprovalFacts, type="approval.withdrawn"):
    """The call is no longer wanted."""
