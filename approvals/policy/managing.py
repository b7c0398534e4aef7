"""Actions on the policy. Every version stays in the system chain, as the text that was applied."""

from dataclasses import dataclass
from datetime import datetime

from django.contrib.auth.models import Group

from approvals.policy import caps, controls, parsing
from approvals.policy.rules import Policy, Rule, any_matches
from counterfoil import codec
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, not_found
from ledger.format import facts as f
from ledger.format.events import SYSTEM
from ledger.models import Definition
from ledger.store import reading
from ledger.viewing.timeline import Payload


@dataclass(frozen=True)
class Checked:
    """A policy that can be applied. `warnings` are about names that no worker has published."""

    source: str
    policy: Policy
    warnings: list[str]


@dataclass(frozen=True)
class Applied:
    version: int
    changed: bool
    warnings: list[str]


@dataclass(frozen=True)
class Version:
    """Version 0 is the empty policy, which nobody applied."""

    number: int
    by: str | None = None
    at: datetime | None = None


def versions(actor: Actor) -> list[Version]:
    """Every version, oldest first, starting from 0. The last is in force."""
    actor.require(May.SEE_POLICY)
    applied = enumerate(controls.current().versions, 1)
    return [Version(0), *(Version(n, event.header.actor, event.header.at) for n, event in applied)]


def dump(actor: Actor, version: int | None = None) -> str:
    actor.require(May.SEE_POLICY)
    now = controls.current()
    if version is not None and not 0 <= version <= now.version:
        raise not_found("policy version", version)
    return now.source(now.version if version is None else version)


def warnings_in_force(actor: Actor) -> list[str]:
    """Check the policy in force again, since groups and code can change after it is applied."""
    text = dump(actor)
    policy = parsing.parse(text)
    return _unknown_groups(text, policy) + _warnings(text, policy)


def stop_reason(actor: Actor, stop: controls.Stop) -> Payload:
    """A reason is free text, so only those who may read a stopped agent's payloads see it."""
    if not (actor.may(May.READ, stop.agent) if stop.agent else actor.agents(May.READ)):
        return Payload(stop.reason, "withheld")
    content = reading.values([(SYSTEM, stop.reason)]).get(stop.reason)
    return Payload(stop.reason, "damaged" if content is None else "shown", content=content)


def check(actor: Actor, source: bytes | str) -> Checked:
    actor.require(May.ADMINISTER)
    text = parsing.normalise(source)
    policy = parsing.parse(text)
    if faults := _unknown_groups(text, policy):
        raise parsing.refusal(faults)
    return Checked(text, policy, _warnings(text, policy))


def apply(actor: Actor, source: bytes | str, based_on: int | None = None) -> Applied:
    """Put a policy in force. With `based_on`, refuse if a later version was applied meanwhile."""
    checked = check(actor, source)
    with controls.changing() as now:
        if checked.source == now.source(now.version):
            return Applied(now.version, False, checked.warnings)
        if based_on not in (None, now.version):
            raise Conflict(
                "stale_policy",
                f"You changed version {based_on}, but version {now.version} has been applied "
                "since. Compare yours with that one before you apply it.",
            )
        applied = f.PolicyApplied(
            version=now.version + 1, caps=caps.versions_after(now, checked.policy)
        )
        controls.record(actor.id, applied, source=codec.encode(checked.source))
    return Applied(applied.version, True, checked.warnings)


def _unknown_groups(text: str, policy: Policy) -> list[str]:
    known, faults = set(Group.objects.values_list("name", flat=True)), []
    for index, rule in enumerate(policy.rule):
        for stage in rule.gate.stages:
            for key, names in (("groups", stage.groups), ("escalate_to", stage.escalate_to)):
                for name in (name for name in names if name not in known):
                    fault = f"there is no group {name}{parsing.did_you_mean(name, known)}"
                    fault += " Nobody could approve for it until it is made."
                    faults.append(parsing.at(text, ("rule", index, key), fault))
    return faults


def _warnings(text: str, policy: Policy) -> list[str]:
    """Warn of names that match nothing. They are allowed, since a rule may precede its code."""
    published: dict[str, dict[str, set[str]]] = {"agent": {}, "tool": {}}
    for definition in Definition.objects.all():
        arguments = definition.document["arguments"].get("properties", ())
        published[definition.kind].setdefault(definition.name, set()).update(arguments)
    named: list[tuple[tuple[int | str, ...], str, str]] = []
    for agent, limit in policy.agent.items():
        named.append((("agent", agent), "agent", agent))
        named += [(("agent", agent, "tools"), "tool", tool) for tool in limit.tools]
    warnings = []
    for index, rule in enumerate(policy.rule):
        named += [(("rule", index, "agent"), "agent", name) for name in rule.agent]
        named += [(("rule", index, "tool"), "tool", name) for name in rule.tool]
        for key, message in _unknown_arguments(rule, published["tool"]):
            warnings.append(parsing.at(text, ("rule", index, key), message))
    for path, kind, name in named:
        if name != "*" and not any(any_matches([name], known) for known in published[kind]):
            hint = parsing.did_you_mean(name, published[kind])
            warnings.append(parsing.at(text, path, f"no worker has {kind} {name}{hint}"))
    return warnings


def _unknown_arguments(rule: Rule, tools: dict[str, set[str]]) -> list[tuple[str, str]]:
    paths = [("when", condition.path) for condition in rule.when]
    paths += [("cap", path) for path in (rule.cap.sum, rule.cap.per) if path] if rule.cap else []
    return [
        (
            key,
            f"tool {tool} has no argument {name}{parsing.did_you_mean(name, arguments)} "
            f"Rule {rule.name} cannot be evaluated for it, so it will ask or deny.",
        )
        for key, name in dict.fromkeys((key, path.partition(".")[0]) for key, path in paths)
        for tool, arguments in sorted(tools.items())
        if any_matches(rule.tool, tool) and name not in arguments
    ]
