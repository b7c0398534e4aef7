"""What would keep an approved call from being sent now, so that its page promises nothing false.

This asks the same policy and stops as the engine does just before it sends, but decides nothing.
"""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal

from approvals.limits import storage
from approvals.limits.total import Amount
from approvals.policy import caps, controls, evaluation
from approvals.policy.evaluation import ProposedCall
from approvals.policy.rules import Rule
from ledger.access.actors import Actor
from ledger.errors import Refusal
from ledger.format import facts as f
from ledger.format.events import Damaged
from ledger.format.state import IntentState, TaskState
from ledger.store import reading
from workers.engine.intents import revisions

Obstacle = Literal["unreadable", "denied", "stricter", "stop", "paused", "blocked"]


@dataclass(frozen=True)
class CapUse:
    """How much of a rule's cap other calls have used, and how much this call would add."""

    rule: Rule
    used: Decimal
    adds: Decimal

    @property
    def limit(self) -> Decimal:
        assert self.rule.cap
        return Decimal(self.rule.cap.over)

    @property
    def total(self) -> Decimal | None:
        return Amount.sum(map(Amount.of, (self.used, self.adds))).value

    @property
    def is_over(self) -> bool:
        return self.total is None or self.total > self.limit


@dataclass(frozen=True)
class Outlook:
    obstacle: Obstacle | None = None
    ruling: f.Ruling | None = None
    """What the policy says of the call today."""
    caps: tuple[CapUse, ...] = ()
    """The caps that it goes over, and the one that held it, if it no longer goes over that."""


def of(actor: Actor, task: TaskState, intent: IntentState, now: datetime) -> Outlook:
    counted: dict[Rule, Decimal | None] = {}

    def used(rule: Rule, call: ProposedCall) -> Decimal | None:
        limit = caps.CapLimit.of(in_force, rule)
        counted[rule] = caps.used_by_group(
            rule, call, lambda group: storage.read(actor.id, limit, group, now).used(intent.id)
        )
        return counted[rule]

    try:
        in_force = controls.check()
        arguments = reading.part(task.id, intent.arguments, secrets=True)
        call = ProposedCall(
            task.agent, intent.tool, arguments, intent.own_gate, bool(intent.editors)
        )
        decision = evaluation.decide(in_force.policy, in_force.version, call, used)
        uses = _cap_uses(intent, counted)
    except (Damaged, Refusal):
        return Outlook("unreadable")
    obstacle: Obstacle | None = None
    if decision.ruling.effect == "deny":
        obstacle = "denied"
    elif not revisions.is_covered(intent, decision):
        obstacle = "stricter"
    elif in_force.stop_for(task.agent, intent.tool):
        obstacle = "stop"
    elif task.status == "paused" or task.status == "blocked":
        obstacle = task.status
    return Outlook(obstacle, decision.ruling, uses)


def _cap_uses(intent: IntentState, counted: dict[Rule, Decimal | None]) -> tuple[CapUse, ...]:
    if not counted:
        return ()
    # This reading has no secrets, so a cap on a secret amount has no weight here and is left out.
    shown = ProposedCall(intent.agent, intent.tool, reading.part(intent.task, intent.arguments))
    uses = (
        CapUse(rule, used, adds)
        for rule, used in counted.items()
        if used is not None and (adds := evaluation.weight(rule, shown)) is not None
    )
    return tuple(use for use in uses if use.is_over or use.rule.name == intent.ruling.rule)
