"""Records that someone was shown a task's payloads, once for each person, task and day."""

from collections.abc import Iterable
from datetime import timedelta

from django.db import transaction

from ledger.access.actors import Actor, May
from ledger.format import facts as f
from ledger.models import Opening, Task
from ledger.store import clock, writer
from ledger.store.queries.timeline import add_openings


def record(actor: Actor, tasks: Iterable[Task]) -> None:
    """Call before showing payloads. A service that reads back its own task is not recorded."""
    ids = sorted({task.id for task in tasks if actor.may(May.READ, task.agent)})
    if not (ids and actor.account):
        return
    day = clock.now().date()
    if Opening.objects.filter(day=day, account=actor.account, task__in=ids).count() < len(ids):
        with transaction.atomic():
            if new := add_openings(day, actor.account, ids):
                writer.record(actor.id, f.PayloadsOpened(tasks=tuple(new)))


def prune() -> None:
    Opening.objects.filter(day__lt=clock.now().date() - timedelta(days=1)).delete()
