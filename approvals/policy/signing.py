"""Finds the rules whose need for signed votes a new policy drops, so that auditors are told.

A rule is kept if one rule of the new policy certainly asks for signed votes on all of its calls.
Where that is not certain the rule is named, since an exception too many does less harm.
"""

from approvals.policy.conditions import Condition
from approvals.policy.rules import Cap, Policy, Rule, any_matches


def dropped(old: Policy, new: Policy) -> tuple[str, ...]:
    signed = _signed_rules(new)
    return tuple(
        rule.name for rule in _signed_rules(old) if not any(_covers(each, rule) for each in signed)
    )


def _signed_rules(policy: Policy) -> list[Rule]:
    return [rule for rule in policy.rule if rule.signed and not rule.observe]


def _covers(new: Rule, old: Rule) -> bool:
    """Whether the new rule applies to every call that the old one did."""
    # An old pattern is matched as if it were a name. Only a * of the new one matches a * in it.
    return (
        all(any_matches(new.agent, pattern) for pattern in old.agent)
        and all(any_matches(new.tool, pattern) for pattern in old.tool)
        and all(any(_implies(given, wanted) for given in old.when) for wanted in new.when)
        and _is_reached_first(new.cap, old.cap)
    )


def _implies(given: Condition, wanted: Condition) -> bool:
    if (given.path, given.operator, given.kind) != (wanted.path, wanted.operator, wanted.kind):
        return False
    # For the sets of `in` and `not in`, these operators test for a subset.
    if given.operator in (">", ">=", "not in"):
        return bool(given.operand >= wanted.operand)
    if given.operator in ("<", "<=", "in"):
        return bool(given.operand <= wanted.operand)
    return given == wanted


def _is_reached_first(new: Cap | None, old: Cap | None) -> bool:
    if new is None or old is None:
        return new is None
    counts_the_same = (new.sum, new.per) == (old.sum, old.per)
    return counts_the_same and new.over <= old.over and new.window >= old.window
