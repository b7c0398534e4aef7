"""Adds up the calls that count against a cap, such as "refunds of 1,000 a day per customer".

A call counts if it succeeded within the cap's window, or is in flight or in doubt and so may yet
succeed. There is no running total. Each decision lists those calls and sums their decrypted
arguments, so no amount is stored in clear and a new cap counts calls made before it existed.
Arguments never change, so each process remembers what a call added and decrypts it only once.

Two tasks could each find room for one more call. To prevent that, a decision notes the version of
the `tally` guard before it counts. Its commit succeeds only if that version is unchanged, and
raises it. The task that loses the race counts again.

Erasure must not make room. Before a task is erased, the amount and a keyed hash of the group of
each call are saved, encrypted, until the call leaves the window. If an amount is damaged or was not
saved, the total is unknown, and the rule then asks or denies.
"""

import contextlib
import json
from datetime import timedelta
from decimal import Decimal
from uuid import UUID

from approvals.policy import controls, evaluation
from approvals.policy.evaluation import Contribution, ProposedCall
from approvals.policy.rules import Rule
from counterfoil import codec
from ledger.access import encryption
from ledger.format.events import Damaged
from ledger.models import ErasedCapAmount, Intent
from ledger.store import clock, guards, keyfile, reading
from ledger.store.draft import Draft
from ledger.store.queries.controls import calls_for_cap

_BATCH = 200
_ANY_GROUP = object()

SavedValues = dict[str, str | bool | None]
"""What caps need of an erased call, under keys such as "sum amount" or "when amount > 5"."""

_cache: dict[Rule, dict[str, Contribution]] = {}
"""For each rule, what each call in its window adds, by the commitment of the call's arguments."""


def used(draft: Draft, intent: UUID, rule: Rule, call: ProposedCall) -> Decimal | None:
    """How much of the cap the other calls in this call's group have used, or None if unknown."""
    assert rule.cap
    guards.rely_on_tally(draft)
    since = draft.at - timedelta(seconds=rule.cap.window)
    cached, counted, unread = _cache.get(rule, {}), {}, []
    for id, task, arguments, agent, tool in calls_for_cap(rule.tool, since, intent):
        if not rule.covers(agent, tool):
            continue
        if arguments in cached:
            counted[arguments] = cached[arguments]
        else:
            unread.append((id, task, arguments, agent, tool))
    for start in range(0, len(unread), _BATCH):
        batch = unread[start : start + _BATCH]
        parts: dict[str, bytes] = {}
        places = {id: (task, arguments) for id, task, arguments, _, _ in batch}
        stored = reading.values(places.values(), parts, secrets=True)
        absent = {id: place for id, place in places.items() if place[1] not in stored}
        if set(absent.values()) - reading.erased(absent.values(), parts):
            return None  # The arguments are damaged, which must not make room under the cap.
        saved = _load_saved(list(absent))
        for _, _, arguments, agent, tool in batch:
            if arguments in stored:
                past = ProposedCall(agent, tool, stored[arguments])
                counted[arguments] = evaluation.contribution(rule, past)
            else:
                counted[arguments] = _erased_contribution(rule, saved.get(arguments, {}))
    _cache[rule] = counted
    own = evaluation.group(rule, call)
    groups = (own, _hashed(own), _ANY_GROUP)
    return evaluation.total(weight for group, weight in counted.values() if group in groups)


def save_before_erasure(task: UUID) -> None:
    """Save what the caps in force need of the task's calls, before its payloads are erased."""
    try:
        rules = controls.current().policy.rule
    except Damaged:
        return  # The erasure must go on. A cap that cannot count these calls will ask or deny.
    if not any(rule.cap for rule in rules):
        return
    for row in Intent.objects.filter(task=task).exclude(attempts=[]):
        windows = {r: r.cap.window for r in rules if r.cap and r.covers(row.agent, row.tool)}
        until = row.status_at + timedelta(seconds=max(windows.values(), default=0))
        if not windows or until < clock.now():
            continue
        for stored in reading.values([(task, row.arguments)], secrets=True).values():
            saved: SavedValues = {}
            for rule in windows:
                saved |= _values_to_save(rule, ProposedCall(row.agent, row.tool, stored))
            sealed = encryption.encrypt(json.dumps([row.arguments, saved]))
            ErasedCapAmount(intent=row.id, sealed=sealed, until=until).save()


def _values_to_save(rule: Rule, call: ProposedCall) -> SavedValues:
    """What the cap needs of this call. The keys omit the rule's name, so later rules can match."""
    assert rule.cap
    saved: SavedValues = {f"when {c.written}": c.holds(call.arguments) for c in rule.when}
    if rule.cap.per:
        saved[f"per {rule.cap.per}"] = _hashed(evaluation.group(rule, call))
    if rule.cap.sum:
        weight = evaluation.weight(rule, call)
        saved[f"sum {rule.cap.sum}"] = None if weight is None else str(weight)
    return saved


def _load_saved(intents: list[UUID]) -> dict[str, SavedValues]:
    """Decrypt the values, by the commitment inside each, so that a copied row is of no use."""
    found = {}
    for row in ErasedCapAmount.objects.filter(intent__in=intents):
        with contextlib.suppress(ValueError, TypeError):
            commitment, saved = json.loads(encryption.decrypt(row.sealed))
            found[commitment] = saved
    return found


def _erased_contribution(rule: Rule, saved: SavedValues) -> Contribution:
    """Assume the worst about what was not saved: the call matches, and is in every group."""
    assert rule.cap
    if any(saved.get(f"when {condition.written}") is False for condition in rule.when):
        return None, None
    group = saved.get(f"per {rule.cap.per}", _ANY_GROUP)
    if rule.cap.sum is None:
        return group, Decimal(1)
    amount = saved.get(f"sum {rule.cap.sum}")
    return group, None if amount is None else Decimal(amount)


def _hashed(group: object) -> str | None:
    """A keyed hash of the group. Its upper-case prefix sets it apart from any real group."""
    if group is None:
        return None
    return "HASH " + keyfile.keys().mac("cap group", codec.encode(str(group))).hex()
