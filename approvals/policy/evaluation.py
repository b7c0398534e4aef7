"""Decides one call. Every rule is tried and the strictest answer wins, so order never matters.

A rule that only observes has no part in `decide`. `observe` says what each such rule would do.
"""

import decimal
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from approvals.policy import conditions, gates
from approvals.policy.rules import AgentLimit, Policy, Rule, any_matches
from counterfoil import codec
from ledger.format.facts import Effect, Gate, Ground, Ruling

_STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}
_UPWARDS = decimal.Context(prec=100, rounding=decimal.ROUND_CEILING, traps=[])


@dataclass(frozen=True)
class ProposedCall:
    agent: str
    tool: str
    stored: bytes
    own_gate: Gate | None = None
    """The approval that the tool's own code asks for, whatever the policy says."""
    edited: bool = False

    @cached_property
    def arguments(self) -> Any:
        return codec.structure(self.stored)


@dataclass(frozen=True)
class Decision:
    ruling: Ruling
    gate: Gate | None = None


Used = Callable[[Rule, ProposedCall], Decimal | None]
"""How much of a rule's cap other calls in this call's group have used, or None if unknown."""


def decide(
    policy: Policy,
    version: int,
    call: ProposedCall,
    used: Used,
    also: Rule | AgentLimit | None = None,
) -> Decision:
    """`also` is an observing rule or list of tools, to be tried as if it were enforced."""

    def is_enforced(terms: Rule | AgentLimit) -> bool:
        return not terms.observe or terms is also

    def say(effect: Effect, ground: Any, rule: str | None = None) -> Ruling:
        return Ruling(policy=version, effect=effect, ground=ground, rule=rule)

    limit = policy.agent.get(call.agent)
    if limit and is_enforced(limit) and not any_matches(limit.tools, call.tool):
        return Decision(say("deny", "tool_list"))
    answers: list[Decision] = []
    settled = False
    for rule in policy.rule:
        if (
            rule.then == "stop"
            or not is_enforced(rule)
            or not (ground := _ground(rule, call, used))
        ):
            continue
        effect = "ask" if (rule.then, ground) == ("allow", "unevaluable") else rule.then
        answers.append(Decision(say(effect, ground, rule.name), rule.gate))
        settled |= ground == "rule"  # After a cap or an unevaluable rule, the default applies too.
    if not settled:
        answers.append(Decision(say(policy.default, "default"), gates.anyone()))
    if call.own_gate:
        answers.append(Decision(say("ask", "tool_code"), call.own_gate))
    if call.edited:
        answers.append(Decision(say("ask", "edit"), gates.anyone()))
    return _strictest(answers)


def observe(
    policy: Policy, version: int, call: ProposedCall, used: Used
) -> Iterator[tuple[Rule | AgentLimit, Ground, Decision]]:
    """Each observing rule that matches, with why, and the decision if it alone were enforced too.

    A trip depends on other calls and not on this one, so it is left to the caller.
    """
    for name, terms in policy.observing:
        ground: Ground | None = None
        if isinstance(terms, Rule):
            ground = None if terms.trip else _ground(terms, call, used)
        elif name == call.agent and not any_matches(terms.tools, call.tool):
            ground = "tool_list"
        if ground:
            yield terms, ground, decide(policy, version, call, used, also=terms)


def _strictest(answers: list[Decision]) -> Decision:
    def strictness(answer: Decision) -> tuple[int, int, bool]:
        quorum, signed = (answer.gate.quorum, answer.gate.signed) if answer.gate else (0, False)
        return _STRICTNESS[answer.ruling.effect], quorum, signed

    ruling = max(answers, key=strictness).ruling
    if ruling.effect != "ask":
        return Decision(ruling)
    asked = [(a.ruling.rule, a.gate) for a in answers if a.ruling.effect == "ask" and a.gate]
    consent = [gate.editor_counts for rule, gate in asked if rule]
    editor_counts = bool(consent) and all(consent)
    return Decision(ruling, gates.combine([gate for _, gate in asked], editor_counts=editor_counts))


def _ground(rule: Rule, call: ProposedCall, used: Used) -> Ground | None:
    """Why the rule applies, or None if it certainly does not."""
    if not rule.covers(call.agent, call.tool):
        return None
    holds = rule.holds(call.arguments) if rule.when else True  # Decode only if there is need.
    if holds is False:
        return None
    if holds is None:
        return "unevaluable"
    if rule.cap is None:
        return "rule"
    own = weight(rule, call)
    others = None if own is None or group(rule, call) is None else used(rule, call)
    if own is None or others is None:
        return "unevaluable"
    return "cap" if _UPWARDS.add(own, others) > rule.cap.over else None


def group(rule: Rule, call: ProposedCall) -> str | None:
    """The value of the cap's `per` argument in a normal form, or None if the call lacks it."""
    assert rule.cap
    if rule.cap.per is None:
        return ""
    value = conditions.scalar(conditions.find(call.arguments, rule.cap.per))
    if value is None:
        return None
    # Spelling an id another way must not earn a fresh allowance.
    id = value[1]
    if isinstance(id, Decimal) and abs(id.adjusted()) < _UPWARDS.prec:
        return f"{_UPWARDS.normalize(id):f}"
    return str(id).strip().casefold()


def weight(rule: Rule, call: ProposedCall) -> Decimal | None:
    """What the call adds to the cap. A negative amount makes no room for others."""
    assert rule.cap
    if rule.cap.sum is None:
        return Decimal(1)
    amount = conditions.number(conditions.find(call.arguments, rule.cap.sum))
    return None if amount is None else amount.copy_abs()
