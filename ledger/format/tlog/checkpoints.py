"""Checkpoints (c2sp.org/tlog-checkpoint), and proofs as text that carries its own checkpoint."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ledger.format.tlog import merkle, notes
from ledger.format.tlog.notes import Unproven, VerifierKey, from_base64, to_base64

_NUMBER = "0|[1-9][0-9]{0,18}"
_HASHES = r"((?:[^\n]+\n){0,64})\n"
_CHECKPOINT = re.compile(rf"([^\n]+)\n({_NUMBER})\n([^\n]+)\n(?:[^\n]+\n)*")
_PROOF = "c2sp.org/tlog-proof@v1\n"
_INCLUSION = re.compile(rf"{re.escape(_PROOF)}(?:extra [^\n]*\n)?index ({_NUMBER})\n{_HASHES}")
_CONSISTENCY = re.compile(rf"old ({_NUMBER})\n{_HASHES}")


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint whose signature has been checked. `note` is its exact signed text."""

    size: int
    root: bytes
    key: VerifierKey
    note: str

    @property
    def origin(self) -> str:
        """The log's name, which is also that of its keys."""
        return self.key.name


def sign(origin: str, seed: bytes, size: int, root: bytes) -> Checkpoint:
    note = notes.sign(f"{origin}\n{size}\n{to_base64(root)}\n", origin, seed)
    return Checkpoint(size, root, VerifierKey.of(origin, seed), note)


def read(note: str, keys: Iterable[VerifierKey]) -> Checkpoint:
    text, key = notes.read(note, keys)
    match = _CHECKPOINT.fullmatch(text)
    if not match or len(root := from_base64(match[3])) != merkle.HASH_BYTES:
        raise Unproven("it is not a checkpoint")
    if match[1] != key.name:
        raise Unproven("it is a checkpoint of another log than its key's")
    return Checkpoint(int(match[2]), root, key, note)


def write_inclusion(header: bytes, index: int, path: Sequence[bytes], at: Checkpoint) -> str:
    """A c2sp.org/tlog-proof. Its `extra` is the leaf, so that the file is enough by itself."""
    return f"{_PROOF}extra {to_base64(header)}\nindex {index}\n{_lines(path)}\n{at.note}"


def check_inclusion(
    proof: str, header: bytes, keys: Iterable[VerifierKey]
) -> tuple[int, Checkpoint]:
    """The index at which `header` is sealed, and the checkpoint that says so."""
    index, path, note = _parse(_INCLUSION, proof)
    at = read(note, keys)
    if not merkle.check_inclusion(merkle.leaf_hash(header), index, at.size, at.root, path):
        raise Unproven("it does not lead from this event to its checkpoint")
    return index, at


def write_consistency(old_size: int, path: Sequence[bytes], at: Checkpoint | None) -> str:
    """The body of a c2sp.org/tlog-witness request. Without `at`, it has only the hashes."""
    return f"old {old_size}\n{_lines(path)}\n{at.note if at else ''}"


def read_consistency(proof: str) -> tuple[int, list[bytes]]:
    """Return the earlier tree's size, and the proof's hashes."""
    return _parse(_CONSISTENCY, proof)[:2]


def _lines(path: Sequence[bytes]) -> str:
    return "".join(f"{to_base64(hash)}\n" for hash in path)


def _parse(form: re.Pattern[str], proof: str) -> tuple[int, list[bytes], str]:
    if not (match := form.match(proof)):
        raise Unproven("it is not a proof of this kind")
    path = [from_base64(line) for line in match[2].split("\n")[:-1]]
    return int(match[1]), path, proof[match.end() :]
