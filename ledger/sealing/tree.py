"""Reads the stored Merkle tree and its signed head, and checks each against the other."""

from collections.abc import Collection

from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged
from ledger.format.tlog import checkpoints, merkle, notes
from ledger.format.tlog.checkpoints import Checkpoint
from ledger.format.tlog.merkle import HASH_BYTES, Frontier, Subtree
from ledger.format.tlog.notes import Unproven, VerifierKey
from ledger.models import Head
from ledger.store import durability, keyfile, reading
from ledger.store.queries.sealing import hashes_at

SUCCESSIONS = (f.SigningKeyRotated.TYPE, f.LogRestored.TYPE)


def keys() -> dict[VerifierKey, str | None]:
    """Every signing key in order, with its endorsement, including any made on other machines."""
    known = {signer.key: signer.endorsement for signer in keyfile.keys().signers}
    endorsements: list[str] = []
    for event in reading.system_events(SUCCESSIONS, skip_damaged=True):
        if isinstance(event.facts, f.KeySuccession):
            endorsements += event.facts.endorsements
    later = notes.succession(next(reversed(known)), endorsements)
    return known | dict(list(later.items())[1:])


def open_note(note: str) -> Checkpoint:
    try:
        return checkpoints.read(note, [keyfile.keys().signers[-1].key])
    except Unproven:
        return checkpoints.read(note, keys())


def durable_head() -> Checkpoint:
    """The latest checkpoint, once the synchronous standby has it too. Hand out only this one."""
    found = head()
    durability.confirm()
    return found


def head() -> Checkpoint:
    """The latest committed checkpoint."""
    rows = list(Head.objects.values_list("note", flat=True))
    if len(rows) != 1:
        raise Damaged(SYSTEM, None, "signature", f"it has {len(rows)} signed heads, and not one")
    try:
        return open_note(rows[0])
    except Unproven as fault:
        raise Damaged(SYSTEM, None, "signature", f"its head is not ours, since {fault}") from None


def read(subtrees: Collection[Subtree]) -> dict[Subtree, bytes]:
    rows = hashes_at([subtree.last for subtree in subtrees])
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
    """Whether `new` contains all of `old`, or succeeded it through an accepted restore."""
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
