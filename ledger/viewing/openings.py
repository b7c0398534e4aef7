"""Records that someone was shown a task's payloads, once for each person, task and day."""

from collections.abc import Iterable
from datetime import date, timedelta
from uuid import UUID

from django.db import transaction

from ledger.access.actors import Actor, May
from ledger.format import facts as f
from ledger.models import Opening, Task
from ledger.store import clock, keyfile, writer
from ledger.store.queries.timeline import add_openings


def record(actor: Actor, tasks: Iterable[Task]) -> None:
    """Call before showing payloads. A service that reads back its own task is not recorded."""
    ids = sorted({task.id for task in tasks if actor.may(May.READ, task.agent)})
    if not (ids and actor.account):
        return
    day = clock.now().date()
    by_tag = {_tag(day, actor.account, id): id for id in ids}
    if Opening.objects.filter(day=day, account=actor.account, task__in=by_tag).count() < len(ids):
        with transaction.atomic():
            if new := add_openings(day, actor.account, list(by_tag)):
                writer.record(actor.id, f.PayloadsOpened(tasks=tuple(map(by_tag.__getitem__, new))))


def _tag(day: date, account: UUID, task: UUID) -> UUID:
    """A keyed hash, so that nobody without the keys can make a look seem recorded already."""
    content = day.isoformat().encode() + account.bytes + task.bytes
    return UUID(bytes=keyfile.keys().mac("opening", content)[:16])


def prune() -> None:
    Opening.objects.filter(day__lt=clock.now().date() - timedelta(days=1)).delete()
