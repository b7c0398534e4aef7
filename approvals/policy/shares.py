"""What one call adds to a cap, and to which group. That must still be known after an erasure.

Before a task is erased, the amount and a keyed hash of the group of each call are saved, encrypted,
until the call leaves the window. They are read only if a cap is counted afresh. If they are
missing, or the arguments are damaged, the worst is assumed.
"""

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple, TypeVar
from uuid import UUID

from approvals.limits.storage import EVERY_GROUP
from approvals.limits.total import Amount
from approvals.policy import controls, evaluation
from approvals.policy.evaluation import ProposedCall
from approvals.policy.rules import Rule
from counterfoil import codec
from ledger.access import encryption
from ledger.format.events import Damaged
from ledger.format.state import IntentState
from ledger.models import ErasedCapAmount, Intent
from ledger.store import clock, keyfile, reading
from ledger.store.sent_calls import SentCall

C = TypeVar("C", SentCall, IntentState)

_BATCH = 200

SavedValues = dict[str, str | bool | None]
"""What caps need of an erased call, under keys such as "sum amount" or "when amount > 5"."""


class CapShare(NamedTuple):
    group: bytes
    amount: Amount
    is_assumed: bool = False


def group_of(rule: Rule, call: ProposedCall) -> bytes | None:
    """A keyed hash of the call's `per` argument, or None if it lacks that argument."""
    assert rule.cap
    if rule.cap.per is None:
        return EVERY_GROUP
    group = evaluation.group(rule, call)
    return None if group is None else keyfile.keys().mac("cap group", codec.encode(group))


def of(rule: Rule, call: ProposedCall) -> CapShare | None:
    """None if the cap does not count this call."""
    if not rule.covers(call.agent, call.tool) or rule.holds(call.arguments) is False:
        return None
    group = group_of(rule, call)
    return None if group is None else CapShare(group, Amount.of(evaluation.weight(rule, call)))


def of_recorded(rule: Rule, calls: Iterable[C], *, secrets: bool) -> Iterator[tuple[C, CapShare]]:
    """Each of these calls that the cap counts, with its share."""
    covered = (call for call in calls if rule.covers(call.agent, call.tool))
    while batch := list(itertools.islice(covered, _BATCH)):
        stored = reading.values([(call.task, call.arguments) for call in batch], secrets=secrets)
        saved = _load_saved([call.id for call in batch if call.arguments not in stored])
        for call in batch:
            if call.arguments in stored:
                share = of(rule, ProposedCall(call.agent, call.tool, stored[call.arguments]))
            else:
                share = _of_unreadable(rule, saved.get(call.arguments, {}))
            if share:
                yield call, share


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
        group = group_of(rule, call)
        saved[f"per {rule.cap.per}"] = None if group is None else group.hex()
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


def _of_unreadable(rule: Rule, saved: SavedValues) -> CapShare | None:
    """Assume the worst about what was not saved: the call matches, and is in every group."""
    assert rule.cap
    per, summed = f"per {rule.cap.per}", f"sum {rule.cap.sum}"
    tests = [f"when {condition.written}" for condition in rule.when]
    group = saved.get(per, EVERY_GROUP.hex())
    if group is None or any(saved.get(test) is False for test in tests):
        return None
    amount = saved.get(summed) if rule.cap.sum else "1"
    needed = [*tests, *([per] if rule.cap.per else []), *([summed] if rule.cap.sum else [])]
    return CapShare(
        bytes.fromhex(str(group)),
        Amount.of(None if amount is None else Decimal(amount)),
        is_assumed=any(key not in saved for key in needed),
    )
