"""Asks the policy about a call, and says in words why one is turned down."""

import dataclasses
import functools
from uuid import UUID

from approvals.policy import caps, controls, evaluation, gates
from approvals.policy.evaluation import Decision
from approvals.requests import lifecycle
from counterfoil.protocol import ToolCall
from ledger.format import facts as f
from ledger.format.records import replace
from ledger.store.draft import TaskDraft


def own_gate(call: ToolCall, *, edited: bool) -> f.Gate | None:
    """The approval that the tool itself asks for. An edit always needs the tool's quorum."""
    gate = call.declared if edited else call.gate
    return gates.anyone(gate.quorum, gate.expires) if gate else None


def decide(
    draft: TaskDraft, call: ToolCall, id: UUID, arguments: bytes, *, edited: bool
) -> Decision:
    now = controls.for_decision(draft)
    own = own_gate(call, edited=edited)
    asked = evaluation.ProposedCall(draft.state.task.agent, call.name, arguments, own, edited)
    used = functools.partial(caps.used, draft, id)
    decision = evaluation.decide(now.policy, now.version, asked, used)
    if decision.gate and decision.gate.expires is None and call.expires:
        decision = dataclasses.replace(decision, gate=replace(decision.gate, expires=call.expires))
    if edited and decision.ruling.ground == "tool_code":
        # The tool's own test was not run on these arguments. Its gate applies because of the edit.
        return Decision(replace(decision.ruling, ground="edit"), decision.gate)
    return decision


def refusal(decision: Decision, tool: str, *shown: bytes | None) -> str | None:
    """Why the call can neither run nor be put to a person, if that is so."""
    ruling, size = decision.ruling, max(len(part or b"") for part in shown)
    if decision.gate and size > lifecycle.MAX_ARGUMENT_BYTES:
        return (
            f"A person must approve this call of {tool}, but it takes {size:,} bytes to show and "
            "the limit is 1 MiB. Pass a reference to the data."
        )
    if ruling.effect != "deny":
        return None
    why = {
        "tool_list": "it is not on this agent's list of tools",
        "default": "no rule allows it",
        "cap": f"it would go over the cap of rule {ruling.rule}",
        "unevaluable": (
            f"rule {ruling.rule} needs an argument that is missing or of another type, "
            "in this call or in an erased one that its cap counts"
        ),
    }.get(ruling.ground, f"rule {ruling.rule} forbids it")
    return f"Policy version {ruling.policy} denies this call of {tool}: {why}."
