"""Changes the arguments or the approval rule of an unsent intent. Approvers are asked again."""

from typing import Literal

from approvals.policy import gates
from approvals.policy.evaluation import Decision
from approvals.requests import lifecycle
from counterfoil import codec
from counterfoil.protocol import Prepared, ToolCall
from ledger.format import facts as f
from ledger.format.records import replace
from ledger.format.state import IntentState
from ledger.store.draft import TaskDraft, text
from workers.engine.intents import business_keys, hooks, recovery, rulings


def apply_edit(draft: TaskDraft, call: ToolCall, intent: IntentState, new: Prepared) -> None:
    decision = rulings.decide(draft, call, intent.id, new.arguments, edited=True)
    refusal = rulings.refusal(decision, call.name, new.arguments, new.before)
    key = business_keys.hash_for(draft, call.name, new.key)
    others = [h for h in business_keys.hashes_for(draft, call.name, new.key) if h != intent.key]
    if not refusal and any(business_keys.holder(draft, other) for other in others):
        refusal = f"Its business key would be {(new.key or '')[:200]!r}, which another call has."
    if refusal:
        hooks.refuse_edit(draft, intent, refusal)
        return
    assert intent.gate
    assert decision.gate
    # The rule that set the expiry may not match the new arguments, but an edit must not lift it.
    expires = min(filter(None, (intent.gate.expires, decision.gate.expires)), default=None)
    # Nor may it lift the need for signed votes, or a token could edit its way out of that.
    signed = intent.gate.signed or decision.gate.signed
    decision = Decision(decision.ruling, replace(decision.gate, expires=expires, signed=signed))
    _revise(draft, call, intent, new, "edit", decision, key)


def is_covered(intent: IntentState, decision: Decision) -> bool:
    """Whether what was approved, if anything had to be, is enough for the rules as they are now."""
    if decision.gate is None:
        return decision.ruling.effect == "allow"
    if intent.gate is None or not gates.satisfies(intent.gate, decision.gate):
        return False
    editor_may_have_voted = bool(intent.editors) and intent.gate.editor_counts
    return decision.gate.editor_counts or not editor_may_have_voted


def rule_again(draft: TaskDraft, intent: IntentState, decision: Decision, arguments: bytes) -> None:
    if intent.status == "in_doubt":  # It may have happened, so it is too late to deny it or ask.
        recovery.advance(draft, intent.id, no_repeat="policy")
        return
    lifecycle.void(draft, intent.id, "policy")
    gate = decision.gate
    # Add to the old gate and never replace it, or a cap that comes and goes could ask for ever.
    if gate and intent.gate:
        gate = gates.combine([intent.gate, gate], editor_counts=gate.editor_counts)
    draft.add(f.IntentRuled(intent=intent.id, ruling=decision.ruling, gate=gate))
    if refusal := rulings.refusal(decision, intent.tool, arguments):
        draft.add(f.IntentRejected(intent=intent.id, why="policy"), reason=text(refusal))
    else:
        recovery.advance(draft, intent.id)


def before_state_changed(shown: bytes | None, now: bytes | None) -> bool:
    if shown is None or now is None:
        return shown != now
    return shown != now and codec.canonical(shown) != codec.canonical(now)


def show_again(draft: TaskDraft, call: ToolCall, intent: IntentState, new: Prepared) -> None:
    """Ask the approvers again, because the before-state is no longer the one that they saw."""
    lifecycle.void(draft, intent.id, "before")
    _revise(draft, call, intent, new, "before", Decision(intent.ruling, intent.gate), intent.key)


def _revise(
    draft: TaskDraft,
    call: ToolCall,
    intent: IntentState,
    new: Prepared,
    why: Literal["edit", "before"],
    decision: Decision,
    key: str | None,
) -> None:
    assert decision.gate
    edit = why == "edit"
    revised = f.IntentRevised(
        intent=intent.id,
        revision=intent.revision + 1,
        why=why,
        ruling=decision.ruling,
        gate=decision.gate,
        own_gate=rulings.own_gate(call, edited=True) if edit else intent.own_gate,
        key=key,
        parts={} if edit else {"arguments": intent.arguments},
    )
    draft.add(
        revised,
        arguments=draft.hide(new.arguments, call.secret) if edit else None,
        key=text(new.key) if edit else None,
        before=new.before and draft.hide_echoes(new.before, call.arguments, call.secret),
        summary=text(new.summary),
    )
    recovery.advance(draft, intent.id)
