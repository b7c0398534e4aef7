"""Signed notes with Ed25519 (c2sp.org/signed-note), and notes in which a key endorses the next."""

import base64
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

_ED25519 = b"\1"
_NAME = r"[^\s+\x00-\x1f\ud800-\udfff]+"
_KEY = re.compile(rf"({_NAME})\+([0-9a-f]{{8}})\+(\S+)")
_SIGNATURE = re.compile(rf"— ({_NAME}) (\S+)")
_FORBIDDEN = re.compile(r"[\x00-\x09\x0b-\x1f\ud800-\udfff]")
_MOST_SIGNATURES = 100
_ENDORSEMENT = "counterfoil key endorsement v1\n"


class Unproven(ValueError):
    """A key, note or proof is malformed or false. The message is worded to follow "since"."""


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def from_base64(text: str) -> bytes:
    """Decode strictly, so that each value has only one spelling."""
    try:
        if to_base64(data := base64.b64decode(text, validate=True)) == text:
            return data
    except ValueError:
        pass
    raise Unproven("it holds malformed base64")


@dataclass(frozen=True)
class VerifierKey:
    name: str
    public: bytes

    @classmethod
    def of(cls, name: str, seed: bytes) -> "VerifierKey":
        return cls(name, Ed25519PrivateKey.from_private_bytes(seed).public_key().public_bytes_raw())

    @classmethod
    def parse(cls, text: str) -> "VerifierKey":
        if not (match := _KEY.fullmatch(text)):
            raise Unproven("it is not a verifier key, which has the form NAME+ID+KEY")
        data = from_base64(match[3])
        if len(data) != 33 or data[:1] != _ED25519:
            raise Unproven("it is not an Ed25519 key")
        if (key := cls(match[1], data[1:])).id.hex() != match[2]:
            raise Unproven("its id does not match its name and key, so it was copied wrongly")
        return key

    @property
    def id(self) -> bytes:
        return hashlib.sha256(self.name.encode() + b"\n" + _ED25519 + self.public).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{to_base64(_ED25519 + self.public)}"


def sign(text: str, name: str, seed: bytes) -> str:
    signature = Ed25519PrivateKey.from_private_bytes(seed).sign(text.encode())
    return f"{text}\n— {name} {to_base64(VerifierKey.of(name, seed).id + signature)}\n"


def read(note: str, keys: Iterable[VerifierKey]) -> tuple[str, VerifierKey]:
    """The note's text, and the first of these keys to have signed it. Other keys are ignored."""
    text, signatures = _split(note)
    known = {(key.name, key.id): key for key in keys}
    signers = []
    for name, data in signatures:
        if key := known.get((name, data[:4])):
            try:
                Ed25519PublicKey.from_public_bytes(key.public).verify(data[4:], text.encode())
            except InvalidSignature:
                raise Unproven("its signature does not match its text") from None
            signers.append(key)
    if not signers:
        raise Unproven("it is not signed by a trusted key")
    return text, signers[0]


def _split(note: str) -> tuple[str, list[tuple[str, bytes]]]:
    text, gap, rest = note.rpartition("\n\n")
    lines = rest.split("\n")
    if _FORBIDDEN.search(note) or not gap or lines.pop() or len(lines) > _MOST_SIGNATURES:
        raise Unproven("it is not a signed note")
    signatures = []
    for line in lines:
        if not (match := _SIGNATURE.fullmatch(line)):
            raise Unproven("a line of its signatures is malformed")
        signatures.append((match[1], from_base64(match[2])))
    return text + "\n", signatures


def endorse(successor: VerifierKey, name: str, seed: bytes) -> str:
    return sign(f"{_ENDORSEMENT}{successor}\n", name, seed)


def succession(trusted: VerifierKey, endorsements: Iterable[str]) -> dict[VerifierKey, str | None]:
    """`trusted` and each key after it, in order, with the endorsement that leads to it.

    Endorsements come oldest first. One that the latest key so far did not sign is passed over.
    """
    keys: dict[VerifierKey, str | None] = {trusted: None}
    for note in endorsements:
        try:
            text, _ = read(note, [next(reversed(keys))])
            if text.startswith(_ENDORSEMENT):
                keys.setdefault(VerifierKey.parse(text[len(_ENDORSEMENT) : -1]), note)
        except Unproven:
            continue
    return keys
