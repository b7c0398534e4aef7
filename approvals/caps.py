"""Adds up the calls that count against a cap: those that succeeded in its window, or may yet.

The sums come from the encrypted arguments themselves. So no amount is kept in clear, and a new cap
counts the calls made before it was written.
"""

from datetime import timedelta
from decimal import Decimal
from uuid import UUID

from approvals.policy import evaluation
from approvals.policy.evaluation import Call
from approvals.policy.rules import Rule
from ledger import guards, reading
from ledger.database import query
from ledger.draft import Draft

_COUNTED = """
SELECT task, arguments, agent, tool FROM ledger_intent
 WHERE tool = ANY(ARRAY(SELECT name FROM ledger_definition WHERE name LIKE ANY(%(tools)s)))
   AND (status IN ('in_flight', 'in_doubt') OR result IS NOT NULL AND status_at > %(since)s)
   AND id <> %(intent)s
"""
_BATCH = 200

_shares: dict[Rule, dict[str, tuple[object, Decimal | None]]] = {}
"""For each rule, what each call in its window came to when it was last counted."""


def used(draft: Draft, intent: UUID, rule: Rule, call: Call) -> Decimal | None:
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
        for _, commitment, agent, tool in batch:
            if commitment in stored:
                shares[commitment] = evaluation.share(rule, Call(agent, tool, stored[commitment]))
    _shares[rule] = shares
    own = evaluation.group(rule, call)
    return evaluation.total(weight for group, weight in shares.values() if group == own)
