"""Database queries for the requests that are waiting for a given person."""

from datetime import datetime

from django.db.models import F, Func, JSONField, Q, QuerySet

from ledger.access.actors import Actor, May, agent_filter
from ledger.models import Approval
from ledger.store import clock

_OPEN_STAGE = Func(
    "stages",
    F("stage") - 1,
    template="(%(expressions)s)",
    arg_joiner=" -> ",
    output_field=JSONField(),
)


def pending(now: datetime) -> QuerySet[Approval]:
    rows = Approval.objects.filter(status="pending").exclude(expires_at__lte=now)
    return rows.alias(open_stage=_OPEN_STAGE)


def addressed_to(actor: Actor) -> Q:
    """The same test as `votes.may_approve`, without the role check. Use it on `pending`."""
    asked = Q(open_stage__groups=[])
    if groups := sorted(actor.groups):
        asked |= Q(open_stage__groups__has_any_keys=groups)
        asked |= Q(escalated=True, open_stage__escalate_to__has_any_keys=groups)
    return asked & ~Q(votes__contains=[{"actor": actor.id}]) & ~Q(barred__contains=[actor.id])


def inbox(actor: Actor) -> QuerySet[Approval]:
    """The requests that this actor can approve now."""
    return pending(clock.now()).filter(agent_filter(actor.agents(May.APPROVE)), addressed_to(actor))
