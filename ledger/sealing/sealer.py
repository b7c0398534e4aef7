"""Folds committed events into the Merkle log, and signs it.

Sealers take turns under a lock that no writer takes. Leaves and their checkpoint are one commit,
and the checkpoint is published only after it, so nothing published is ever taken back.
"""

import contextlib
from collections.abc import Iterator
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction

from ledger.errors import Conflict
from ledger.format import events
from ledger.format import facts as f
from ledger.format.events import BEATS, SYSTEM, Damaged
from ledger.format.keys import Signer
from ledger.format.tlog import checkpoints, merkle
from ledger.format.tlog.checkpoints import Checkpoint
from ledger.format.tlog.merkle import Frontier
from ledger.models import Event
from ledger.sealing import alarms, tree, witness
from ledger.store import clock, keyfile, writer
from ledger.store.database import query

BATCH = 5000
HEARTBEAT = timedelta(hours=1)

_SEALING = 0x636F756E747365

# The queue's order is each chain's order, since an event is written after the one before it.
_QUEUED = """
SELECT id, chain, seq, event.header, event.tag, leaf.index
  FROM (SELECT * FROM ledger_unsealed ORDER BY id LIMIT %(limit)s) queued
  LEFT JOIN LATERAL (SELECT header, tag FROM ledger_event
                      WHERE (chain, seq) = (queued.chain, queued.seq) LIMIT 1) event ON true
  LEFT JOIN LATERAL (SELECT index FROM ledger_leaf
                      WHERE (chain, seq) = (queued.chain, queued.seq) LIMIT 1) leaf ON true
 ORDER BY id
"""
_OLDEST_UNSEALED = """
SELECT (SELECT at FROM ledger_event WHERE (chain, seq) = (first.chain, first.seq))
  FROM (SELECT chain, seq FROM ledger_unsealed ORDER BY id LIMIT 1) first
"""
_SIGN = """
INSERT INTO ledger_head (id, note, signed_at) VALUES (1, %(note)s, %(now)s)
    ON CONFLICT (id) DO UPDATE SET note = excluded.note, signed_at = excluded.signed_at
"""
_ADD = """
WITH done AS (DELETE FROM ledger_unsealed WHERE id = ANY(%(ids)s::bigint[]))
INSERT INTO ledger_leaf (index, chain, seq, hashes)
SELECT %(size)s::bigint + n - 1, chain, seq, hashes
  FROM unnest(%(chains)s::uuid[], %(seqs)s::bigint[], %(hashes)s::bytea[])
       WITH ORDINALITY new (chain, seq, hashes, n)
"""


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """One commit, made while nobody else changes the tree."""
    with transaction.atomic(durable=True):
        query("SELECT pg_advisory_xact_lock(%(lock)s)", {"lock": _SEALING})
        yield


def seal(actor: str) -> Checkpoint:
    """Seal all that was committed before this call, and publish the checkpoint.

    Raises `Damaged`, and signs nothing, if the database does not extend the kept checkpoint.
    """
    [(last,)] = query("SELECT coalesce(max(id), 0) FROM ledger_unsealed")
    while True:
        with locked():
            reached = _seal_some(actor)
        published = witness.advance(settings.HOME)
        if reached is None or reached >= last:
            return published


def _seal_some(actor: str) -> int | None:
    """The last queue id that was taken, if any."""
    if alarms.in_force("diverged"):
        raise Conflict("log_diverged", alarms.DIVERGED)
    head = witness.check([settings.HOME])
    frontier = tree.frontier(head)
    require_no_later_leaves(head)
    signer = keyfile.keys().signers[-1]
    if signer.key != head.key:
        _record_succession(actor, head, signer)
    if not (rows := query(_QUEUED, {"limit": BATCH})):
        return None
    added: dict[tuple[UUID, int], bytes] = {}
    refused = []
    for _, chain, seq, header, tag, index in rows:
        if index is None and (chain, seq) not in added:
            try:
                added[chain, seq] = b"".join(frontier.append(_leaf(chain, seq, header, tag)))
            except Damaged as damage:
                refused.append(damage)
    places = {"chains": [chain for chain, _ in added], "seqs": [seq for _, seq in added]}
    ids = [row[0] for row in rows]
    query(_ADD, {"ids": ids, "size": head.size, "hashes": list(added.values()), **places})
    sign(signer, frontier)
    if refused:
        alarms.sound(actor, "unsealable", refused[0], len(refused))
    return int(ids[-1])


def require_no_later_leaves(head: Checkpoint) -> None:
    # Not `index >= size LIMIT 1`, whose prepared plan reads the whole table.
    if query("SELECT coalesce(max(index), -1) FROM ledger_leaf")[0][0] >= head.size:
        raise Damaged(SYSTEM, None, "tree", "it has leaves that its signed head does not cover")


def _leaf(chain: UUID, seq: int, header: bytes | None, tag: bytes) -> bytes:
    """Only what a holder of the keys wrote is signed, or SQL access alone would forge a proof."""
    if header is None:
        raise Damaged(chain, seq, "missing", "it was gone before it could be sealed")
    events.read_header(keyfile.keys(), chain, seq, header, tag)
    return merkle.leaf_hash(header)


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
    """Call in a `turn`."""
    assert signer.seed
    note = checkpoints.sign(signer.key.name, signer.seed, frontier.size, frontier.root).note
    query(_SIGN, {"note": note, "now": clock.now()})


def lag() -> float:
    """How many seconds the oldest unsealed event has waited."""
    ages = ((clock.now() - at).total_seconds() for (at,) in query(_OLDEST_UNSEALED) if at)
    return max([0, *ages])


def heartbeat(actor: str) -> None:
    """Add a leaf each hour, so that a quiet log can be told from one whose end was cut off."""
    recent = Event.objects.filter(chain=SYSTEM, type__in=BEATS, at__gt=clock.now() - HEARTBEAT)
    if not recent.exists():
        with locked():
            if not recent.exists():
                writer.record(actor, f.LogHeartbeat())
