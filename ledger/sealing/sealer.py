"""Adds committed events to the Merkle log, and signs a checkpoint of the result.

Writers never touch the tree, since one tree would make every commit wait for the one before. They
put each event in a queue, in the statement that writes it. The sealer deletes entries from the
queue instead of remembering a position, so an event that commits late is not skipped. An event is
written after its predecessor, so the queue has each chain in order.

A batch is one transaction, under an advisory lock that only sealers take:
1. Check that the stored tree leads to the signed head, and that the head extends the checkpoint
   kept outside the database (`witness`). Otherwise we would be signing a rewritten history.
2. Check each queued header's keyed tag. An event that fails is left out and raises an alarm, so
   someone with only SQL access cannot get a forgery signed.
3. Append the leaves, delete their queue entries, and store the new signed head.

The checkpoint is published only after that commit. A crash can therefore lose a batch, which is
done again, but it cannot take back a checkpoint that someone has seen.
"""

import contextlib
from collections.abc import Iterator
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Max, OuterRef, Subquery

from ledger.errors import Conflict
from ledger.format import events
from ledger.format import facts as f
from ledger.format.events import BEATS, SYSTEM, Damaged
from ledger.format.keys import Signer
from ledger.format.tlog import checkpoints, merkle
from ledger.format.tlog.checkpoints import Checkpoint
from ledger.format.tlog.merkle import Frontier
from ledger.models import Event, Head, Leaf, Unsealed
from ledger.models.record import time_after
from ledger.sealing import alarms, tree, witness
from ledger.store import clock, keyfile, writer
from ledger.store.queries import sealing as queries

BATCH = 5000
HEARTBEAT = timedelta(hours=1)


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """Open a transaction in which nobody else can change the tree."""
    with transaction.atomic(durable=True):
        queries.lock()
        yield


def seal(actor: str) -> Checkpoint:
    """Seal all that was committed before this call, and publish the checkpoint.

    Raises `Damaged`, and signs nothing, if the database does not extend the kept checkpoint.
    """
    last = Unsealed.objects.aggregate(id=Max("id", default=0))["id"]
    while True:
        with locked():
            reached = _seal_batch(actor)
        published = witness.advance(settings.HOME)
        if reached is None or reached >= last:
            return published


def _seal_batch(actor: str) -> int | None:
    """Return the last queue id that was taken, or None if the queue is empty."""
    if alarms.in_force("diverged"):
        raise Conflict("log_diverged", alarms.DIVERGED)
    head = witness.check([settings.HOME])
    frontier = tree.frontier(head)
    require_no_later_leaves(head)
    signer = keyfile.keys().signers[-1]
    if signer.key != head.key:
        _record_succession(actor, head, signer)
    if not (rows := queries.queued(BATCH)):
        return None
    added: dict[tuple[UUID, int], bytes] = {}
    keys, refused = keyfile.keys(), []
    for _, chain, seq, header, tag, is_sealed in rows:
        if is_sealed or (chain, seq) in added:
            continue
        try:
            if header is None:
                raise Damaged(chain, seq, "missing", "it was gone before it could be sealed")
            events.read_header(keys, chain, seq, header, tag)
            added[chain, seq] = tree.stored_hashes(frontier.append(merkle.leaf_hash(header)))
        except Damaged as damage:
            refused.append(damage)
    queries.add_leaves(head.size, added, dequeue=[row[0] for row in rows])
    sign(signer, frontier)
    if refused:
        alarms.sound(actor, "unsealable", refused[0], len(refused))
    return rows[-1][0]


def require_no_later_leaves(head: Checkpoint) -> None:
    if Leaf.objects.aggregate(last=Max("index", default=-1))["last"] >= head.size:
        raise Damaged(SYSTEM, None, "tree", "it has leaves that its signed head does not cover")


def _record_succession(actor: str, head: Checkpoint, signer: Signer) -> None:
    if head.key not in [known.key for known in keyfile.keys().signers]:
        raise Conflict(
            "stale_keys",
            f"The signing key was changed on another machine. Copy its keys.json to "
            f"{keyfile.path()}. Until then nothing is sealed here.",
        )
    if head.origin != signer.key.name:
        raise Damaged(SYSTEM, None, "checkpoint", "the database is from before the last restore")
    endorsements = keyfile.keys().endorsements_after(head.key)
    writer.record(actor, f.SigningKeyRotated(key=signer.verifier, endorsements=endorsements))


def sign(signer: Signer, frontier: Frontier) -> None:
    """Store a signed head for this tree. Call it inside `locked`."""
    assert signer.seed
    note = checkpoints.sign(signer.key.name, signer.seed, frontier.size, frontier.root).note
    Head(id=1, note=note, signed_at=clock.now()).save()


def lag() -> float:
    """How many seconds the oldest unsealed event has waited."""
    event = Event.objects.filter(chain=OuterRef("chain"), seq=OuterRef("seq")).values("at")
    oldest = Unsealed.objects.order_by("id").values_list(Subquery(event), flat=True).first()
    return max(0, (clock.now() - oldest).total_seconds()) if oldest else 0


def heartbeat(actor: str) -> None:
    """Add a leaf each hour, so that a quiet log can be told from one whose end was cut off."""
    recent = Event.objects.filter(time_after(clock.now() - HEARTBEAT), chain=SYSTEM, type__in=BEATS)
    if not recent.exists():
        with locked():
            if not recent.exists():
                writer.record(actor, f.LogHeartbeat())
