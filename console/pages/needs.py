"""What is waiting for somebody. Nothing here has a time window: an item stays until it is settled.

Each `Source` is one kind of item. The attention page and the count in the navigation both come
from `_sources`, so they cannot disagree.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.db.models import F, Func, JSONField, OuterRef, Q, QuerySet, Subquery

from ledger import clock
from ledger.access import Actor, May, among
from ledger.models import Approval, Event, Intent, Task

MOST = 50
"""Rows listed of each kind. The rest are counted."""
SLOW = timedelta(seconds=10)

_NOBODY = Q(id__in=[])
_OPEN_STAGE = Func(
    "stages",
    F("stage") - 1,
    template="(%(expressions)s)",
    arg_joiner=" -> ",
    output_field=JSONField(),
)


@dataclass(frozen=True)
class Source:
    """`kind` names a template in attention/. `mine` picks the rows that this person can act on."""

    kind: str
    rows: QuerySet[Any]
    mine: Q
    since: str = "status_at"


@dataclass(frozen=True)
class Item:
    kind: str
    row: Any
    since: datetime

    @property
    def template(self) -> str:
        return f"attention/{self.kind}.html"


@dataclass
class Section:
    items: list[Item] = field(default_factory=list)
    more: int = 0

    def add(self, source: Source, rows: QuerySet[Any]) -> None:
        oldest = list(rows.annotate(since=F(source.since)).order_by("since", "id")[:MOST])
        self.items += [Item(source.kind, row, row.since) for row in oldest]
        self.items.sort(key=lambda item: item.since)
        self.more += rows.count() - MOST if len(oldest) == MOST else 0


def count(actor: Actor, served: Collection[str]) -> int:
    first, *rest = (s.rows.filter(s.mine).values("id") for s in _sources(actor, served))
    return first.union(*rest, all=True).count()


def sections(actor: Actor, served: Collection[str]) -> dict[str, Section]:
    mine, slow, checking, others = Section(), Section(), Section(), Section()
    for source in _sources(actor, served):
        mine.add(source, source.rows.filter(source.mine))
        others.add(source, source.rows.exclude(source.mine))
    automatic = actor.visible(Intent).filter(status="in_doubt").exclude(_unattended(served))
    for section, source in [
        (checking, Source("checking", automatic, _NOBODY)),
        (slow, Source("slow", _slow_tasks(actor), _NOBODY, since="heard_at")),
    ]:
        section.add(source, source.rows)
    return {"mine": mine, "slow": slow, "checking": checking, "others": others}


def _sources(actor: Actor, served: Collection[str]) -> list[Source]:
    now = clock.now()
    tasks, intents = actor.visible(Task), actor.visible(Intent)
    approve, operate = among(actor.agents(May.APPROVE)), among(actor.agents(May.OPERATE))
    reconcile = among(actor.agents(May.RECONCILE))
    pending = actor.visible(Approval).filter(status="pending").exclude(expires_at__lte=now)
    pending = pending.alias(open_stage=_OPEN_STAGE)
    unserved = tasks.filter(ready_at__lte=now).exclude(agent__in=served)
    return [
        Source("approval", pending, approve & _can_approve(actor)),
        Source("doubt", intents.filter(_unattended(served), status="in_doubt"), reconcile),
        Source("flagged", intents.filter(flagged=True), reconcile),
        Source("blocked", tasks.filter(status="blocked"), operate),
        Source("unserved", unserved, operate, since="ready_at"),
    ]


def _can_approve(actor: Actor) -> Q:
    """`votes.check_voter`, as a query."""
    asked = Q(open_stage__groups=[])
    if groups := sorted(actor.groups):
        asked |= Q(open_stage__groups__has_any_keys=groups)
        asked |= Q(escalated=True, open_stage__escalate_to__has_any_keys=groups)
    return asked & ~Q(votes__contains=[{"actor": actor.id}]) & ~Q(barred__contains=[actor.id])


def _unattended(served: Collection[str]) -> Q:
    """Doubt that will not settle by itself: it is left to a person, or no worker can check it."""
    return Q(next="person") | ~Q(agent__in=served)


def _slow_tasks(actor: Actor) -> QuerySet[Task]:
    """A step records nothing until it ends, so silence is the sign that fits every call."""
    latest = Event.objects.filter(chain=OuterRef("id"), seq=OuterRef("seq"))
    in_flight = Intent.objects.filter(task=OuterRef("id"), status="in_flight").order_by("seq")
    return (
        actor.visible(Task)
        .exclude(worker=None)
        .annotate(heard_at=Subquery(latest.values("at")))
        .annotate(tool=Subquery(in_flight.values("tool")[:1]))
        .filter(heard_at__lt=clock.now() - SLOW)
    )
