"""An agent's tools: how each recovers, what limits it, and what the policy says of it.

Code does not declare which tools an agent calls, so these are the ones that it has called, and for
an account that sees every agent, also the others that its worker has.
"""

from dataclasses import dataclass
from typing import Any, Literal

from django.db.models import Count

from approvals.policy import controls, wording
from approvals.policy.rules import Policy, Rule, any_matches
from ledger.access.actors import Actor, May
from ledger.format.state import OPEN_INTENT
from ledger.models import Definition, Intent
from workers.fleet.overview import AgentStatus
from workers.health import measures
from workers.health.figures import EVER
from workers.models import Tally

Recovery = Literal["idempotent", "readback", "person"]


@dataclass(frozen=True)
class ToolSettings:
    name: str
    version: str | None
    declared: dict[str, Any]
    """The `behaviour` in its published document. It is empty if the agent no longer has it."""
    calls: int
    throttled: int
    in_doubt: int
    stopped: bool
    policy: list[str] | None
    """The rules that can apply to a call, in words. None if the account may not see them."""

    @property
    def recovery(self) -> list[Recovery]:
        """What can settle a call in doubt. A person is always the last resort."""
        ways: list[Recovery] = ["idempotent"] if self.declared.get("idempotent_for") else []
        if "readback" in self.declared.get("hooks", ()):
            ways.append("readback")
        return [*ways, "person"]


def tools(actor: Actor, agent: AgentStatus) -> list[ToolSettings]:
    tallies = Tally.objects.filter(seconds=EVER, agent=agent.name)
    counted = tallies.filter(measure__startswith=measures.TOOL).values_list("measure", "times")
    calls = {measure.removeprefix(measures.TOOL): times for measure, times in counted}
    unsettled = Intent.objects.filter(agent=agent.name, status__in=OPEN_INTENT)
    groups = list(unsettled.values_list("tool", "status", "throttled").annotate(n=Count("id")))
    uncalled = agent.tools if actor.may(May.SEE) or agent.is_upstream else ()
    names = {*calls, *(group[0] for group in groups), *uncalled}
    versions = _last_called(agent.name, names) if agent.remote else agent.tools
    published = Definition.objects.filter(version__in=versions.values())
    declared = {row.name: row.document.get("behaviour", {}) for row in published}
    in_force = controls.current()
    return [
        ToolSettings(
            name,
            versions.get(name),
            declared.get(name, {}),
            calls.get(name, 0),
            sum(n for tool, _, throttled, n in groups if tool == name and throttled),
            sum(n for tool, status, _, n in groups if (tool, status) == (name, "in_doubt")),
            in_force.stop_for(agent.name, name) is not None,
            _rules_in_words(in_force.policy, agent.name, name)
            if actor.may(May.SEE_POLICY)
            else None,
        )
        for name in sorted(names, key=lambda name: (name not in calls, name))
    ]


def _last_called(agent: str, tools: set[str]) -> dict[str, str]:
    """A remote agent publishes no list of tools, but each call names its tool's version."""
    calls = Intent.objects.filter(agent=agent).order_by("-status_at").values_list("tool", "version")
    latest = [calls.filter(tool=tool)[:1] for tool in tools]
    return dict(latest[0].union(*latest[1:], all=True)) if latest[1:] else dict(*latest)


def _rules_in_words(policy: Policy, agent: str, tool: str) -> list[str]:
    lines = []
    if (limit := policy.agent.get(agent)) and not any_matches(limit.tools, tool):
        if not limit.observe:
            return ["Not on this agent's list: deny"]
        lines.append("Not on this agent's list, which is only observing: would deny")
    rules = [rule for rule in policy.rule if rule.covers(agent, tool)]
    settled = any(not (rule.when or rule.cap or rule.trip or rule.observe) for rule in rules)
    return [*lines, *map(_rule, rules), *([] if settled else [f"By default: {policy.default}"])]


def _rule(rule: Rule) -> str:
    tests = [condition.written for condition in rule.when]
    tests += [wording.cap(rule.cap)] if rule.cap else []
    tests += [wording.trip(rule.trip)] if rule.trip else []
    effect = "stop the tool" if rule.then == "stop" else wording.outcome(rule.then, rule.gate)
    when = f", when {' and '.join(tests)}" if tests else ""
    effect = f"only observing, would {effect}" if rule.observe else effect
    return f"Rule {wording.name(rule.name)}{when}: {effect}"
