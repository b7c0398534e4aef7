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
_LOWEST_STORED = 4
"""A subtree of fewer than 2**4 leaves is hashed again when it is needed, and not stored."""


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


def stored_hashes(completed: list[bytes]) -> bytes:
    """What a leaf's row keeps of the hashes that `Frontier.append` returned for it."""
    return b"".join([completed[0], *completed[_LOWEST_STORED:]])


def read(subtrees: Collection[Subtree]) -> dict[Subtree, bytes]:
    rows = hashes_at([index for subtree in subtrees for index in _rows_of(subtree)])

    def stored(index: int, place: int) -> bytes:
        found = rows.get(index, b"")[place * HASH_BYTES :][:HASH_BYTES]
        if len(found) != HASH_BYTES:
            raise Damaged(SYSTEM, None, "tree", f"leaf {index} is missing or cut short")
        return found

    def hash_of(subtree: Subtree) -> bytes:
        if subtree.level >= _LOWEST_STORED:
            return stored(subtree.last, 1 + subtree.level - _LOWEST_STORED)
        small = Frontier()
        for index in _rows_of(subtree):
            small.append(stored(index, 0))
        return small.root

    return {subtree: hash_of(subtree) for subtree in subtrees}


def _rows_of(subtree: Subtree) -> range:
    """The leaves whose rows give the subtree's hash."""
    count = 1 if subtree.level >= _LOWEST_STORED else 2**subtree.level
    return range(subtree.last + 1 - count, subtree.last + 1)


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
