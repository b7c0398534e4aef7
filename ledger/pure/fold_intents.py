"""The part of the fold that follows one intent through approval, attempts and doubt."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from ledger.pure import facts as f
from ledger.pure.events import Event, action_digest
from ledger.pure.state import (
    ApprovalState,
    ApprovalStatus,
    Attempt,
    FinalStatus,
    IntentState,
    IntentStatus,
    State,
    Vote,
)


class Impossible(Exception):
    """The event would break a promise."""


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Impossible(otherwise)


def digest_for(state: State, facts: f.IntentFacts) -> str:
    """The action that an event with these facts is about."""
    if isinstance(facts, f.IntentCreated):
        return action_digest(facts.intent, 1, facts.tool, facts.parts["arguments"])
    return state.intents[facts.intent].digest


def apply(state: State, event: Event, facts: f.IntentFacts) -> None:
    before = state.intents.get(facts.intent)
    if isinstance(facts, f.IntentCreated):
        expect(before is None, "the intent exists")
        intent = before = _create(state, event, facts)
    elif before is None:
        raise Impossible("its intent was never created")
    elif isinstance(facts, f.ApprovalFacts):
        intent = _approve(state, before, event, facts)
    elif isinstance(facts, f.AttemptStarted):
        intent = _start(state, before, event, facts)
    else:
        intent = _learn(before, event, facts)
    expect(event.header.action == intent.digest, "it names another action than its intent's")
    status = _status(state, intent)
    if status != before.status:
        intent = replace(intent, status=status, status_at=event.header.at)
    state.intents[intent.id] = intent


def _status(state: State, intent: IntentState) -> IntentStatus:
    if not intent.is_open:
        return intent.status
    if intent.attempts_in("in_flight"):
        return "in_flight"
    if intent.attempts_in("in_doubt"):
        return "in_doubt"
    if intent.gate and not _is_approved(state, intent):
        return "awaiting_approval"
    return "ready"


def _is_approved(state: State, intent: IntentState) -> bool:
    approval = state.approvals.get(intent.approval) if intent.approval else None
    return bool(approval and approval.status == "approved" and approval.digest == intent.digest)


def _create(state: State, event: Event, facts: f.IntentCreated) -> IntentState:
    expect(state.task.worker, "no worker holds the task")
    return IntentState(
        id=facts.intent,
        task=state.task.id,
        agent=state.task.agent,
        seq=event.header.seq,
        address=facts.address,
        tool=facts.tool,
        version=facts.version,
        requested=facts.parts["arguments"],
        arguments=facts.parts["arguments"],
        digest=digest_for(state, facts),
        backoff=facts.backoff,
        attempt_limit=facts.backoff.attempts,
        gate=facts.gate,
        key=facts.key,
        key_lifetime=facts.key_lifetime,
        holds_key=facts.key is not None,
        created_at=event.header.at,
        status_at=event.header.at,
    )


def _start(state: State, intent: IntentState, event: Event, facts: f.AttemptStarted) -> IntentState:
    now = event.header.at
    expect(state.task.worker == facts.worker, "its worker does not hold the task")
    expect(intent.status in ("ready", "in_doubt"), f"the intent is {intent.status}")
    expect(facts.attempt == len(intent.attempts) + 1, "attempts are numbered in order")
    expect(not intent.attempts_in("succeeded"), "an earlier attempt succeeded")
    for doubted in intent.attempts_in("in_doubt"):
        covered = doubted.idempotent_until and now < doubted.idempotent_until
        expect(covered, f"attempt {doubted.number} is in doubt and no idempotency key covers it")
    if intent.gate:
        expect(_is_approved(state, intent), "the call is not approved")
        expect(facts.approval == intent.approval, "it names another approval")
    if intent.approval:
        state.approvals[intent.approval] = replace(state.approvals[intent.approval], used=True)
    attempt = Attempt(
        number=facts.attempt,
        worker=facts.worker,
        started_at=now,
        deadline=facts.deadline,
        idempotent_until=facts.idempotent_until,
        readback=facts.readback,
        settle=facts.settle,
    )
    return _unschedule(intent, attempts=(*intent.attempts, attempt), misses=0, error=None)


def _learn(intent: IntentState, event: Event, facts: f.IntentFacts) -> IntentState:
    now = event.header.at
    if isinstance(facts, f.AttemptFacts):
        expect(1 <= facts.attempt <= len(intent.attempts), "that attempt never started")
    match facts:
        case f.IntentScheduled():
            expect(intent.is_open, f"the intent is {intent.status}")
            return replace(intent, next=facts.next, due_at=facts.due_at, why=facts.why)
        case f.AttemptSucceeded():
            return _succeed(intent, event, facts)
        case f.IntentSucceeded():
            return _finish(_succeed(intent, event, facts), "succeeded")
        case f.AttemptFailed():
            return _amend(
                replace(intent, error=facts.parts["error"]) if intent.is_open else intent,
                [facts.attempt],
                state="absent",
                witness="tool",
                stopped_at=now,
                retryable=facts.retryable,
                retry_after=facts.retry_after,
            )
        case f.AttemptDoubted():
            expect(intent.attempts[facts.attempt - 1].state == "in_flight", "it is not in flight")
            return _amend(
                replace(intent, error=facts.parts.get("error")),
                [facts.attempt],
                state="in_doubt",
                cause=facts.cause,
                doubted_at=now,
                stopped_at=now if facts.stopped else None,
            )
        case f.AttemptStopped():
            return _amend(intent, [facts.attempt], stopped_at=now)
        case f.ReadbackStarted():
            return replace(intent, next="readback", due_at=facts.deadline, misses=intent.misses + 1)
        case f.ReadbackAnswered():
            return _hear_readback(intent, facts)
        case f.IntentResolved():
            return _hear_verdict(intent, facts)
        case f.IntentConflicted():
            return replace(intent, conflict=facts.kind)
        case f.IntentFailed():
            return _give_up(intent, "failed", facts)
        case f.IntentRejected():
            return _give_up(intent, "rejected", facts)
        case f.IntentWithdrawn():
            return _give_up(intent, "withdrawn", facts)
        case f.KeyReleased():
            expect(not intent.is_open, "an unsettled intent keeps its key")
            return replace(intent, holds_key=False, key=None)
    raise Impossible("it is no event of an intent")


def _succeed(
    intent: IntentState, event: Event, facts: f.AttemptSucceeded | f.IntentSucceeded
) -> IntentState:
    stopped = {"stopped_at": event.header.at} if facts.witness == "tool" else {}
    if intent.result is None:
        intent = replace(intent, result=facts.parts["result"], form=facts.form)
    return _amend(intent, [facts.attempt], state="succeeded", witness=facts.witness, **stopped)


def _hear_readback(intent: IntentState, facts: f.ReadbackAnswered) -> IntentState:
    for number in facts.cleared:
        quiet = intent.attempts[number - 1].is_quiet_at(facts.asked_at)
        expect(facts.answer == "absent" and quiet, "its sender might still send")
    intent = _amend(intent, facts.cleared, state="absent", witness="readback")
    if facts.answer == "absent":
        intent = replace(intent, misses=0, absent_at=facts.asked_at)
    return _unschedule(intent) if intent.next == "readback" else intent


def _hear_verdict(intent: IntentState, facts: f.IntentResolved) -> IntentState:
    expect(intent.status == "in_doubt", f"the intent is {intent.status}")
    if facts.verdict == "happened":
        return intent
    doubted = [attempt.number for attempt in intent.attempts_in("in_doubt")]
    intent = _amend(intent, doubted, state="absent", witness="person")
    intent = _amend(intent, [facts.attempt], retryable=True, retry_after=None)
    limit = max(intent.attempt_limit, len(intent.attempts) + 1)
    return _unschedule(intent, attempt_limit=limit, approval=None)


def _give_up(intent: IntentState, status: FinalStatus, facts: f.IntentFacts) -> IntentState:
    expect(len(intent.attempts_in("absent")) == len(intent.attempts), "an attempt may have acted")
    return _finish(replace(intent, holds_key=False, error=facts.parts.get("reason")), status)


def _finish(intent: IntentState, status: FinalStatus) -> IntentState:
    expect(intent.is_open, f"the intent is already {intent.status}")
    return _unschedule(intent, status=status)


def _unschedule(intent: IntentState, **changes: Any) -> IntentState:
    return replace(intent, next=None, due_at=None, why=None, **changes)


def _amend(intent: IntentState, numbers: Collection[int], **changes: Any) -> IntentState:
    attempts = (replace(a, **changes) if a.number in numbers else a for a in intent.attempts)
    return replace(intent, attempts=tuple(attempts))


_CLOSED_AS: dict[type[f.Facts], ApprovalStatus] = {
    f.ApprovalGranted: "approved",
    f.ApprovalRejected: "rejected",
    f.ApprovalExpired: "expired",
    f.ApprovalWithdrawn: "withdrawn",
}


def _approve(
    state: State, intent: IntentState, event: Event, facts: f.ApprovalFacts
) -> IntentState:
    now = event.header.at
    if isinstance(facts, f.ApprovalRequested):
        expect(intent.status == "awaiting_approval", f"the intent is {intent.status}")
        expect(intent.gate and facts.quorum >= intent.gate.quorum, "its quorum is too small")
        state.approvals[facts.approval] = ApprovalState(
            id=facts.approval,
            task=intent.task,
            intent=intent.id,
            agent=intent.agent,
            tool=intent.tool,
            digest=intent.digest,
            arguments=intent.arguments,
            quorum=facts.quorum,
            expires_at=facts.expires_at,
            created_at=now,
            status_at=now,
        )
        return _unschedule(intent, approval=facts.approval)
    expect(facts.approval == intent.approval, "it is not the intent's current approval")
    approval = state.approvals[facts.approval]
    expect(approval.is_live, "the approval is closed")
    if isinstance(facts, f.VoteCast):
        expect(approval.status == "pending", "the approval is decided")
        expect(all(v.actor != event.header.actor for v in approval.votes), "they already voted")
        vote = Vote(event.header.actor, facts.approve, now, facts.parts.get("reason"))
        state.approvals[approval.id] = replace(approval, votes=(*approval.votes, vote))
        return intent
    state.approvals[approval.id] = replace(approval, status=_CLOSED_AS[type(facts)], status_at=now)
    if not isinstance(facts, f.ApprovalGranted):
        return intent
    expect(sum(vote.approve for vote in approval.votes) >= approval.quorum, "votes are missing")
    expect(all(vote.approve for vote in approval.votes), "someone rejected it")
    return replace(intent, next="attempt", due_at=now)
