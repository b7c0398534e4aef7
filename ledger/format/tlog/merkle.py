"""The Merkle tree of RFC 6962, section 2.1: roots, proofs, and the checks on them.

A log keeps the hash of every perfect subtree. Any root or proof is then made from O(log n) of
those, which the functions here ask for in a single call of `read`.
"""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

HASH_BYTES = 32
EMPTY_ROOT = hashlib.sha256().digest()


class Subtree(NamedTuple):
    """The 2**level leaves that end with the one at index `last`."""

    last: int
    level: int


Read = Callable[[Collection[Subtree]], Mapping[Subtree, bytes]]
_Span = tuple[int, int]


def leaf_hash(leaf: bytes) -> bytes:
    return hashlib.sha256(b"\0" + leaf).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\1" + left + right).digest()


class Frontier:
    """The roots of a tree's perfect subtrees, largest first. That is enough to append to it."""

    def __init__(self, size: int = 0, hashes: Sequence[bytes] = ()) -> None:
        if size < 0 or len(hashes) != size.bit_count():
            raise ValueError(f"{len(hashes)} hashes are not the frontier of {size} leaves.")
        self.size, self.hashes = size, list(hashes)

    @classmethod
    def at(cls, size: int, read: Read) -> "Frontier":
        found = read(subtrees := _subtrees(0, size))
        return cls(size, [found[subtree] for subtree in subtrees])

    def append(self, leaf: bytes) -> list[bytes]:
        """Add a leaf's hash. Returns the hash of each subtree that ends with it, by level."""
        completed = [leaf]
        while self.size >> (len(completed) - 1) & 1:
            completed.append(node_hash(self.hashes.pop(), completed[-1]))
        self.hashes.append(completed[-1])
        self.size += 1
        return completed

    @property
    def root(self) -> bytes:
        return _join(self.hashes) if self.hashes else EMPTY_ROOT


def prove_inclusion(index: int, size: int, read: Read) -> list[bytes]:
    if not 0 <= index < size:
        raise ValueError(f"A tree of {size} leaves has no leaf {index}.")
    return _hashes(_inclusion_spans(index, size), read)


def check_inclusion(
    leaf: bytes, index: int, size: int, root: bytes, proof: Sequence[bytes]
) -> bool:
    """Whether the leaf with this hash is at `index` of the tree with this size and root."""
    if not 0 <= index < size or not _fits(proof, path := _inclusion_spans(index, size)):
        return False
    found = leaf
    for (start, _), sibling in zip(path, proof, strict=True):
        found = node_hash(found, sibling) if start > index else node_hash(sibling, found)
    return len(leaf) == HASH_BYTES and found == root


def prove_consistency(old_size: int, size: int, read: Read) -> list[bytes]:
    if not 0 < old_size <= size:
        raise ValueError(f"A tree of {size} leaves has no earlier tree of {old_size} to prove.")
    return _hashes(_consistency_spans(old_size, size), read)


def check_consistency(
    old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]
) -> bool:
    """Whether the second tree begins with the first. The empty tree proves nothing, so fails."""
    if not 0 < old_size <= size or not _fits(proof, spans := _consistency_spans(old_size, size)):
        return False
    old = new = old_root
    for number, ((start, end), hash) in enumerate(zip(spans, proof, strict=True)):
        if number == 0 and end == old_size:
            old = new = hash
        elif start < old_size:
            old, new = node_hash(hash, old), node_hash(hash, new)
        else:
            new = node_hash(new, hash)
    return (old, new) == (old_root, root)


def _inclusion_spans(index: int, size: int) -> list[_Span]:
    """The leaves under each sibling on the path from this leaf to the root (section 2.1.1)."""
    start, end, spans = 0, size, []
    while end - start > 1:
        middle = _split(start, end)
        spans.append((middle, end) if index < middle else (start, middle))
        start, end = (start, middle) if index < middle else (middle, end)
    return spans[::-1]


def _consistency_spans(old_size: int, size: int) -> list[_Span]:
    """The old tree's last subtree, unless it is the whole, then its siblings (section 2.1.2)."""
    start, end, spans = 0, size, []
    while end != old_size:
        middle = _split(start, end)
        spans.append((middle, end) if old_size <= middle else (start, middle))
        start, end = (start, middle) if old_size <= middle else (middle, end)
    if start:
        spans.append((start, end))
    return spans[::-1]


def _split(start: int, end: int) -> int:
    return start + (1 << (end - start - 1).bit_length() - 1)


def _subtrees(start: int, end: int) -> list[Subtree]:
    subtrees = []
    while start < end:
        level = (end - start).bit_length() - 1
        start += 1 << level
        subtrees.append(Subtree(start - 1, level))
    return subtrees


def _hashes(spans: Sequence[_Span], read: Read) -> list[bytes]:
    groups = [_subtrees(*span) for span in spans]
    found = read([subtree for group in groups for subtree in group])
    return [_join([found[subtree] for subtree in group]) for group in groups]


def _join(hashes: Sequence[bytes]) -> bytes:
    joined = hashes[-1]
    for left in reversed(hashes[:-1]):
        joined = node_hash(left, joined)
    return joined


def _fits(proof: Sequence[bytes], spans: Sequence[_Span]) -> bool:
    return len(proof) == len(spans) and all(len(hash) == HASH_BYTES for hash in proof)
