"""Tries a draft policy against past intents, to show what it would have changed. Writes nothing."""

from collections import defaultdict, deque
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from approvals.policy import controls, evaluation, managing, wording
from approvals.policy.evaluation import Decision, ProposedCall
from approvals.policy.rules import Policy, Rule
from ledger.access.actors import Actor
from ledger.format.state import IntentState
from ledger.models import Intent
from ledger.store import reading, tables

USUAL_INTENTS = 1000
MOST_INTENTS = 10_000
_BATCH = 200


@dataclass(frozen=True)
class Change:
    intent: IntentState
    would: Decision

    @property
    def was_in_words(self) -> str:
        return wording.outcome(self.intent.ruling.effect, self.intent.gate)

    @property
    def would_in_words(self) -> str:
        return wording.outcome(self.would.ruling.effect, self.would.gate)


@dataclass(frozen=True)
class Trial:
    tried: int
    unreadable: int
    since: datetime | None
    changes: list[Change]
    warnings: list[str]


def run(actor: Actor, source: bytes | str, limit: int = USUAL_INTENTS) -> Trial:
    """Decide the latest `limit` intents again, oldest first, so that caps fill as they would."""
    checked = managing.check(actor, source)
    latest = Intent.objects.order_by("-created_at", "-id")[: min(limit, MOST_INTENTS)]
    intents = [tables.INTENTS.of(row) for row in latest][::-1]
    simulation = _Simulation(checked.policy, controls.current().version + 1)
    changes, tried = [], 0
    for start in range(0, len(intents), _BATCH):
        batch = intents[start : start + _BATCH]
        stored = reading.values([(intent.task, intent.arguments) for intent in batch])
        for intent in (intent for intent in batch if intent.arguments in stored):
            tried += 1
            would = simulation.decide(intent, stored[intent.arguments])
            if (would.ruling.effect, would.gate) != (intent.ruling.effect, intent.gate):
                changes.append(Change(intent, would))
    since = intents[0].created_at if intents else None
    return Trial(tried, len(intents) - tried, since, changes, checked.warnings)


class _Simulation:
    def __init__(self, policy: Policy, version: int) -> None:
        self._policy, self._version = policy, version
        self._counted: dict[tuple[str, object], deque[tuple[datetime, Decimal | None]]]
        self._counted = defaultdict(deque)

    def decide(self, intent: IntentState, stored: bytes) -> Decision:
        def used(rule: Rule, call: ProposedCall) -> Decimal | None:
            assert rule.cap
            counted = self._counted[rule.name, evaluation.group(rule, call)]
            since = intent.created_at - timedelta(seconds=rule.cap.window)
            while counted and counted[0][0] <= since:
                counted.popleft()
            return evaluation.total(weight for _, weight in counted)

        edited = bool(intent.editors)
        call = ProposedCall(intent.agent, intent.tool, stored, intent.own_gate, edited)
        decision = evaluation.decide(self._policy, self._version, call, used)
        # Assume that people or the target would refuse the same calls. Those use up no cap.
        refused = intent.status in ("failed", "rejected", "withdrawn")
        if decision.ruling.effect != "deny" and not (refused and intent.ruling.effect != "deny"):
            for rule in (rule for rule in self._policy.rule if rule.cap):
                group, weight = evaluation.contribution(rule, call)
                self._counted[rule.name, group].append((intent.created_at, weight))
        return decision
