"""Opens and closes approval requests. Each function adds events to the caller's draft."""

from datetime import timedelta
from typing import Literal
from uuid import UUID, uuid4

from ledger.format import facts as f
from ledger.format.state import ApprovalState, IntentState
from ledger.store.draft import TaskDraft

MAX_ARGUMENT_BYTES = 1024 * 1024
"""The largest arguments that a person can be asked to read and approve."""


def request(draft: TaskDraft, intent: IntentState) -> None:
    assert intent.gate
    lifetime = intent.gate.expires
    expires_at = None if lifetime is None else draft.at + timedelta(seconds=lifetime)
    requested = f.ApprovalRequested(
        intent=intent.id, approval=uuid4(), quorum=intent.gate.quorum, expires_at=expires_at
    )
    draft.add(requested)


def live(draft: TaskDraft, intent: UUID) -> ApprovalState | None:
    """The intent's request, if it is still undecided, or granted and not yet used."""
    approval = draft.state.approval_of(draft.state.intents[intent])
    return approval if approval and approval.is_live else None


def withdraw(draft: TaskDraft, intent: UUID) -> None:
    if approval := live(draft, intent):
        draft.add(f.ApprovalWithdrawn(intent=intent, approval=approval.id))


def void(
    draft: TaskDraft, intent: UUID, why: Literal["edit", "before", "policy", "restore"]
) -> None:
    if approval := live(draft, intent):
        draft.add(f.ApprovalVoided(intent=intent, approval=approval.id, why=why))


def escalate_if_due(draft: TaskDraft, intent: UUID) -> bool:
    approval = live(draft, intent)
    if not (approval and approval.escalate_at and approval.escalate_at <= draft.at):
        return False
    groups = approval.current_stage.escalate_to
    draft.add(f.ApprovalEscalated(intent=intent, approval=approval.id, groups=groups))
    return True


def has_run_out(draft: TaskDraft, intent: UUID) -> bool:
    approval = draft.state.approval_of(draft.state.intents[intent])
    if approval is None or approval.status not in ("pending", "approved"):
        return False
    return approval.expires_at is not None and approval.expires_at <= draft.at


def expire_if_due(draft: TaskDraft, intent: UUID) -> bool:
    """Reject a call whose approval has expired, even if a failed attempt has used the grant."""
    waiting = draft.state.intents[intent].status in ("awaiting_approval", "ready")
    if not (waiting and has_run_out(draft, intent)):
        return False
    if approval := live(draft, intent):
        draft.add(f.ApprovalExpired(intent=intent, approval=approval.id))
    draft.add(f.IntentRejected(intent=intent, why="expired"))
    return True
