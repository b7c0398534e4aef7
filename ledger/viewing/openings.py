"""Records that someone was shown a task's payloads, once for each person, task and day."""

from collections.abc import Iterable
from datetime import timedelta

from django.db import transaction

from ledger.access.actors import Actor, May
from ledger.format import facts as f
from ledger.models import Opening, Task
from ledger.store import clock, writer
from ledger.store.database import query

_UNRECORDED = """
SELECT task FROM unnest(%(tasks)s::uuid[]) task
EXCEPT SELECT task FROM ledger_opening
        WHERE day = %(day)s AND account = %(account)s AND task = ANY(%(tasks)s)"""
_REMEMBER = """
INSERT INTO ledger_opening (day, account, task)
SELECT %(day)s, %(account)s, unnest(%(tasks)s::uuid[]) ON CONFLICT DO NOTHING RETURNING task"""


def record(actor: Actor, tasks: Iterable[Task]) -> None:
    """Call before showing anything. A service that reads back its own task opens nothing."""
    ids = sorted({task.id for task in tasks if actor.may(May.READ, task.agent)})
    if not (ids and actor.account):
        return
    values = {"day": clock.now().date(), "account": actor.account, "tasks": ids}
    if query(_UNRECORDED, values):
        with transaction.atomic():
            if new := query(_REMEMBER, values):
                writer.record(actor.id, f.PayloadsOpened(tasks=tuple(task for (task,) in new)))


def prune() -> None:
    Opening.objects.filter(day__lt=clock.now().date() - timedelta(days=1)).delete()
