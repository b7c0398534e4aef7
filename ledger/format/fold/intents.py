"""The part of the fold that follows one intent through revisions, attempts and doubt."""

from collections.abc import Collection
from typing import Any, cast, get_args

from ledger.format import facts as f
from ledger.format.events import Event, action_digest
from ledger.format.fold import approvals
from ledger.format.fold.invariants import Impossible, expect
from ledger.format.records import replace
from ledger.format.state import AttemptState, FinalStatus, IntentState, IntentStatus, State


def digest_for(state: State, facts: f.IntentFacts) -> str:
    """The digest of the action that an event with these facts is about."""
    if isinstance(facts, f.IntentCreated):
        revision, tool = 1, facts.tool
    elif isinstance(facts, f.IntentRevised):
        revision, tool = facts.revision, state.intents[facts.intent].tool
    else:
        return state.intents[facts.intent].digest
    parts = facts.parts
    return action_digest(facts.intent, revision, tool, parts["arguments"], parts.get("before"))


def apply(state: State, event: Event, facts: f.IntentFacts) -> IntentState | None:
    """Change the event's intent in the state. Returns that intent as it was, if it existed."""
    earlier = before = state.intents.get(facts.intent)
    if type(facts) is f.IntentCreated:
        expect(before is None, "the intent exists")
        intent = before = _create(state, event, facts)
    elif before is None:
        raise Impossible("its intent was never created")
    elif type(facts) is f.AttemptStarted:
        intent = _start(state, before, event, facts)
    elif type(facts) is f.IntentSucceeded:
        intent = _finish(_succeed(before, event, facts), "succeeded")
    elif isinstance(facts, f.ApprovalFacts):
        intent = approvals.apply(state, before, event, facts)
    elif isinstance(facts, f.IntentRuled | f.EditProposed | f.EditRefused | f.IntentRevised):
        intent = _reconsider(state, before, event, facts)
    else:
        intent = _change(before, event, facts)
    expect(event.header.action == intent.digest, "it names another action than its intent's")
    status = _status(state, intent)
    if status != before.status:
        intent = replace(intent, status=status, status_at=event.header.at)
    state.intents[facts.intent] = intent
    return earlier


def _status(state: State, intent: IntentState) -> IntentStatus:
    if not intent.is_open:
        return intent.status
    states = [attempt.state for attempt in intent.attempts]
    if "in_flight" in states:
        return "in_flight"
    if "in_doubt" in states:
        return "in_doubt"
    if intent.gate and not _is_approved(state, intent):
        return "awaiting_approval"
    return "ready"


def _is_approved(state: State, intent: IntentState) -> bool:
    approval = state.approval_of(intent)
    return bool(approval and approval.status == "approved" and approval.digest == intent.digest)


def _create(state: State, event: Event, facts: f.IntentCreated) -> IntentState:
    expect(state.task.worker, "no worker holds the task")
    expect(facts.undoes or not state.task.unwinding, "the task is being wound up")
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
        ruling=facts.ruling,
        gate=facts.gate,
        own_gate=facts.own_gate,
        before=facts.parts.get("before"),
        summary=facts.parts.get("summary"),
        explanation=facts.parts.get("explanation"),
        verification="owed" if facts.verify else None,
        compensation="possible" if facts.compensable else None,
        undoes=facts.undoes,
        key=facts.key,
        key_lifetime=facts.key_lifetime,
        holds_key=facts.key is not None,
        created_at=event.header.at,
        status_at=event.header.at,
    )


def _reconsider(
    state: State, intent: IntentState, event: Event, facts: f.IntentFacts
) -> IntentState:
    """Apply a change to the action or to its gate. Earlier approvals stop counting."""
    expect(intent.status in ("awaiting_approval", "ready"), f"the intent is {intent.status}")
    # A denial has no gate, so a ruling after one could drop the need for signed votes.
    expect(intent.ruling.effect != "deny", "policy denied the call")
    earlier = state.approval_of(intent)
    expect(not (earlier and earlier.is_live), "its approval was not voided")
    intent = intent.unscheduled(approval=None)
    if isinstance(facts, f.IntentRuled | f.IntentRevised) and intent.gate and intent.gate.signed:
        still_signed = facts.gate and facts.gate.signed
        expect(still_signed or facts.ruling.effect == "deny", "it drops the need for signed votes")
    if isinstance(facts, f.IntentRuled):
        return replace(intent, ruling=facts.ruling, gate=facts.gate)
    if isinstance(facts, f.EditProposed):
        expect(intent.gate and not intent.edit, "it is not open to an edit")
        editors = (*intent.editors, event.header.actor)
        return replace(intent, edit=facts.parts["changes"], editors=editors)
    if not isinstance(facts, f.IntentRevised):
        expect(intent.edit, "no edit was proposed")
        return replace(intent, edit=None, editors=intent.editors[:-1])
    expect(facts.revision == intent.revision + 1, "revisions are numbered in order")
    same = facts.parts["arguments"] == intent.arguments
    expect(intent.edit if facts.why == "edit" else same, "nobody proposed other arguments")
    return replace(
        intent,
        revision=facts.revision,
        digest=digest_for(state, facts),
        arguments=facts.parts["arguments"],
        before=facts.parts.get("before"),
        summary=facts.parts.get("summary"),
        ruling=facts.ruling,
        gate=facts.gate,
        own_gate=facts.own_gate,
        key=facts.key,
        holds_key=facts.key is not None,
        edit=None,
    )


def _start(state: State, intent: IntentState, event: Event, facts: f.AttemptStarted) -> IntentState:
    now = event.header.at
    expect(state.task.worker == facts.worker, "its worker does not hold the task")
    expect(intent.status in ("ready", "in_doubt"), f"the intent is {intent.status}")
    expect(state.wants(intent), "the task no longer wants it")
    expect(facts.attempt == len(intent.attempts) + 1, "attempts are numbered in order")
    expect(not intent.attempts_in("succeeded"), "an earlier attempt succeeded")
    for doubted in intent.attempts_in("in_doubt"):
        covered = doubted.idempotent_until and now < doubted.idempotent_until
        expect(covered, f"attempt {doubted.number} is in doubt and no idempotency key covers it")
    expect(intent.ruling.effect != "deny", "policy denied the call")
    if intent.gate or intent.ruling.effect == "ask":
        expect(_is_approved(state, intent), "the call is not approved")
        expect(facts.approval == intent.approval, "it names another approval")
    if intent.approval:
        state.approvals[intent.approval] = replace(state.approvals[intent.approval], used=True)
    attempt = AttemptState(
        number=facts.attempt,
        worker=facts.worker,
        started_at=now,
        deadline=facts.deadline,
        idempotent_until=facts.idempotent_until,
        readback=facts.readback,
        settle=facts.settle,
    )
    return intent.unscheduled(attempts=(*intent.attempts, attempt), misses=0, error=None)


def _change(intent: IntentState, event: Event, facts: f.IntentFacts) -> IntentState:
    now = event.header.at
    if isinstance(facts, f.AttemptFacts):
        expect(1 <= facts.attempt <= len(intent.attempts), "that attempt never started")
    match facts:
        case f.IntentScheduled():
            expect(intent.is_open, f"the intent is {intent.status}")
            return replace(intent, next=facts.next, due_at=facts.due_at, why=facts.why)
        case f.IntentThrottled():
            expect(intent.is_open, f"the intent is {intent.status}")
            return replace(intent, next="attempt", due_at=facts.until, throttled=True)
        case f.IntentObserved():
            return intent
        case f.IntentAbandoned():
            return replace(intent, abandoned=True)
        case f.AttemptSucceeded():
            return _succeed(intent, event, facts)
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
            # An attempt that is only assumed after a restore does not count against the limit.
            limit = intent.attempt_limit + (facts.cause == "restore")
            return _amend(
                replace(intent, error=facts.parts.get("error"), attempt_limit=limit),
                [facts.attempt],
                state="in_doubt",
                cause=facts.cause,
                doubted_at=now,
                retry_after=facts.retry_after,
                stopped_at=now if facts.stopped else None,
            )
        case f.AttemptStopped():
            return _amend(intent, [facts.attempt], stopped_at=now)
        case f.ReadbackRequested():
            expect(intent.status == "in_doubt", f"the intent is {intent.status}")
            return replace(intent, next="readback", due_at=now, why=None, misses=0)
        case f.ReadbackStarted():
            intent = replace(intent, reader=facts.reader, read_at=now)
            return replace(intent, next="readback", due_at=facts.deadline, misses=intent.misses + 1)
        case f.ReadbackAnswered():
            return _apply_readback(intent, facts)
        case f.IntentResolved():
            return _apply_verdict(intent, facts)
        case f.IntentConflicted():
            return replace(intent, conflict=facts.kind, flagged=True)
        case f.IntentVerified(passed=True):
            return replace(intent, verification="passed")
        case f.IntentVerified():
            finding = facts.parts["finding"]
            return replace(intent, verification="failed", finding=finding, flagged=True)
        case f.IntentAcknowledged():
            return replace(intent, flagged=False)
        case f.IntentFailed():
            return _give_up(intent, "failed", facts)
        case f.IntentRejected():
            return _give_up(intent, "rejected", facts)
        case f.IntentWithdrawn():
            return _give_up(intent, "withdrawn", facts)
        case f.IntentReversed():
            return _reverse(intent, facts)
        case f.CompensationStarted():
            expect(intent.status == "succeeded", f"the intent is {intent.status}")
            expect(intent.compensation == "possible", "it is not open to be undone")
            return replace(intent, compensation="started", undoer=facts.task)
        case f.IntentSeen() | f.IntentUnseen():
            known = {**(intent.seen_by or {}), facts.task: isinstance(facts, f.IntentSeen)}
            if known.get(intent.task):  # For the intent's own task, True is the default.
                del known[intent.task]
            return replace(intent, seen_by=known or None)
        case f.CompensationEnded(undone=True):
            return replace(intent, compensation="done")
        case f.CompensationEnded():
            finding = facts.parts["reason"]
            return replace(intent, compensation="failed", finding=finding, flagged=True)
        case f.KeyReleased():
            expect(not intent.is_open, "an unsettled intent keeps its key")
            return replace(intent, holds_key=False, key=None)
    raise Impossible("it is no event of an intent")


def _succeed(
    intent: IntentState, event: Event, facts: f.AttemptSucceeded | f.IntentSucceeded
) -> IntentState:
    expect(1 <= facts.attempt <= len(intent.attempts), "that attempt never started")
    stopped = {"stopped_at": event.header.at} if facts.witness == "tool" else {}
    if intent.result is None:
        intent = replace(intent, result=facts.parts["result"], form=facts.form)
    return _amend(intent, [facts.attempt], state="succeeded", witness=facts.witness, **stopped)


def _apply_readback(intent: IntentState, facts: f.ReadbackAnswered) -> IntentState:
    for number in facts.cleared:
        quiet = intent.attempts[number - 1].is_quiet_at(facts.asked_at)
        expect(facts.answer == "absent" and quiet, "its sender might still send")
    intent = _amend(intent, facts.cleared, state="absent", witness="readback")
    intent = replace(intent, reader=None, read_at=None)
    if facts.answer == "absent":
        intent = replace(intent, misses=0, absent_at=facts.asked_at)
    return intent.unscheduled() if intent.next == "readback" else intent


def _apply_verdict(intent: IntentState, facts: f.IntentResolved) -> IntentState:
    expect(intent.status == "in_doubt", f"the intent is {intent.status}")
    if facts.verdict == "happened":
        return intent
    doubted = [attempt.number for attempt in intent.attempts_in("in_doubt")]
    intent = _amend(intent, doubted, state="absent", witness="person")
    intent = _amend(intent, [facts.attempt], retryable=True, retry_after=None)
    limit = max(intent.attempt_limit, len(intent.attempts) + 1)
    return intent.unscheduled(attempt_limit=limit, approval=None)


def _reverse(intent: IntentState, facts: f.IntentReversed) -> IntentState:
    expect(intent.status in get_args(FinalStatus), f"the intent is {intent.status}")
    expect(intent.result, "it had no effect")
    expect(intent.compensation not in ("started", "done"), "its compensation has begun")
    before = cast(FinalStatus, intent.status)
    intent = replace(intent, reversed_from=before, reversal=facts.parts["reason"])
    return replace(intent, status="reversed", holds_key=False, key=None)


def _give_up(intent: IntentState, status: FinalStatus, facts: f.IntentFacts) -> IntentState:
    expect(len(intent.attempts_in("absent")) == len(intent.attempts), "an attempt may have acted")
    return _finish(replace(intent, holds_key=False, error=facts.parts.get("reason")), status)


def _finish(intent: IntentState, status: FinalStatus) -> IntentState:
    expect(intent.is_open, f"the intent is already {intent.status}")
    return intent.unscheduled(status=status, edit=None)


def _amend(intent: IntentState, numbers: Collection[int], **changes: Any) -> IntentState:
    attempts = [replace(a, **changes) if a.number in numbers else a for a in intent.attempts]
    return replace(intent, attempts=tuple(attempts))
