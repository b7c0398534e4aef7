"""Takes a tool call as far as a recorded attempt. Nothing else starts an attempt.

The session calls `begin` until the call has an answer. `_propose` creates the intent, and starts
its attempt in the same commit if nothing must be waited for. Otherwise `_dispatch` starts it later,
and first checks again all that allowed the call, since any of it may have changed.
"""

from dataclasses import asdict
from datetime import timedelta
from uuid import UUID

from approvals.limits import rates
from approvals.policy import caps, controls
from approvals.policy.evaluation import Decision
from approvals.requests import lifecycle, signatures
from approvals.stops import emergency
from counterfoil.protocol import Assignment, Prepared, Run, ToolCall
from ledger.format import facts as f
from ledger.format.state import IntentState
from ledger.store import reading
from ledger.store.draft import TaskDraft, text
from workers.engine.intents import (
    business_keys,
    forgotten,
    hooks,
    outcomes,
    recovery,
    revisions,
    rulings,
)
from workers.engine.intents.hooks import BeforeState
from workers.engine.replay import unseen
from workers.engine.replay.history import History
from workers.engine.work import duplicates
from workers.names import claims, owners

NextAction = Assignment | f.Wait | None
"""Code to run, something to wait for, or None to decide again."""
_NOT_REACHED = "by an agent that this account does not reach"


def begin(
    draft: TaskDraft, history: History, call: ToolCall, before: BeforeState | None
) -> NextAction:
    """Add the call's next events to the draft. `before` is its hook's latest reading."""
    id = history.call_id(call.address)
    intent = draft.state.intents.get(id)
    if intent is None:
        return _propose(draft, history, call, before, id)
    if not intent.is_open:
        return hooks.verify(draft, history, call, intent)
    if intent.edit:
        arguments, changes = history.part(intent.arguments), history.part(intent.edit)
        new = hooks.prepare(draft, history, call, before, arguments, changes)
        if not isinstance(new, Prepared):
            return new
        revisions.apply_edit(draft, call, intent, new)
        return None
    if lifecycle.expire_if_due(draft, id):
        return None
    if intent.next != "attempt" or (intent.due_at and intent.due_at > draft.at):
        return f.Wait(kind="intent", intent=id)
    return _dispatch(draft, history, call, before, intent)


def _propose(
    draft: TaskDraft, history: History, call: ToolCall, before: BeforeState | None, id: UUID
) -> NextAction:
    known, name_refusal = claims.for_call(
        owners.for_decision(draft), draft.actor, draft.state.task.agent, call
    )
    if name_refusal:
        outcomes.refuse(draft, call, name_refusal, code="not_executed")
        return None
    decision = rulings.decide(draft, call, id, call.arguments, edited=False)
    denied = decision.ruling.effect == "deny"
    # A repeat adds nothing to a cap, so it may get the first result. Any other denial is final.
    may_follow = not denied or decision.ruling.ground == "cap"
    if may_follow and (duplicate := history.effects.duplicate(draft, call)):
        return _follow(draft, history, call, duplicate)
    if may_follow and (found := business_keys.first_call(draft, call, known)):
        first, advice = found
        if not history.reaches(first.agent):
            return business_keys.wait_or_refuse(draft, call, first, _NOT_REACHED)
        if advice:
            return business_keys.wait_or_refuse(draft, call, first, advice)
        return business_keys.follow(draft, call, first)
    if denied:
        _create(draft, history, call, id, decision, Prepared(call.arguments, None))
        reason = text(rulings.refusal(decision, call.name, call.arguments))
        draft.add(f.IntentRejected(intent=id, why="policy"), reason=reason)
        return None
    new = hooks.prepare(draft, history, call, before, call.arguments)
    if not isinstance(new, Prepared):
        return new
    if too_large := rulings.refusal(decision, call.name, call.arguments, new.before):
        outcomes.refuse(draft, call, too_large, code="unstorable_value")
        return None
    _create(draft, history, call, id, decision, new)
    if decision.gate or emergency.blocking_stop(draft, call.name):
        recovery.advance(draft, id)
        return f.Wait(kind="intent", intent=id) if decision.gate else None
    intent = draft.state.intents[id]
    return _throttle(draft, call, intent) or _start(draft, call, intent, call.arguments)


def _follow(draft: TaskDraft, history: History, call: ToolCall, first: IntentState) -> NextAction:
    """The call duplicates an unseen effect. Wait for that to end, and take its result."""
    if first.is_open:
        return f.Wait(kind="key", intent=first.id)
    if (own := history.call_id(call.address)) in draft.state.intents:
        lifecycle.withdraw(draft, own)
        draft.add(f.IntentWithdrawn(intent=own))
    if not history.reaches(first.agent):
        return business_keys.wait_or_refuse(draft, call, first, _NOT_REACHED)
    assert first.result and first.form
    wanted = {(first.task, part) for part in (first.requested, first.arguments, first.result)}
    stored: dict[str, bytes] = {}
    readable = reading.values(wanted, stored, secrets=True)
    if reading.erased([place for place in wanted if place[1] not in readable], stored):
        reason = (
            f"Tool {call.name} did not run: it may repeat a call that this work made in task "
            f"{first.task}, whose record has been erased. If it should happen, start a new task."
        )
        outcomes.refuse(draft, call, reason, code="key_conflict")
        return None
    reading.part(first.task, first.arguments, stored, secrets=True)  # Raises if that is damaged.
    result = reading.part(first.task, first.result, stored, secrets=True)
    draft.secrets.learn(stored.values())
    business_keys.record_duplicate(draft, call, first, result, why="unseen")
    if first.form != "described":
        unseen.mark_effect(draft, first.id, seen=True)
    duplicates.rely_on(draft, first)  # This locks the intent's row, so it must follow the append.
    return None


def _create(
    draft: TaskDraft, history: History, call: ToolCall, id: UUID, decision: Decision, new: Prepared
) -> None:
    note = history.replay.markers.get(call.note or "")
    undoes = UUID(call.undoes) if call.undoes else None
    undone = draft.state.intents.get(undoes) if undoes else None
    cause = history.replay.records.get(call.cause or "")
    ref = cause.order if cause else history.replay.last_cause
    if undoes:
        ref = undone.seq if undone else None
    created = f.IntentCreated(
        intent=id,
        address=call.address,
        tool=call.name,
        version=call.version,
        backoff=f.Backoff(**asdict(call.retry)),
        ruling=decision.ruling,
        gate=decision.gate,
        own_gate=rulings.own_gate(call, edited=False),
        key=business_keys.hash_for(draft, call.name, new.key),
        key_lifetime=call.key_lifetime,
        verify="verify" in call.hooks,
        compensable="compensate" in call.hooks and not undoes,
        undoes=undoes,
        site=call.site,
        parts={"explanation": note.parts["text"]} if note else {},
    )
    draft.add(
        created,
        ref=ref,
        arguments=draft.hide(call.arguments, call.secret),
        key=text(new.key),
        before=new.before and draft.hide_echoes(new.before, call.arguments, call.secret),
        summary=text(new.summary),
    )
    rulings.observe(draft, call, draft.state.intents[id], call.arguments)


def _dispatch(
    draft: TaskDraft,
    history: History,
    call: ToolCall,
    before: BeforeState | None,
    intent: IntentState,
) -> NextAction:
    if stop := emergency.blocking_stop(draft, call.name):
        return f.Wait(kind="stop", intent=intent.id, stop=stop)
    if intent.status == "in_doubt":
        # The recorded key must outlast this attempt, and this code must still be sending it.
        ends_by = draft.at + timedelta(seconds=call.timeout)
        if call.idempotent_for is None or not recovery.key_covers(intent, ends_by):
            recovery.advance(draft, intent.id, no_repeat="key_expired")
            return None
        if lifecycle.has_run_out(draft, intent.id):
            recovery.advance(draft, intent.id, no_repeat="approval_expired")
            return None
    # A fork may have made the same call while this one waited for its approval.
    elif duplicate := history.effects.duplicate(draft, call):
        return _follow(draft, history, call, duplicate)
    arguments = history.part(intent.arguments)
    decision = rulings.decide(draft, call, intent.id, arguments, edited=bool(intent.editors))
    if not revisions.is_covered(intent, decision):
        revisions.rule_again(draft, intent, decision, arguments)
        return None
    # Check the before-state, unless an attempt is in doubt: that attempt may have changed it.
    # An edit is checked again too, since what the tool allows may depend on that state.
    changes = hooks.NO_CHANGES if intent.editors and "check_edit" in call.hooks else None
    must_look = intent.before or "before" in call.hooks or changes
    if intent.gate and intent.status == "ready" and must_look:
        new = hooks.prepare(draft, history, call, before, arguments, changes)
        if not isinstance(new, Prepared):
            return new
        shown = history.part(intent.before) if intent.before else None
        if revisions.before_state_changed(shown, new.before):
            revisions.show_again(draft, call, intent, new)
            return None
    rulings.observe(draft, call, intent, arguments)
    return _throttle(draft, call, intent) or _start(draft, call, intent, arguments)


def _throttle(draft: TaskDraft, call: ToolCall, intent: IntentState) -> f.Wait | None:
    """Hold the tool to its rate, across all workers. A call that must wait gets a start time."""
    if call.rate is None:
        return None
    if (until := rates.take_slot(draft, intent, call.rate)) is None:
        return None
    draft.add(f.IntentThrottled(intent=intent.id, until=until))
    return f.Wait(kind="intent", intent=intent.id)


def _start(draft: TaskDraft, call: ToolCall, intent: IntentState, arguments: bytes) -> Run | None:
    assert draft.state.task.worker
    if (request := draft.state.approval_of(intent)) and request.signed:
        signatures.require_valid(request)
    idempotent_until = None
    if call.idempotent_for is not None:
        # The key lasts from the first real attempt. One that a restore put in doubt sent nothing.
        first = next((a for a in intent.attempts if a.cause != "restore"), None)
        since = first.started_at if first else draft.at
        recorded = first.idempotent_until if first else None
        idempotent_until = recorded or since + timedelta(seconds=call.idempotent_for)
    in_force = controls.for_decision(draft)
    started = f.AttemptStarted(
        intent=intent.id,
        attempt=len(intent.attempts) + 1,
        worker=draft.state.task.worker,
        policy=in_force.version,
        approval=intent.approval,
        deadline=draft.at + timedelta(seconds=call.timeout),
        idempotent_until=idempotent_until,
        readback="readback" in call.hooks,
        settle=call.settle,
    )
    caps.count_attempt(draft, intent, arguments)
    if in_force.restore and forgotten.doubt(draft, in_force.restore, call, intent, started):
        return None
    draft.add(started)
    return Run(arguments, str(intent.id), started.attempt)
