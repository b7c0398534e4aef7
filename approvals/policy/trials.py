"""Tries a draft policy against past intents, to show what it would have changed. Writes nothing."""

import functools
import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from uuid import UUID

from django.db import transaction

from approvals.limits.total import Amount, OpenCall, Total
from approvals.policy import caps, controls, evaluation, managing, parsing, shares, wording
from approvals.policy.evaluation import Decision, ProposedCall
from approvals.policy.rules import Policy, Rule
from ledger.access.actors import Actor
from ledger.format import facts as f
from ledger.format.records import replace
from ledger.format.state import IntentState
from ledger.models import Intent
from ledger.store import reading, sent_calls, tables
from ledger.store.queries.totals import later_rulings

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
    observed: int = 0
    """How many calls an observing rule would have decided otherwise, had it been enforced."""


def run(actor: Actor, source: bytes | str, limit: int = USUAL_INTENTS) -> Trial:
    """Decide the latest `limit` intents again, in order, so that caps fill as they would have."""
    checked = managing.check(actor, source)
    latest = Intent.objects.order_by("-created_at", "-id")[: min(limit, MOST_INTENTS)]
    intents = [tables.INTENTS.of(row) for row in latest][::-1]
    if not intents:
        return Trial(0, 0, None, [], checked.warnings)
    since, ruled_at = intents[0].created_at, _ruled_at(intents)
    intents.sort(key=lambda intent: ruled_at[intent.id])
    now = controls.current()
    simulation = _Simulation(checked.policy, now.version + 1, since)
    earlier = functools.cache(lambda version: parsing.parse(now.source(version)))
    changes, tried = [], 0
    for start in range(0, len(intents), _BATCH):
        batch = intents[start : start + _BATCH]
        stored = reading.values([(intent.task, intent.arguments) for intent in batch])
        for intent in (intent for intent in batch if intent.arguments in stored):
            tried += 1
            would = simulation.decide(intent, stored[intent.arguments], ruled_at[intent.id])
            if (
                would.gate
                and not would.gate.expires
                and (expires := _fallback_expiry(intent, earlier))
            ):
                would = Decision(would.ruling, replace(would.gate, expires=expires))
            if (would.ruling.effect, would.gate) != (intent.ruling.effect, intent.gate):
                changes.append(Change(intent, would))
    changes.sort(key=lambda change: change.intent.created_at)
    return Trial(tried, len(intents) - tried, since, changes, checked.warnings, simulation.observed)


def _fallback_expiry(intent: IntentState, policy: Callable[[int], Policy]) -> float | None:
    """The expiry that a caller such as the gateway gave the request, because no rule gave one."""
    if not (intent.gate and intent.gate.expires):
        return None
    rules = (r for r in policy(intent.ruling.policy).rule if r.covers(intent.agent, intent.tool))
    return None if intent.gate.expires in {rule.expires for rule in rules} else intent.gate.expires


def _ruled_at(intents: Sequence[IntentState]) -> dict[UUID, datetime]:
    """When each call got the ruling that it has now, which is the one to compare with."""
    moments = {intent.id: intent.created_at for intent in intents}
    for event in later_rulings(list({intent.task for intent in intents})):
        match event.facts:
            case f.IntentRuled(intent=id) | f.IntentRevised(intent=id, why="edit"):
                moments[id] = event.header.at
    return moments


class _Simulation:
    """Plays the calls that were really sent into the same totals as the live policy keeps.

    A call that the draft would have decided otherwise is left out of them, or added to them.
    """

    def __init__(self, policy: Policy, version: int, since: datetime) -> None:
        self._policy, self._version = policy, version
        self._totals: defaultdict[tuple[str, bytes], Total] = defaultdict(Total)
        self._unsent: set[UUID] = set()
        self._due: list[tuple[datetime, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self.observed = 0
        with transaction.atomic():
            for rule in (rule for rule in policy.rule if rule.cap):
                self._load(rule, since)

    def decide(self, intent: IntentState, stored: bytes, at: datetime) -> Decision:
        while self._due and self._due[0][0] < at:
            heapq.heappop(self._due)[2]()

        def used(rule: Rule, call: ProposedCall) -> Decimal | None:
            def of_group(group: bytes) -> Amount:
                total = self._totals[rule.name, group]
                return total.used(total.first_after(at - _window(rule), None), intent.id)

            return caps.used_by_group(rule, call, of_group)

        edited = bool(intent.editors)
        call = ProposedCall(intent.agent, intent.tool, stored, intent.own_gate, edited)
        decision = evaluation.decide(self._policy, self._version, call, used)
        effect = decision.ruling.effect
        observed = evaluation.observe(self._policy, self._version, call, used)
        outcomes = {(would.ruling.effect, would.gate) for _, _, would in observed}
        self.observed += bool(outcomes - {(effect, decision.gate)})
        if effect != intent.ruling.effect:
            # It would have been denied, or asked with nobody known to approve, or sent at once.
            self._unsent.add(intent.id)
            if effect == "allow" and intent.status != "failed":
                self._add_as_sent(call, at)
        return decision

    def _load(self, rule: Rule, since: datetime) -> None:
        sent = sent_calls.find(rule.tool, since - _window(rule), open=True)
        # An admin may not learn a secret argument by trying conditions on it.
        for call, share in shares.of_recorded(rule, sent, secrets=False):
            total = self._totals[rule.name, share.group]
            begin = functools.partial(self._begin, total, call.id, caps.open_call(call, share))
            self._plan(call.starts[0], begin)
            if at := call.ended_at:
                self._plan(
                    at, functools.partial(total.settle, call.id, at, succeeded=call.succeeded)
                )

    def _plan(self, at: datetime, change: Callable[[], None]) -> None:
        heapq.heappush(self._due, (at, next(self._order), change))

    def _begin(self, total: Total, id: UUID, call: OpenCall) -> None:
        if id not in self._unsent:
            total.open[id] = call

    def _add_as_sent(self, call: ProposedCall, at: datetime) -> None:
        for rule in (rule for rule in self._policy.rule if rule.cap):
            if share := shares.of(rule, call):
                self._totals[rule.name, share.group].add(share.amount, at)


def _window(rule: Rule) -> timedelta:
    assert rule.cap
    return timedelta(seconds=rule.cap.window)
