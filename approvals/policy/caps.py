"""Adds up the calls that count against a cap, such as "refunds of 1,000 a day per customer".

A call counts from its first attempt until it fails, or until its success leaves the cap's window.
One that awaits its first approval does not count. Each cap has running totals (see
`approvals.limits`), and the commit that starts an attempt adds the call to them. A cap that is new
is first counted from the events, so it includes calls that were made before it existed.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from uuid import UUID

from approvals.limits import storage
from approvals.limits.storage import EVERY_GROUP, Count, Limit
from approvals.limits.total import Amount, OpenCall
from approvals.policy import controls, shares
from approvals.policy.controls import Controls
from approvals.policy.evaluation import ProposedCall
from approvals.policy.rules import Policy, Rule
from counterfoil import codec
from ledger.errors import Refusal
from ledger.format.events import Damaged
from ledger.format.state import IntentState
from ledger.store import keyfile, sent_calls
from ledger.store.draft import Draft


@dataclass(frozen=True)
class CapLimit(Limit):
    rule: Rule
    stored_from: int | None
    """The version of the policy from which every call was added to its totals, if that is known."""

    @classmethod
    def of(cls, now: Controls, rule: Rule) -> "CapLimit":
        assert rule.cap
        counted = _what_it_counts(rule)
        first = now.cap_versions.get(counted)
        # A cap that was removed and put back has missed some calls, so it gets new totals.
        name = f"{counted}-{first or now.version}"
        window = timedelta(seconds=rule.cap.window)
        return cls(name, f"the cap of rule {rule.name}", window, rule, first)

    def count(self, since: datetime, *, certain: bool = False) -> Count:
        count, succeeded = Count(), []
        sent = sent_calls.find(self.rule.tool, since, open=True)
        counting = (call for call in sent if call.succeeded or not call.ended_at)
        for call, share in shares.of_recorded(self.rule, counting, secrets=True):
            if not share.is_assumed:
                count.was_stored |= self.stored_from is not None and call.policy >= self.stored_from
            elif certain:
                continue
            if call.ended_at:
                succeeded.append((call.ended_at, share))
            else:
                count.totals[share.group].open[call.id] = open_call(call, share)
        for at, share in sorted(succeeded, key=lambda pair: pair[0]):
            count.totals[share.group].add(share.amount, at)
        return count


def in_force(now: Controls) -> list[CapLimit]:
    """Rules that count the same calls in the same way have one limit between them."""
    limits = (CapLimit.of(now, rule) for rule in now.policy.rule if rule.cap)
    return list({limit.name: limit for limit in limits}.values())


def versions_after(now: Controls, policy: Policy) -> dict[str, int]:
    """For each cap of the policy to be applied next, the version since which it is in force."""
    counted = (_what_it_counts(rule) for rule in policy.rule if rule.cap)
    return {each: now.cap_versions.get(each, now.version + 1) for each in counted}


def used(draft: Draft, intent: UUID, rule: Rule, call: ProposedCall) -> Decimal | None:
    """How much of the cap the other calls in this call's group have used, or None if unknown."""
    limit = CapLimit.of(controls.for_decision(draft), rule)
    return used_by_group(rule, call, lambda g: storage.for_decision(draft, limit, g).used(intent))


def used_by_group(
    rule: Rule, call: ProposedCall, of_group: Callable[[bytes], Amount]
) -> Decimal | None:
    """Add the calls whose group is unknown, which count against every group, to the call's own."""
    if (group := shares.group_of(rule, call)) is None:
        return None
    return Amount.sum(map(of_group, {group, EVERY_GROUP})).value


def count_attempt(draft: Draft, intent: IntentState, arguments: bytes) -> None:
    """Add the call to each cap that counts it, in the commit that starts its attempt."""
    call = ProposedCall(intent.agent, intent.tool, arguments)
    for limit in _covering(draft, intent):
        if share := shares.of(limit.rule, call):
            found = storage.for_decision(draft, limit, share.group)
            found.total.open[intent.id] = open_call(intent, share)
            storage.save_with(draft, found)


def count_late_success(draft: Draft, intent: IntentState) -> None:
    """Count a call that was given up as failed, and then reported that it had succeeded."""
    with contextlib.suppress(Damaged, Refusal):  # Nothing may keep an outcome off the record.
        for limit in _covering(draft, intent):
            for _, share in shares.of_recorded(limit.rule, [intent], secrets=True):
                found = storage.for_decision(draft, limit, share.group)
                found.total.add(share.amount, draft.at)
                storage.save_with(draft, found)


def open_call(call: IntentState | sent_calls.SentCall, share: shares.CapShare) -> OpenCall:
    return OpenCall(task=call.task, seq=call.seq, digest=call.digest, amount=share.amount)


def _covering(draft: Draft, intent: IntentState) -> list[CapLimit]:
    """The caps on this call. They are sorted, so that all commits lock their rows in one order."""
    now = controls.for_decision(draft)
    rules = (r for r in now.policy.rule if r.cap and r.covers(intent.agent, intent.tool))
    limits = {limit.name: limit for limit in (CapLimit.of(now, rule) for rule in rules)}
    return [limits[name] for name in sorted(limits)]


def _what_it_counts(rule: Rule) -> str:
    """A keyed hash that a change of the rule's name, limit or answer leaves as it is."""
    assert rule.cap
    when = [condition.written for condition in rule.when]
    terms = [rule.agent, rule.tool, when, rule.cap.sum, rule.cap.per, rule.cap.window]
    return keyfile.keys().mac("cap", codec.encode(terms)).hex()[:32]
