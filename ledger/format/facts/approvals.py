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
    quorum: int
    expires_at: datetime | None


class VoteCast(ApprovalFacts, type="vote.cast", traits={"privileged"}):
    """`group` is the group that entitled the voter, if the stage names any groups.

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
    groups: tuple[str, ...]


class ApprovalVoided(ApprovalFacts, type="approval.voided"):
    why: Literal["edit", "before", "policy", "restore"]


class ApprovalGranted(ApprovalFacts, type="approval.granted"):
    pass


class ApprovalRejected(ApprovalFacts, type="approval.rejected"):
    pass


class ApprovalReturned(ApprovalFacts, type="approval.returned"):
    """The call was sent back to the agent for changes."""


class ApprovalExpired(ApprovalFacts, type="approval.expired"):
    pass


class ApprovalWithdrawn(ApprovalFacts, type="approval.withdrawn"):
    pass
