"""Compares a policy with the tools, groups and people that exist, to find what cannot work.

Only an unknown group is refused. The rest are warnings, since a rule may come before its code, and
a group before its members.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from django.contrib.auth.models import Group

from approvals.policy import argument_kinds, parsing, wording
from approvals.policy.rules import Policy, Rule, any_matches
from ledger.access import passkeys, webauthn
from ledger.access.actors import EVERY_AGENT, Actor, May, everyone
from ledger.format.facts import Stage
from ledger.models import Agent, Definition

Schemas = dict[str, list[Any]]
"""For each name, the schema of the arguments of each of its versions."""

_KINDS = {"number": "a number", "text": "text", "boolean": "true or false"}


def unknown_groups(text: str, policy: Policy) -> list[str]:
    known, faults = set(Group.objects.values_list("name", flat=True)), []
    for index, rule in enumerate(policy.rule):
        for stage in rule.gate.stages:
            for key, names in (("groups", stage.groups), ("escalate_to", stage.escalate_to)):
                for name in (name for name in names if name not in known):
                    fault = f"there is no group {name}{parsing.did_you_mean(name, known)}"
                    fault += " Nobody could approve for it until it is made."
                    faults.append(parsing.at(text, ("rule", index, key), fault))
    return faults


def warnings(text: str, policy: Policy) -> list[str]:
    published = {"agent": _published("agent"), "tool": _published("tool")}
    people = everyone() if any(rule.then == "ask" for rule in policy.rule) else []
    named: list[tuple[tuple[int | str, ...], str, str]] = []
    for agent, limit in policy.agent.items():
        named.append((("agent", agent), "agent", agent))
        named += [(("agent", agent, "tools"), "tool", tool) for tool in limit.tools]
    found = []
    for index, rule in enumerate(policy.rule):
        named += [(("rule", index, "agent"), "agent", name) for name in rule.agent]
        named += [(("rule", index, "tool"), "tool", name) for name in rule.tool]
        problems = [*_unfit_arguments(rule, published["tool"]), *_odd_texts(rule)]
        problems += [*_unreachable_quorums(rule, people), *_too_few_passkeys(rule, people)]
        for key, message in dict.fromkeys(problems):
            found.append(parsing.at(text, ("rule", index, key), message))
    for path, kind, name in named:
        if name != "*" and not any(any_matches([name], known) for known in published[kind]):
            hint = parsing.did_you_mean(name, published[kind])
            found.append(parsing.at(text, path, f"no worker has {kind} {name}{hint}"))
    return found


def _published(kind: str) -> Schemas:
    """The versions that workers published last, or every version of a name that has none such."""
    agents = Agent.objects.values_list("definition", "tools")
    latest = {version for own, tools in agents for version in (own, *tools.values())}
    every: Schemas = defaultdict(list)
    current: Schemas = defaultdict(list)
    for row in Definition.objects.filter(kind=kind):
        (current if row.version in latest else every)[row.name].append(row.document["arguments"])
    return {**every, **current}


def _unfit_arguments(rule: Rule, tools: Schemas) -> Iterator[tuple[str, str]]:
    """Arguments that a tool lacks, or whose type is never the kind that the rule needs."""
    needs = [("when", c.path, {c.kind}, c.written) for c in rule.when]
    if rule.cap and rule.cap.sum:
        needs.append(("cap", rule.cap.sum, {"number"}, "the cap's sum"))
    if rule.cap and rule.cap.per:
        needs.append(("cap", rule.cap.per, set(_KINDS), "the cap's per"))
    answer = "deny" if rule.then == "deny" else "ask about"
    result = (
        f"Rule {wording.name(rule.name)} cannot be evaluated for it, so it "
        f"{'would' if rule.observe else 'will'} {answer} every call that it cannot rule out."
    )
    for key, path, wanted, user in needs:
        name = path.partition(".")[0]
        for tool in sorted(tool for tool in tools if any_matches(rule.tool, tool)):
            arguments = {each for schema in tools[tool] for each in schema.get("properties", ())}
            kinds = {kind for schema in tools[tool] for kind in argument_kinds.at(schema, path)}
            if name not in arguments:
                hint = parsing.did_you_mean(name, arguments)
                yield key, f"tool {tool} has no argument {name}{hint} {result}"
            elif not kinds:
                problem = "is missing, or is not a number, text, true or false"
                yield key, f"{path} of tool {tool} {problem}. {result}"
            elif kinds.isdisjoint(wanted):
                has, takes = (" or ".join(_KINDS[k] for k in sorted(ks)) for ks in (kinds, wanted))
                fix = " Put the value in quotes." if key == "when" and "text" in kinds else ""
                yield (
                    key,
                    f"{path} of tool {tool} is {has}, but {user} needs {takes}. {result}{fix}",
                )


def _odd_texts(rule: Rule) -> Iterator[tuple[str, str]]:
    for condition in (condition for condition in rule.when if condition.kind == "text"):
        texts = "".join(sorted(condition.operand))
        if name := parsing.odd_character(texts):
            problem = f"the text that {condition.path} is compared with has {name}"
            yield "when", f"{problem}, so it matches only text that has one too."


def _unreachable_quorums(rule: Rule, people: Sequence[Actor]) -> Iterator[tuple[str, str]]:
    stages, key = rule.gate.stages, "stages" if rule.stages else "quorum"
    key = key if key in rule.model_fields_set else "groups"
    if rule.then != "ask" or stages == (Stage(quorum=1),):
        return  # It asks for no more than any approval does.
    for approvers, whose in _approvers_by_agent(rule, people):
        for problem in _shortages(stages, approvers, whose):
            yield key, f"rule {wording.name(rule.name)} {problem}"


def _too_few_passkeys(rule: Rule, people: Sequence[Actor]) -> Iterator[tuple[str, str]]:
    if not rule.signed:
        return
    needs = f"rule {wording.name(rule.name)} needs signed votes"
    if fault := webauthn.address_fault():
        yield "signed", f"{needs}, so its requests can never be decided. {fault}"
        return
    stages, holders = rule.gate.stages, passkeys.holders()
    for approvers, whose in _approvers_by_agent(rule, people):
        asked = [
            person
            for person in approvers
            if any(not s.groups or person.groups & {*s.groups, *s.escalate_to} for s in stages)
        ]
        able = [person for person in asked if person.id in holders]
        if any(_shortages(stages, able, whose)) and (len(able) < len(asked) or not asked):
            yield (
                "signed",
                f"{needs}, but too few of those who may approve{whose} have a passkey: "
                f"{len(able)} of {len(asked)}. A request will wait until more of them add one, "
                "under Sign-in and tokens.",
            )


def _approvers_by_agent(rule: Rule, people: Sequence[Actor]) -> Iterator[tuple[list[Actor], str]]:
    """An approver of one named agent is no help with another's calls, so each is counted apart."""
    scopes = [(name,) for name in rule.agent] if "*" not in "".join(rule.agent) else [rule.agent]
    for scope in scopes:
        approvers = [person for person in people if _approves_any(person, scope)]
        yield approvers, f" calls of {scope[0]}" if scopes[1:] else " its calls"


def _approves_any(person: Actor, patterns: Sequence[str]) -> bool:
    agents = person.agents(May.APPROVE)
    return EVERY_AGENT in agents or any(any_matches(patterns, agent) for agent in agents)


def _shortages(stages: Sequence[Stage], approvers: Sequence[Actor], calls: str) -> Iterator[str]:
    def members(groups: Sequence[str]) -> set[str]:
        return {one.id for one in approvers if not groups or not one.groups.isdisjoint(groups)}

    def only(count: int) -> str:
        return {0: "no such person", 1: "only 1 such person"}.get(
            count, f"only {count} such people"
        )

    pools = [members(stage.groups + stage.escalate_to) for stage in stages]
    advice = "Give more people the approver role and the group, or ask for fewer."
    is_short = False
    for stage, pool in zip(stages, pools, strict=True):
        at_first = len(members(stage.groups))
        if at_first < stage.quorum:
            is_short |= len(pool) < stage.quorum
            result = "wait until it escalates" if len(pool) >= stage.quorum else "never be approved"
            yield (
                f"asks for {wording.stage(stage)}, but {only(at_first)} may approve{calls}, so a "
                f"request will {result}. {advice}"
            )
    # One person has one vote, so stages that draw on the same people need enough for them all.
    for pool in [] if is_short else [*pools, set().union(*pools)]:
        needed = sum(s.quorum for s, own in zip(stages, pools, strict=True) if own <= pool)
        if needed > len(pool):
            yield (
                f"has stages that need {needed} different people, but {only(len(pool))} may "
                f"approve{calls}, so a request will never be approved. {advice}"
            )
            return
