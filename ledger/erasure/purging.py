"""Deletes the parts of erasures that are sealed. It is safe to interrupt and to run twice."""

from django.db import transaction
from django.db.models import Exists, OuterRef

from ledger import jobs
from ledger.format import facts as f
from ledger.format.events import Damaged
from ledger.models import Leaf, Part, Purge
from ledger.models.record import part_among
from ledger.store import reading
from ledger.store.queries.erasure import lock_tasks

BATCH = 200


def purge() -> bool:
    """Do one batch, and return whether there may be more. A damaged erasure delays no other."""
    sealed = Leaf.objects.filter(chain=OuterRef("chain"), seq=OuterRef("seq"))
    done, chains, fault = [], [], None
    for row in Purge.objects.filter(Exists(sealed)).order_by("id").iterator(BATCH):
        try:
            _delete_parts(row)
        except Damaged as damage:
            fault = damage
            continue
        chains.append(row.chain)
        done.append(row.id)
        if len(done) == BATCH:
            break
    # Withdraw exports last. One that began before the parts were deleted may have read them.
    jobs.withdraw_exports(chains)
    Purge.objects.filter(id__in=done).delete()
    if fault and len(done) < BATCH:
        raise fault
    return len(done) == BATCH


@transaction.atomic
def _delete_parts(row: Purge) -> None:
    lock_tasks([row.chain])
    erasure = reading.event(row.chain, row.seq)
    if not isinstance(erasure.facts, f.PartsErased):
        raise Damaged(row.chain, row.seq, "table", "it is queued as an erasure, and is none")
    parts = Part.objects.filter(chain=row.chain)
    if erasure.facts.only is not None:
        parts.filter(part_among(erasure.facts.only)).delete()
    else:
        later = reading.events_of(row.chain, since=row.seq)
        kept = [part for event in later for part in event.facts.parts.values()]
        parts.exclude(part_among(kept)).delete()
