"""Approving and rejecting. A vote counts only for the exact action whose digest it names."""

from uuid import UUID

from ledger import reading, writer
from ledger.access import Actor, May
from ledger.draft import TaskDraft, text
from ledger.errors import Conflict, Forbidden, Invalid
from ledger.models import Approval
from ledger.pure import facts as f
from ledger.pure.events import Damaged, action_digest
from ledger.pure.state import ApprovalState, TaskState


def approve(actor: Actor, approval: UUID, digest: str, reason: str = "") -> None:
    _vote(actor, approval, digest, reason.strip(), approve=True)


def reject(actor: Actor, approval: UUID, digest: str, reason: str) -> None:
    _vote(actor, approval, digest, reason.strip(), approve=False)


def check_voter(actor: Actor, task: TaskState, approval: ApprovalState, *, approve: bool) -> None:
    """Refuse someone who has no say in this request."""
    actor.require(May.APPROVE, approval.agent)
    if any(vote.actor == actor.id for vote in approval.votes):
        raise Conflict("already_voted", "You have already decided. Each person counts once.")
    if approve and actor.id == task.starter:
        raise Forbidden(
            "own_task", "You started this task, so someone else must approve its calls."
        )


def _vote(actor: Actor, id: UUID, digest: str, reason: str, *, approve: bool) -> None:
    row = actor.get(Approval, id)
    actor.require(May.APPROVE, row.agent)

    def decide(draft: TaskDraft) -> None:
        approval = draft.state.approvals[id]
        _check_open(draft, approval, digest)
        check_voter(actor, draft.state.task, approval, approve=approve)
        if not (approve or reason):
            raise Invalid("reason_required", "Say why you reject it. The agent gets your reason.")
        if approve:
            _check_shown(draft, approval)
        intent = approval.intent
        vote = draft.add(
            f.VoteCast(intent=intent, approval=id, approve=approve), reason=text(reason)
        )
        if not approve:
            draft.add(f.ApprovalRejected(intent=intent, approval=id))
            draft.add(f.IntentRejected(intent=intent, why="vote", parts=vote.facts.parts))
        elif len(draft.state.approvals[id].votes) >= approval.quorum:
            draft.add(f.ApprovalGranted(intent=intent, approval=id))

    writer.append(writer.FromTables(row.task, row.intent), actor.id, decide)


def _check_open(draft: TaskDraft, approval: ApprovalState, digest: str) -> None:
    overdue = approval.expires_at is not None and approval.expires_at <= draft.at
    if approval.status != "pending" or overdue:
        status = "expired" if approval.status == "pending" else approval.status
        raise Conflict("already_decided", f"This request is already {status}. Nothing was changed.")
    if digest.strip().lower() != approval.digest:
        raise Conflict(
            "stale_digest",
            "That digest is not this request's, so your decision may be about another action. "
            "Load the request again and decide on what it shows.",
        )


def _check_shown(draft: TaskDraft, approval: ApprovalState) -> None:
    """Pages show what the query table points to. Make sure that is what the digest covers."""
    revision = draft.state.intents[approval.intent].revision
    shown = action_digest(approval.intent, revision, approval.tool, approval.arguments)
    if shown != approval.digest:
        raise Damaged(approval.task, None, "table", "its request does not match its digest")
    reading.part(approval.task, approval.arguments)
