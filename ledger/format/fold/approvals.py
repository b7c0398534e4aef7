"""The part of the fold that follows a request for approval through its stages and votes."""

from datetime import datetime, timedelta

from ledger.format import facts as f
from ledger.format.events import Event
from ledger.format.fold.invariants import expect
from ledger.format.records import replace
from ledger.format.state import ApprovalState, ApprovalStatus, IntentState, State, VoteState

_CLOSED_AS: dict[type[f.Facts], ApprovalStatus] = {
    f.ApprovalGranted: "approved",
    f.ApprovalRejected: "rejected",
    f.ApprovalReturned: "returned",
    f.ApprovalExpired: "expired",
    f.ApprovalWithdrawn: "withdrawn",
    f.ApprovalVoided: "void",
}


def apply(state: State, intent: IntentState, event: Event, facts: f.ApprovalFacts) -> IntentState:
    now = event.header.at
    if isinstance(facts, f.ApprovalRequested):
        expect(facts.approval not in state.approvals, "the approval exists")
        state.approvals[facts.approval] = _open_stage(_request(state, intent, event, facts), 1, now)
        return intent.unscheduled(approval=facts.approval)
    expect(facts.approval == intent.approval, "it is not the intent's current approval")
    approval = state.approvals[facts.approval]
    expect(approval.is_live, "the approval is closed")
    if not isinstance(facts, f.ApprovalExpired | f.ApprovalWithdrawn | f.ApprovalVoided):
        expect(approval.status == "pending", "the approval is decided")
    state.approvals[approval.id] = _change(approval, event, facts)
    granted = isinstance(facts, f.ApprovalGranted)
    return replace(intent, next="attempt", due_at=now) if granted else intent


def _request(
    state: State, intent: IntentState, event: Event, facts: f.ApprovalRequested
) -> ApprovalState:
    now = event.header.at
    expect(intent.status == "awaiting_approval", f"the intent is {intent.status}")
    expect(not intent.edit, "an edit is pending")
    assert intent.gate
    expect(facts.quorum == intent.gate.quorum, "its quorum is not its intent's")
    counted = intent.editors[-1:] if intent.gate.editor_counts else ()
    editors = (editor for editor in intent.editors if editor not in counted)
    return ApprovalState(
        id=facts.approval,
        task=intent.task,
        seq=event.header.seq,
        intent=intent.id,
        agent=intent.agent,
        tool=intent.tool,
        digest=intent.digest,
        revision=intent.revision,
        arguments=intent.arguments,
        before=intent.before,
        summary=intent.summary,
        ruling=intent.ruling,
        quorum=facts.quorum,
        stages=intent.gate.stages,
        signed=intent.gate.signed,
        barred=tuple(dict.fromkeys((*state.task.requesters, *editors))),
        expires_at=facts.expires_at,
        created_at=now,
        status_at=now,
    )


def _open_stage(approval: ApprovalState, stage: int, now: datetime) -> ApprovalState:
    after = approval.stages[stage - 1].escalate_after
    escalate_at = None if after is None else now + timedelta(seconds=after)
    return replace(approval, stage=stage, escalated=False, escalate_at=escalate_at)


def _change(approval: ApprovalState, event: Event, facts: f.ApprovalFacts) -> ApprovalState:
    now, last_stage = event.header.at, approval.stage == len(approval.stages)
    match facts:
        case f.VoteCast():
            return replace(approval, votes=(*approval.votes, _vote(approval, event, facts)))
        case f.ApprovalEscalated():
            expect(approval.escalate_at and approval.escalate_at <= now, "it is not yet due")
            return replace(approval, escalated=True, escalate_at=None)
        case f.ApprovalAdvanced():
            expect(approval.stage_is_met, "votes are missing")
            expect(facts.stage == approval.stage + 1 and not last_stage, "it is not the next stage")
            return _open_stage(approval, facts.stage, now)
        case f.ApprovalGranted():
            expect(approval.stage_is_met and last_stage, "votes are missing")
            expect(all(vote.approve for vote in approval.votes), "someone rejected it")
    return replace(approval, status=_CLOSED_AS[type(facts)], status_at=now, escalate_at=None)


def _vote(approval: ApprovalState, event: Event, facts: f.VoteCast) -> VoteState:
    voter, now = event.header.actor, event.header.at
    expect(all(vote.actor != voter for vote in approval.votes), "they already voted")
    expect(not (facts.approve and voter in approval.barred), "they asked for it or edited it")
    expect(facts.stage == approval.stage, "that stage is not open")
    expect(not approval.audience or facts.group in approval.audience, "they had no say")
    expect(approval.expires_at is None or now < approval.expires_at, "the request had expired")
    # Checking the signature takes the system chain's keys: see `ledger.format.passkeys`.
    expect(facts.signature or not approval.signed, "it needs a passkey's signature, and has none")
    return VoteState(
        actor=voter,
        approve=facts.approve,
        at=now,
        reason=facts.parts.get("reason"),
        stage=facts.stage,
        signature=facts.signature,
    )
