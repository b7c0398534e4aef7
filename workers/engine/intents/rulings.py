"""Asks the policy about a call, and says in words why one is turned down."""

import dataclasses
import functools
from uuid import UUID

from approvals.policy import caps, controls, evaluation, gates, observing, wording
from approvals.policy.evaluation import Decision
from approvals.requests import lifecycle
from approvals.stops import emergency
from counterfoil.protocol import ToolCall
from ledger.format import facts as f
from ledger.format.plurals import counted
from ledger.format.records import replace
from ledger.format.state import IntentState
from ledger.store.draft import TaskDraft


def own_gate(call: ToolCall, *, edited: bool) -> f.Gate | None:
    """The approval that the tool itself asks for. An edit always needs the tool's quorum."""
    gate = call.declared if edited else call.gate
    return gates.anyone(gate.quorum, gate.expires) if gate else None


def decide(
    draft: TaskDraft, call: ToolCall, id: UUID, arguments: bytes, *, edited: bool
) -> Decision:
    now = controls.for_decision(draft)
    used = functools.partial(caps.used, draft, id)
    asked = _asked(draft, call, arguments, edited)
    decision = evaluation.decide(now.policy, now.version, asked, used)
    if decision.gate and decision.gate.expires is None and call.expires:
        decision = dataclasses.replace(decision, gate=replace(decision.gate, expires=call.expires))
    if edited and decision.ruling.ground == "tool_code":
        # The tool's own test was not run on these arguments. Its gate applies because of the edit.
        return Decision(replace(decision.ruling, ground="edit"), decision.gate)
    return decision


def observe(draft: TaskDraft, call: ToolCall, intent: IntentState, arguments: bytes) -> None:
    """Record what observing rules would have decided, unless they have said so already."""
    now = controls.for_decision(draft)
    if not now.policy.observing:
        return
    asked = _asked(draft, call, arguments, bool(intent.editors))
    used = functools.partial(caps.used, draft, intent.id)
    is_tripped = functools.partial(emergency.is_tripped, now, tool=call.name)
    found = list(observing.find(now, intent, asked, used, is_tripped))
    earlier = observing.recorded(intent) if found and intent.id in draft.base.intents else []
    said = {(facts.digest, facts.effect, facts.changes) for facts in earlier}
    for facts in found:
        if (facts.digest, facts.effect, facts.changes) not in said:
            draft.add(facts)


def _asked(
    draft: TaskDraft, call: ToolCall, arguments: bytes, edited: bool
) -> evaluation.ProposedCall:
    own = own_gate(call, edited=edited)
    return evaluation.ProposedCall(draft.state.task.agent, call.name, arguments, own, edited)


def refusal(decision: Decision, tool: str, *shown: bytes | None) -> str | None:
    """Why the call can neither run nor be put to a person, if that is so."""
    ruling, size = decision.ruling, max(len(part or b"") for part in shown)
    if decision.gate and size > lifecycle.MAX_ARGUMENT_BYTES:
        return (
            f"A person must approve this call of {tool}, but it takes {counted(size, 'byte')} "
            "to show and the limit is 1 MiB. Pass a reference to the data."
        )
    if ruling.effect != "deny":
        return None
    rule = wording.name(ruling.rule or "")
    why = {
        "tool_list": "it is not on this agent's list of tools",
        "default": "no rule allows it",
        "cap": f"it would go over the cap of rule {rule}",
        "unevaluable": (
            f"rule {rule} needs an argument that is missing or of another type, "
            "in this call or in an erased one that its cap counts"
        ),
    }.get(ruling.ground, f"rule {rule} forbids it")
    return f"Policy version {ruling.policy} denies this call of {tool}: {why}."
