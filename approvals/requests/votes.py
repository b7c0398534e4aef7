"""A person's decision on a request: approve, reject, ask for changes, or edit (see `edits`).

A request has one or more stages. Each needs a quorum from its groups, and a person counts once in
the whole request. The approval that completes a stage opens the next, or grants the request if it
was the last. One vote against ends the request. Whoever asked for the task may not approve, and nor
may an editor unless the policy allows it.

A decision names the digest that the person was shown. It covers the tool, the arguments, the
before-state and the revision, so a vote never counts for an action that changed after it was read.
It names the stage too, so that a vote meant as a manager's never counts as that of finance.
If the request is `signed`, every vote needs the voter's passkey, and `signature` is its answer.

Every decision goes through `decide`, whose checks run inside `writer.append`. If two people vote at
once, one commit finds that the chain has moved, and is checked again on the newer state. So a
quorum is completed once, and the slower voter may be told that the request is already decided.
Refused decisions are recorded in the system chain, where auditors can find them.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Literal
from uuid import UUID

from approvals.policy import wording
from approvals.requests import lifecycle, signatures
from ledger.access import passkeys
from ledger.access.actors import Actor, May
from ledger.access.webauthn import Answer
from ledger.errors import Conflict, Forbidden, Invalid, Refusal
from ledger.format import facts as f
from ledger.format.events import Damaged, action_digest
from ledger.format.state import ApprovalState, State, TaskState
from ledger.models import Approval
from ledger.store import reading, row_checks, tables, writer
from ledger.store.draft import TaskDraft, text

Kind = Literal[f.VoteKind, "edit"]


class _OneCall(writer.FromTables):
    """A decision reads no other call, so it costs the same however many its task has open."""

    def current(self, *, refresh: bool) -> State:
        assert self.intent
        return tables.load_call(self.task, self.intent)


def approve(
    actor: Actor,
    approval: UUID,
    digest: str,
    reason: str = "",
    stage: int | None = None,
    signature: Answer | None = None,
) -> None:
    def vote(draft: TaskDraft, request: ApprovalState) -> None:
        # Pages show the request from its row, so check that the digest covers what they showed.
        shown = (request.revision, request.tool, request.arguments, request.before)
        if action_digest(request.intent, *shown) != request.digest:
            raise Damaged(request.task, None, "table", "its request does not match its digest")
        for commitment in filter(None, (request.arguments, request.before)):
            reading.part(request.task, commitment)
        if stage is None and _was_asked_earlier(actor, request):
            raise Invalid(
                "stage_required",
                f"This request has moved on to stage {request.stage}, and you could have meant an "
                "earlier one. Give the stage that you are approving. Nothing was changed.",
            )
        _cast(draft, actor, request, reason, "approve", signature)
        intent, reached = request.intent, request.stage
        if not draft.state.approvals[approval].stage_is_met:
            return
        if reached < len(request.stages):
            draft.add(f.ApprovalAdvanced(intent=intent, approval=approval, stage=reached + 1))
        else:
            draft.add(f.ApprovalGranted(intent=intent, approval=approval))

    decide(actor, approval, digest, stage, "approve", vote)


def reject(
    actor: Actor,
    approval: UUID,
    digest: str,
    reason: str,
    stage: int | None = None,
    signature: Answer | None = None,
) -> None:
    def vote(draft: TaskDraft, request: ApprovalState) -> None:
        if not reason.strip():
            raise Invalid("reason_required", "Say why you reject it. The agent gets your reason.")
        parts = _cast(draft, actor, request, reason, "reject", signature)
        draft.add(f.ApprovalRejected(intent=request.intent, approval=request.id))
        draft.add(f.IntentRejected(intent=request.intent, why="vote", parts=parts))

    decide(actor, approval, digest, stage, "reject", vote)


def request_changes(
    actor: Actor,
    approval: UUID,
    digest: str,
    reason: str,
    stage: int | None = None,
    signature: Answer | None = None,
) -> None:
    """Send the call back. The agent gets the comment, and may propose another."""

    def vote(draft: TaskDraft, request: ApprovalState) -> None:
        if not reason.strip():
            raise Invalid("reason_required", "Say what should change. The agent gets your comment.")
        parts = _cast(draft, actor, request, reason, "request_changes", signature)
        draft.add(f.ApprovalReturned(intent=request.intent, approval=request.id))
        draft.add(f.IntentRejected(intent=request.intent, why="changes", parts=parts))

    decide(actor, approval, digest, stage, "request_changes", vote)


BY_KIND: dict[f.VoteKind, Callable[[Actor, UUID, str, str, int | None, Answer | None], None]] = {
    "approve": approve,
    "reject": reject,
    "request_changes": request_changes,
}


def check_voter(actor: Actor, task: TaskState, approval: ApprovalState, *, approve: bool) -> None:
    """Refuse someone who may not vote on this request now."""
    _check_asked(actor, approval)
    if not approve or actor.id not in approval.barred:
        return
    if actor.id not in task.requesters:
        raise Forbidden("own_edit", "You edited this call, so someone else must approve it.")
    hows = {task.on_behalf_of: "This task runs for you", task.starter: "You started this task"}
    how = hows.get(actor.id, "You asked for the work that this task came of")
    raise Forbidden("own_task", f"{how}, so someone else must approve its calls.")


def may_approve(actor: Actor, approval: ApprovalState) -> bool:
    try:
        _check_asked(actor, approval)
    except Refusal:
        return False
    return actor.id not in approval.barred


def _check_asked(actor: Actor, approval: ApprovalState) -> None:
    actor.require(May.APPROVE, approval.agent)
    if any(vote.actor == actor.id for vote in approval.votes):
        raise Conflict("already_voted", "You have already decided. Each person counts once.")
    if approval.audience and actor.groups.isdisjoint(approval.audience):
        groups = " or ".join(approval.audience)
        raise Forbidden("not_asked", f"This request is waiting for someone in {groups}.")


def _was_asked_earlier(actor: Actor, approval: ApprovalState) -> bool:
    return any(
        not stage.groups or not actor.groups.isdisjoint(stage.groups + stage.escalate_to)
        for stage in approval.stages[: approval.stage - 1]
    )


def decide(
    actor: Actor,
    id: UUID,
    digest: str,
    stage: int | None,
    kind: Kind,
    act: Callable[[TaskDraft, ApprovalState], None],
) -> None:
    """Let `act` add its events, if the request is open, is as it was shown and asks this person."""

    def checked(draft: TaskDraft) -> None:
        approval = draft.state.approvals[id]
        _check_open(draft, approval, digest, stage)
        row_checks.require_pending(approval, draft.state.intents[approval.intent], draft.after.seq)
        if lifecycle.escalate_if_due(draft, approval.intent):
            approval = draft.state.approvals[id]
        check_voter(actor, draft.state.task, approval, approve=kind == "approve")
        act(draft, approval)

    row = admit(actor, id, kind)
    with _recording_refusal(actor, id, kind):
        writer.append(_OneCall(row.task, row.intent), actor.id, checked)


def admit(actor: Actor, id: UUID, kind: Kind) -> Approval:
    """Fetch the request if the actor has the approver's role for it. Otherwise record a refusal."""
    with _recording_refusal(actor, id, kind):
        row = actor.get(Approval, id)
        actor.require(May.APPROVE, row.agent)
    return row


@contextlib.contextmanager
def _recording_refusal(actor: Actor, id: UUID, kind: Kind) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        # An incomplete form, or an id that names no request, is not worth an audit event.
        if not isinstance(refusal, Invalid) and Approval.objects.filter(id=id).exists():
            refused = f.DecisionRefused(approval=id, decision=kind, code=refusal.code)
            writer.record(actor.id, refused)
        raise


def _cast(
    draft: TaskDraft,
    actor: Actor,
    request: ApprovalState,
    reason: str,
    kind: f.VoteKind,
    answer: Answer | None,
) -> dict[str, str]:
    signature = None
    if request.signed:
        expected = signatures.challenge(request, request.stage, actor.id, kind)
        signature = passkeys.require_signature(actor, expected, answer)
    vote = f.VoteCast(
        intent=request.intent,
        approval=request.id,
        approve=kind == "approve",
        changes=kind == "request_changes",
        stage=request.stage,
        group=next((group for group in request.audience if group in actor.groups), None),
        signature=signature,
    )
    return draft.add(vote, reason=text(reason.strip())).facts.parts


def _check_open(draft: TaskDraft, approval: ApprovalState, digest: str, stage: int | None) -> None:
    if approval.status == "void":
        raise Conflict(
            "superseded",
            "This request is void: the call, the state that it showed or the policy has changed. "
            "Nothing was changed. Look at the task for the request that replaces it.",
        )
    overdue = approval.expires_at is not None and approval.expires_at <= draft.at
    if approval.status != "pending" or overdue:
        status = {"pending": "expired", "returned": "sent back"}.get(
            approval.status, approval.status
        )
        raise Conflict("already_decided", f"This request is already {status}. Nothing was changed.")
    if digest.strip().lower() != approval.digest:
        raise Conflict(
            "stale_digest",
            "That digest is not this request's, so your decision may be about another action. "
            "Load the request again and decide on what it shows.",
        )
    if stage not in (None, approval.stage):
        raise Conflict(
            "stale_stage",
            f"You decided for stage {stage}, but the request is at stage {approval.stage}, which "
            f"is for {wording.stage(approval.current_stage)}. Nothing was changed. Decide again "
            "only if you mean to do so at this stage.",
        )
