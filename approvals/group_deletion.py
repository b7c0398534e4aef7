"""Deletes a group, unless that would leave an approval or a question that nobody can answer."""

from django.db.models import Q

from approvals.policy import controls
from ledger.access import groups
from ledger.access.actors import Actor
from ledger.access.transactions import administering
from ledger.errors import Conflict
from ledger.models import Approval, Question


def delete(actor: Actor, name: str) -> None:
    with administering(actor):
        groups.find(actor, name)
        if name in controls.current().policy.groups():
            message = f"The policy in force names the group {name}."
            raise Conflict("group_in_use", f"{message} Take it out of the policy first.")
        asked = Q(stages__contains=[{"groups": [name]}])
        asked |= Q(stages__contains=[{"escalate_to": [name]}])
        if request := Approval.objects.filter(asked, status="pending").first():
            message = f"The pending approval {request.id} names the group {name}. Settle it first."
            raise Conflict("group_in_use", message)
        named = [f"group:{name}"]
        asked = Q(to__contains=named) | Q(escalate_to__contains=named)
        if question := Question.objects.filter(asked, status="pending").first():
            message = f"The open question {question.id} names the group {name}. Answer it first."
            raise Conflict("group_in_use", message)
        groups.dissolve(actor, name)
