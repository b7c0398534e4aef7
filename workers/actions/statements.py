"""Settles a call in doubt on the evidence of a provider's statement."""

from uuid import UUID

from django.db import transaction

from ledger.access.actors import Actor
from ledger.errors import Invalid
from ledger.models import Difference
from ledger.statements import calls, comparing, differences, matches, presenting
from workers.actions import reconciling


@transaction.atomic
def settle(
    actor: Actor, difference: UUID, intent: UUID, attempt: int, result: object, reason: str = ""
) -> None:
    """Give the verdict "happened". That explains the difference, unless the two still disagree."""
    row = differences.get(actor, difference)
    if str(intent) not in row.calls:
        raise Invalid("invalid_field", f"This difference is not about call {intent}.")
    match = matches.get(actor, row.task)
    evidence = f"The statement of match {match.id}, with SHA-256 {match.facts.file}, shows it."
    reconciling.resolve(actor, intent, attempt, "happened", f"{evidence} {reason}", result)
    [shown] = presenting.recorded(actor, [row])
    if not (shown["open"] and match.choices):
        return
    # The other calls of a row that only looked like them were candidates, and are not part of it.
    only = str(intent) if row.why == "like_a_doubt" else None
    sent = [call for call in shown["ledger"] if only in (None, call["intent"])]
    stated = [(calls.amount_of(r["amount"]), r["currency"]) for r in shown["statement"]]
    paid = [(calls.amount_of(call["amount"]), call["currency"]) for call in sent]
    settled = all(call["status"] == "succeeded" for call in sent)
    if settled and comparing.are_equal(stated, paid, match.choices.factor()):
        first = Difference.objects.filter(id=row.repeats or row.id)
        differences.explain_all(actor, first, f"Call {intent} was settled as having happened.")
