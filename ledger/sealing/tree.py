"""Reads the stored tree and its signed head, believing neither until the two agree."""

from collections.abc import Collection

from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged
from ledger.format.tlog import checkpoints, merkle, notes
from ledger.format.tlog.checkpoints import Checkpoint
from ledger.format.tlog.merkle import HASH_BYTES, Frontier, Subtree
from ledger.format.tlog.notes import Unproven, VerifierKey
from ledger.store import durability, keyfile, reading
from ledger.store.database import query

SUCCESSIONS = (f.SigningKeyRotated.TYPE, f.LogRestored.TYPE)


def keys() -> dict[VerifierKey, str | None]:
    """Every signing key so far, with any that only another machine's key file has yet."""
    known = {signer.key: signer.endorsement for signer in keyfile.keys().signers}
    recorded = (event.facts for event in reading.system_events(SUCCESSIONS, skip_damaged=True))
    later = (
        e for facts in recorded if isinstance(facts, f.KeySuccession) for e in facts.endorsements
    )
    return known | dict(list(notes.succession(next(reversed(known)), later).items())[1:])


def open_note(note: str) -> Checkpoint:
    try:
        return checkpoints.read(note, [keyfile.keys().signers[-1].key])
    except Unproven:
        return checkpoints.read(note, keys())


def durable_head() -> Checkpoint:
    """The latest checkpoint, for handing out, once the synchronous standby has it too."""
    found = head()
    durability.confirm()
    return found


def head() -> Checkpoint:
    """The latest committed checkpoint."""
    rows = query("SELECT note FROM ledger_head")
    if len(rows) != 1:
        raise Damaged(SYSTEM, None, "signature", f"it has {len(rows)} signed heads, and not one")
    try:
        return open_note(rows[0][0])
    except Unproven as fault:
        raise Damaged(SYSTEM, None, "signature", f"its head is not ours, since {fault}") from None


def read(subtrees: Collection[Subtree]) -> dict[Subtree, bytes]:
    sql = "SELECT index, hashes FROM ledger_leaf WHERE index = ANY(%(indexes)s::bigint[])"
    rows = dict(query(sql, {"indexes": [subtree.last for subtree in subtrees]}))
    found = {}
    for subtree in subtrees:
        found[subtree] = rows.get(subtree.last, b"")[subtree.level * HASH_BYTES :][:HASH_BYTES]
        if len(found[subtree]) != HASH_BYTES:
            raise Damaged(SYSTEM, None, "tree", f"leaf {subtree.last} is missing or cut short")
    return found


def frontier(at: Checkpoint) -> Frontier:
    found = Frontier.at(at.size, read)
    if found.root != at.root:
        raise Damaged(SYSTEM, None, "tree", "its stored hashes do not lead to its signed root")
    return found


def extends(new: Checkpoint, old: Checkpoint) -> bool:
    """Whether `new`, a checkpoint of this tree, holds all of `old` or replaced it on the record."""
    if new.key != old.key:
        order = list(keys())
        if order.index(new.key) < order.index(old.key):
            return False
        if new.origin != old.origin:
            return True
    if not 0 < old.size <= new.size:
        return old.size == 0
    proof = merkle.prove_consistency(old.size, new.size, read)
    return merkle.check_consistency(old.size, old.root, new.size, new.root, proof)
