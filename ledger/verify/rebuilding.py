"""Restores the query tables from the events. A task whose events are damaged is left as it is."""

from dataclasses import dataclass, field
from uuid import UUID

from django.conf import settings
from django.db import transaction

from ledger.access.actors import Actor, May
from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged
from ledger.format.findings import Findings, Progress, no_progress
from ledger.models import Event, Log, Tag
from ledger.store import cases, tables, writer
from ledger.store.database import query, snapshot
from ledger.verify import chains, everything

# The sealer checks each of these before it signs.
_REQUEUE = """
INSERT INTO ledger_unsealed (chain, seq)
SELECT chain, seq FROM ledger_event event
 WHERE NOT EXISTS (SELECT FROM ledger_leaf WHERE (chain, seq) = (event.chain, event.seq))
   AND NOT EXISTS (SELECT FROM ledger_unsealed WHERE (chain, seq) = (event.chain, event.seq))
 ORDER BY chain, seq
"""
# Purging one a second time deletes nothing more.
_REPURGE = """
INSERT INTO ledger_purge (chain, seq)
SELECT chain, seq FROM ledger_event
 WHERE type = 'parts.erased' AND chain = ANY(%(chains)s::uuid[]) ORDER BY chain, seq
"""
_LEASE = """
UPDATE ledger_task SET lease_until = ledger_now() + make_interval(secs => %(lease)s)
 WHERE worker IS NOT NULL AND lease_until IS NULL
"""


@dataclass
class Rebuilt:
    repaired: int = 0
    left: Findings = field(default_factory=Findings)


def rebuild(actor: Actor, progress: Progress = no_progress) -> Rebuilt:
    """Writers wait only while the rows that were found wrong are replaced, in one commit."""
    actor.require(May.ADMINISTER)
    query(_REQUEUE)
    done = Rebuilt()
    wrong = _survey(done.left, progress)
    with transaction.atomic():
        if wrong:
            query(f"LOCK TABLE {', '.join(table.name for table in tables.ALL)} IN EXCLUSIVE MODE")
        writer.lock_system_chain()
        # All go before any is written, since one may hold a business key that is another's.
        for table in tables.ALL:
            query(
                f"DELETE FROM {table.name} WHERE {table.task} = ANY(%(ids)s::uuid[])",
                {"ids": wrong},
            )
        for chain in wrong:
            _restore(chain)
        query(_REPURGE, {"chains": wrong})
        query(_LEASE, {"lease": settings.LEASE_SECONDS})
        done.repaired = len(wrong)
        writer.record(actor.id, f.TablesRebuilt(repaired=done.repaired, left=done.left.count))
    return done


def _survey(left: Findings, progress: Progress) -> list[UUID]:
    wrong = []
    with snapshot():
        todo = everything.ranges(Event.objects.count())
        for done, bounds in enumerate(todo, 1):
            for chain, outcome in chains.fold_range(*bounds, parts=False):
                if isinstance(outcome, Damaged):
                    left.add(outcome)
                    continue
                if outcome.copies:
                    left.add(outcome.copies)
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
