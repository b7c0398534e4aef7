"""Adds up the calls that count against a cap: those that succeeded in its window, or may yet.

The sums come from the encrypted arguments themselves. So no amount is kept in clear, and a new cap
counts the calls made before it was written.

An erased call still counts. Until it leaves the window, its amount and a keyed hash of its group
are kept, encrypted. If a cap needs an amount that was not kept, the total cannot be told.
"""

import contextlib
import json
from datetime import timedelta
from decimal import Decimal
from uuid import UUID

from approvals.policy import controls, evaluation
from approvals.policy.evaluation import ProposedCall
from approvals.policy.rules import Rule
from counterfoil import codec
from ledger.access import encryption
from ledger.format.events import Damaged
from ledger.models import ErasedCapAmount, Intent
from ledger.store import clock, guards, keyfile, reading
from ledger.store.database import query
from ledger.store.draft import Draft

_COUNTED = """
SELECT task, arguments, agent, tool, id FROM ledger_intent
 WHERE tool = ANY(ARRAY(SELECT name FROM ledger_definition WHERE name LIKE ANY(%(tools)s)))
   AND (status IN ('in_flight', 'in_doubt') OR result IS NOT NULL AND status_at > %(since)s)
   AND id <> %(intent)s
"""
_BATCH = 200
_ANY_GROUP = object()

Answers = dict[str, str | bool | None]
"""What the caps in force asked of a call's arguments before those were erased."""

_shares: dict[Rule, dict[str, tuple[object, Decimal | None]]] = {}
"""For each rule, what each call in its window came to when it was last counted."""


def used(draft: Draft, intent: UUID, rule: Rule, call: ProposedCall) -> Decimal | None:
    """The draft will commit only if no other call was counted in the meantime."""
    assert rule.cap
    guards.rely_on_tally(draft)
    parameters = {
        "tools": [pattern.replace("*", "%") for pattern in rule.tool],
        "since": draft.at - timedelta(seconds=rule.cap.window),
        "intent": intent,
    }
    rows = [row for row in query(_COUNTED, parameters) if rule.covers(row[2], row[3])]
    known = _shares.get(rule, {})
    shares = {row[1]: known[row[1]] for row in rows if row[1] in known}
    new = [row for row in rows if row[1] not in known]
    for start in range(0, len(new), _BATCH):
        batch = new[start : start + _BATCH]
        parts: dict[str, bytes] = {}
        stored = reading.values([row[:2] for row in batch], parts, secrets=True)
        absent = {(task, commitment) for task, commitment, *_ in batch if commitment not in stored}
        if absent - reading.erased(absent, parts):
            return None  # Damage, which must not make room under the cap.
        kept = _kept([row[4] for row in batch if row[1] not in stored])
        for _, commitment, agent, tool, _ in batch:
            if commitment in stored:
                shares[commitment] = evaluation.share(
                    rule, ProposedCall(agent, tool, stored[commitment])
                )
            else:
                shares[commitment] = _erased_share(rule, kept.get(commitment, {}))
    _shares[rule] = shares
    own = evaluation.group(rule, call)
    groups = (own, _hashed(own), _ANY_GROUP)
    return evaluation.total(weight for group, weight in shares.values() if group in groups)


def save_before_erasure(task: UUID) -> None:
    """Before the task's payloads are erased, keep what the caps in force need of its calls."""
    calls = Intent.objects.filter(task=task).exclude(attempts=[])
    try:
        rules = controls.current().policy.rule
    except Damaged:
        return  # The erasure must go on. Caps let nothing past a call that they cannot count.
    for row in calls if any(rule.cap for rule in rules) else ():
        windows = {r: r.cap.window for r in rules if r.cap and r.covers(row.agent, row.tool)}
        until = row.status_at + timedelta(seconds=max(windows.values(), default=0))
        if not windows or until < clock.now():
            continue
        for stored in reading.values([(task, row.arguments)], secrets=True).values():
            answers: Answers = {}
            for rule in windows:
                answers |= _answers(rule, ProposedCall(row.agent, row.tool, stored))
            sealed = encryption.encrypt(json.dumps([row.arguments, answers]))
            ErasedCapAmount(intent=row.id, sealed=sealed, until=until).save()


def _answers(rule: Rule, call: ProposedCall) -> Answers:
    """Each is named for its question, so it also serves a later rule that asks the same."""
    assert rule.cap
    answers: Answers = {f"when {c.written}": c.holds(call.arguments) for c in rule.when}
    if rule.cap.per:
        answers[f"per {rule.cap.per}"] = _hashed(evaluation.group(rule, call))
    if rule.cap.sum:
        weight = evaluation.weight(rule, call)
        answers[f"sum {rule.cap.sum}"] = None if weight is None else str(weight)
    return answers


def _kept(intents: list[UUID]) -> dict[str, Answers]:
    """By the commitment of each call's arguments. That is sealed in, so a row serves one call."""
    found = {}
    for row in ErasedCapAmount.objects.filter(intent__in=intents):
        with contextlib.suppress(ValueError, TypeError):
            commitment, answers = json.loads(encryption.decrypt(row.sealed))
            found[commitment] = answers
    return found


def _erased_share(rule: Rule, answers: Answers) -> tuple[object, Decimal | None]:
    """Whatever was not kept is taken at its worst: the call counts, in every group."""
    assert rule.cap
    if any(answers.get(f"when {condition.written}") is False for condition in rule.when):
        return None, None
    group = answers.get(f"per {rule.cap.per}", _ANY_GROUP)
    if rule.cap.sum is None:
        return group, Decimal(1)
    amount = answers.get(f"sum {rule.cap.sum}")
    return group, None if amount is None else Decimal(amount)


def _hashed(group: object) -> str | None:
    """In capitals, which no group has, so that an argument cannot pass for a hash."""
    if group is None:
        return None
    return "HASH " + keyfile.keys().mac("cap group", codec.encode(str(group))).hex()
