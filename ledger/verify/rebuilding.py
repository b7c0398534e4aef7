"""Restores the query tables from the events. A task whose events are damaged is left as it is."""

from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction

from ledger.access.actors import Actor, May
from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged
from ledger.format.findings import Findings, Progress, no_progress
from ledger.models import Event, Log, Purge, Tag, Task
from ledger.store import cases, clock, tables, writer
from ledger.store.database import snapshot
from ledger.store.queries import verification
from ledger.verify import chains, hooks


@dataclass
class Rebuilt:
    repaired: int = 0
    left: Findings = field(default_factory=Findings)


def rebuild(actor: Actor, progress: Progress = no_progress) -> Rebuilt:
    """Find wrong rows in a snapshot, then replace them in one commit. Writers wait only then."""
    actor.require(May.ADMINISTER)
    verification.requeue_unsealed()
    done = Rebuilt()
    wrong = _survey(done.left, progress)
    recounted = {SYSTEM} if hooks.rebuild_totals() else set()
    with transaction.atomic():
        if wrong:
            verification.lock_query_tables()
        writer.lock_system_chain()
        # Delete all before writing any, since a wrong row may hold another task's business key.
        verification.delete_rows(wrong)
        for chain in wrong:
            _restore(chain)
        # Erased parts may have come back. Purging an erasure a second time is harmless.
        erasures = Event.objects.filter(chain__in=wrong, type=f.PartsErased.TYPE)
        places = erasures.order_by("chain", "seq").values("chain", "seq")
        Purge.objects.bulk_create(Purge(**place) for place in places)
        # No event says when a lease ends, so the rebuilt row of a running task needs a new one.
        held = Task.objects.filter(worker__isnull=False, lease_until=None)
        held.update(lease_until=clock.now() + timedelta(seconds=settings.LEASE_SECONDS))
        done.repaired = len(recounted.union(wrong))
        writer.record(actor.id, f.TablesRebuilt(repaired=done.repaired, left=done.left.count))
    return done


def _survey(left: Findings, progress: Progress) -> list[UUID]:
    wrong = []
    with snapshot():
        todo = chains.ranges(Event.objects.count())
        for done, bounds in enumerate(todo, 1):
            for chain, outcome in chains.fold_range(*bounds, parts=False):
                if isinstance(outcome, Damaged):
                    left.add(outcome)
                    continue
                if outcome.wrong_columns:
                    left.add(outcome.wrong_columns)
                try:
                    chains.compare(outcome)
                except Damaged:
                    wrong.append(chain)
            progress(done / len(todo))
    return wrong


def _restore(chain: UUID) -> None:
    for _, outcome in chains.fold_range(chain, chain, parts=False):
        if isinstance(outcome, Damaged):
            raise outcome
        if chain == SYSTEM:
            Log.objects.update(seq=outcome.end.seq, head=outcome.end.hash)
        for table, rows in tables.rows_of(outcome.state).items() if outcome.state else ():
            table.insert(rows)
        if outcome.state is None:
            Tag.objects.filter(task=chain).delete()
        elif case := chains.case_of(outcome.state):
            cases.index(chain, case)
