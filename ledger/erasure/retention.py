"""Erases payloads a set number of days after their task ends. By default they are kept."""

import logging
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import Min, Q, QuerySet

from ledger import jobs
from ledger.access.actors import Actor, May
from ledger.erasure import holds, hooks, in_use, marking
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.format.plurals import counted
from ledger.models import Agent, Job, Task
from ledger.store import clock, reading, writer
from ledger.store.queries.erasure import lock_tasks

log = logging.getLogger(__name__)

MOST_DAYS = 36_500
BATCH = 100
TIME_TO_DOWNLOAD = timedelta(hours=1)
_LONGEST_EXPORT = timedelta(days=1)
_LAG = timedelta(minutes=5)
"""How long a task that has expired may wait for the next sweep."""


def periods() -> dict[str, int]:
    events = reading.system_events([f.RetentionSet.TYPE])
    latest = {e.facts.agent: e.facts.days for e in events if isinstance(e.facts, f.RetentionSet)}
    return {agent: days for agent, days in latest.items() if days}


def visible(actor: Actor) -> dict[str, int | None]:
    actor.require(May.INSPECT)
    days, names = periods(), Agent.objects.order_by("name").values_list("name", flat=True)
    return {name: days.get(name) for name in names}


@transaction.atomic
def set_period(actor: Actor, agent: str, days: int | None, *, confirmed: bool = False) -> str:
    """Return the agent's name. A period that would erase tasks at once must be `confirmed`."""
    actor.require(May.ADMINISTER)
    agent = holds.known_agent(agent)
    if days is not None and not 1 <= days <= MOST_DAYS:
        raise Invalid("invalid_period", f"Give a whole number of days from 1 to {MOST_DAYS:,}.")
    holds.take_lock()
    if days == (before := periods().get(agent)):
        return agent
    shorter = days is not None and days < (before or MOST_DAYS + 1)
    if days and shorter and not confirmed and (count := _expired({agent: days}).count()):
        raise Conflict(
            "would_erase",
            f"Tasks of {agent} that ended over {counted(days, 'day')} ago: {count:,}. Unless they "
            "are held, their payloads would be erased now, for good. Confirm that to go on.",
        )
    writer.record(actor.id, f.RetentionSet(agent=agent, days=days))
    return agent


def _sweep_time() -> datetime:
    """The time that retention goes by: now, or just before the oldest new export was asked for.

    An export is deleted once any payload in it expires. Where tasks expire every minute, none could
    be finished or downloaded unless retention waited for it.
    """
    now = clock.now()
    new = Q(status="running") | Q(status="succeeded", ended_at__gt=now - TIME_TO_DOWNLOAD)
    exports = Job.objects.filter(new, kind=jobs.EXPORT, created_at__gt=now - _LONGEST_EXPORT)
    asked_at: datetime | None = exports.aggregate(first=Min("created_at"))["first"]
    return min(now, asked_at - _LAG) if asked_at else now


def _expired(days_of: dict[str, int], at: datetime | None = None) -> QuerySet[Task]:
    old, at = Q(pk__in=[]), at or clock.now()
    for agent, days in days_of.items():
        old |= Q(agent=agent, status_at__lt=at - timedelta(days=days))
    return Task.objects.filter(old, ended__isnull=False, erased_at=None)


@dataclass
class Sweep:
    """Goes through the expired tasks, oldest first, and passes over those that must stay."""

    actor: str
    _after: dict[str, tuple[datetime, UUID]] = field(default_factory=dict)

    def __call__(self) -> bool:
        """Expire one batch of each agent's tasks, and return whether there may be more."""
        hooks.prune_cap_amounts()
        reached, now = {}, _sweep_time()
        for agent, days in periods().items():
            tasks = _expired({agent: days}, now).order_by("status_at", "id")
            if agent in self._after:
                at, id = self._after[agent]
                tasks = tasks.filter(Q(status_at__gt=at) | Q(id__gt=id), status_at__gte=at)
            if batch := list(tasks[:BATCH]):
                reached[agent] = batch[-1].status_at, batch[-1].id
                self._expire([task.id for task in batch])
        self._after = self._after | reached if reached else {}
        return bool(reached)

    @transaction.atomic
    def _expire(self, ids: list[UUID]) -> None:
        holds.take_lock()
        lock_tasks(ids)
        tasks = list(_expired(periods()).filter(id__in=ids))
        kept, request = {*marking.obstacles(tasks), *in_use.still_needed(tasks)}, uuid4()
        for task in (task for task in tasks if task.id not in kept):
            try:
                marking.require_intact(task.id, parts=True)
                marking.mark(self.actor, task.id, request, "retention")
            except Conflict as refusal:
                log.warning("Retention passes over a task. %s", refusal)
