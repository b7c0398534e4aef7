"""Rules and rulings in plain words, the same on a page and in a terminal."""

from approvals.policy.rules import Cap, Trip
from counterfoil.hosting import NAME_PATTERN
from ledger.format.facts import Effect, Gate, IntentObserved, Ruling, Stage

_VERBS = {"allow": "allows it", "ask": "asks for approval", "deny": "denies it"}
_GROUNDS = {
    "default": "No rule settles this call, and by default the policy {verb}.",
    "rule": "Rule {rule} matches this call, and {verb}.",
    "cap": "This call goes over the cap of rule {rule}, which then {verb}.",
    "unevaluable": "Rule {rule} needs an argument that is missing or mistyped, so it {verb}.",
    "tool_list": "The tool is not on this agent's list, so the policy {verb}.",
    "tool_code": "The tool's own code {verb}.",
    "edit": "A person edited this call, and an edited call always needs approval.",
}


def ruling(ruled: Ruling) -> str:
    return _GROUNDS[ruled.ground].format(rule=name(ruled.rule or ""), verb=_VERBS[ruled.effect])


def name(rule: str) -> str:
    """A name of several words gets quotes, so that it stands apart from the sentence."""
    return rule if NAME_PATTERN.fullmatch(rule) else f"\u201c{rule}\u201d"


def observation(seen: IntentObserved) -> str:
    subject = f"Rule {name(seen.rule)}" if seen.rule else "This agent's list of tools"
    return f"{subject} is only observing. {would_have(seen)}"


def would_have(seen: IntentObserved) -> str:
    if not seen.changes:
        return "It matched, but would have changed nothing."
    asking = outcome("ask", seen.gate).removeprefix("ask")
    would = {
        "allow": "allowed this call",
        "ask": f"asked{asking}",
        "deny": "denied this call",
        "stop": "stopped the tool, and held this call",
    }[seen.effect]
    why = {
        "cap": " The call went over its cap.",
        "unevaluable": " It needs an argument that is missing or mistyped.",
    }.get(seen.ground, "")
    return f"It would have {would}.{why}"


def outcome(effect: Effect, gate: Gate | None) -> str:
    """Such as "ask 1 of managers, then 2 of finance; expires after 3 days"."""
    if effect != "ask" or gate is None:
        return effect
    terms = ["ask " + ", then ".join(stage(s) + _escalation(s) for s in gate.stages)]
    terms += [f"expires after {duration(gate.expires)}"] if gate.expires else []
    terms += ["votes are signed with passkeys"] if gate.signed else []
    terms += ["an editor may approve"] if gate.editor_counts else []
    return "; ".join(terms)


def stage(asked: Stage) -> str:
    if asked.groups:
        return f"{asked.quorum} of {' or '.join(asked.groups)}"
    return "any approver" if asked.quorum == 1 else f"any {asked.quorum} approvers"


def cap(limit: Cap) -> str:
    counted = f"the sum of {limit.sum}" if limit.sum else "the number of calls"
    per = f" for one {limit.per}" if limit.per else ""
    return f"{counted}{per} would pass {limit.over} within {duration(limit.window)}"


def trip(limit: Trip) -> str:
    calls = "1 call ends" if limit.in_doubt == 1 else f"{limit.in_doubt} calls end"
    return f"{calls} in doubt within {duration(limit.window)}"


def scope(agent: str | None, tool: str | None) -> str:
    """What an emergency stop covers."""
    return f"every call{f' of {tool}' if tool else ''}{f' by agent {agent}' if agent else ''}"


def other_stops(count: int) -> str:
    """Tells whoever engages or lifts a stop that theirs is not the only one."""
    stops = "1 other stop covers" if count == 1 else f"{count} other stops cover"
    return f"{stops} some or all of these calls, which wait until each is lifted." if count else ""


def duration(seconds: float) -> str:
    """Write it exactly, in the largest unit that leaves no remainder."""
    units = ((86_400, "day"), (3600, "hour"), (60, "minute"))
    size, unit = next((unit for unit in units if seconds % unit[0] == 0), (1, "second"))
    return f"{seconds / size:.15g} {unit}{'' if seconds == size else 's'}"


def _escalation(asked: Stage) -> str:
    if not asked.escalate_after:
        return ""
    return f" (or {' or '.join(asked.escalate_to)}, after {duration(asked.escalate_after)})"
