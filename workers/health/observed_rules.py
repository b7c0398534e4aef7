"""Sums up what each observing rule would have decided. It reads roll-ups, and scans no calls."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import Sum

from approvals.policy import controls, observing
from approvals.policy.rules import Rule
from ledger.access.actors import Actor, May
from ledger.errors import Invalid
from ledger.format import facts as f
from ledger.store import clock
from ledger.store.queries.controls import observations_of_rule
from workers.health import measures
from workers.health.figures import WINDOWS, Window
from workers.models import Share, Tally

USUAL_WINDOW = "7d"
_CHANGES = ("deny", "ask", "allow", "stop")
_LATEST = 5


@dataclass(frozen=True)
class ObservedRule:
    """A rule, or else an agent's list of tools."""

    rule: str | None
    agent: str | None
    digest: str
    counts: dict[str, int]
    """How many calls it would have given each effect, and left the `same`."""


@dataclass(frozen=True)
class ObservedCall:
    task: UUID
    agent: str
    at: datetime
    facts: f.IntentObserved


@dataclass(frozen=True)
class ObservedRules:
    window: Window
    since: datetime
    rules: list[ObservedRule]


def summary(actor: Actor, window: str) -> ObservedRules:
    """Whoever may see the policy may see every agent, so no count needs leaving out."""
    actor.require(May.SEE_POLICY)
    if window not in WINDOWS:
        message = f"There is no window {window[:100]!r}. Use: {', '.join(WINDOWS)}."
        raise Invalid("invalid_parameter", message)
    chosen = WINDOWS[window]
    since, rules = chosen.starts(clock.now())[0], []
    in_force = controls.current().policy.observing
    tallies = Tally.objects.filter(seconds=chosen.seconds, start__gte=since)
    observed = tallies.filter(measure__startswith=measures.OBSERVED).values_list("measure")
    sums = dict(observed.annotate(calls=Sum("times"))) if in_force else {}
    for name, terms in in_force:
        digest = observing.digest(name, terms)
        counts = {o: sums.get(measures.observed(digest, o), 0) for o in (*_CHANGES, "same")}
        rule, agent = (name, None) if isinstance(terms, Rule) else (None, name)
        rules.append(ObservedRule(rule, agent, digest, counts))
    return ObservedRules(chosen, since, rules)


def examples(rule: ObservedRule, since: datetime) -> list[ObservedCall]:
    """A few recent calls that a rule of the summary would have decided otherwise, newest first."""
    tasks: set[UUID] = set()
    for effect in (effect for effect in _CHANGES if rule.counts[effect]):
        rows = Share.objects.filter(measure=measures.observed(rule.digest, effect))
        tasks.update(rows.order_by("-start", "-task").values_list("task", flat=True)[:_LATEST])
    calls = [
        ObservedCall(task, event.header.agent or "", event.header.at, event.facts)
        for task in tasks
        for event in observations_of_rule(task, rule.digest, _LATEST)
        if isinstance(event.facts, f.IntentObserved) and event.header.at >= since
    ]
    return sorted(calls, key=lambda call: call.at, reverse=True)[:_LATEST]
