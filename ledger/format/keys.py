"""The secrets that a ledger needs, and everything that is computed with them."""

import functools
import hmac
import os
from hashlib import sha256
from typing import TYPE_CHECKING
from uuid import UUID, uuid4

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import BaseModel, ConfigDict, Field

from ledger.format.tlog import notes

if TYPE_CHECKING:
    from _hashlib import HASH

SALT_BYTES = 16
NONCE_BYTES = 12
OVERHEAD_BYTES = NONCE_BYTES + SALT_BYTES + 16
"""How much longer a ciphertext is than its content."""


_INNER, _OUTER = (bytes(byte ^ pad for byte in range(256)) for pad in (0x36, 0x5C))


def commit(salt: bytes, content: bytes) -> str:
    """A commitment to the content, which reveals nothing about it without the salt.

    It is HMAC-SHA256 (RFC 2104), written out because OpenSSL 3 takes longer to set up than to hash.
    """
    key = (salt if len(salt) <= 64 else sha256(salt).digest()).ljust(64, b"\0")
    inner = sha256(key.translate(_INNER) + content).digest()
    return sha256(key.translate(_OUTER) + inner).hexdigest()


@functools.lru_cache(maxsize=256)
def _cipher(key: bytes, chain: int) -> AESGCM:
    # A key of its own for each chain keeps random nonces far from their collision bound.
    return AESGCM(hmac.digest(key, chain.to_bytes(16), "sha256"))


@functools.lru_cache(maxsize=8)
def _tagging(root: bytes) -> tuple["HASH", "HASH"]:
    """The inner and outer hash states of `mac("event", …)`, precomputed to save time."""
    key = root.ljust(64, b"\0")
    return sha256(key.translate(_INNER) + b"event\0"), sha256(key.translate(_OUTER))


class _Secrets(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="hex", val_json_bytes="hex")


class Signer(_Secrets):
    """A key for checkpoints. Its `seed` is destroyed once a later key has taken over."""

    verifier: str
    seed: bytes | None = Field(min_length=32, max_length=32, repr=False)
    endorsement: str | None = None

    @classmethod
    def generate(cls, origin: str, after: "Signer | None" = None) -> "Signer":
        seed, endorsement = os.urandom(32), None
        key = notes.VerifierKey.of(origin, seed)
        if after:
            assert after.seed
            endorsement = notes.endorse(key, after.key.name, after.seed)
        return cls(verifier=str(key), seed=seed, endorsement=endorsement)

    @property
    def key(self) -> notes.VerifierKey:
        return notes.VerifierKey.parse(self.verifier)


class Keyring(_Secrets):
    """`root` is never rotated, since a business key must always have the same hash."""

    format: int = Field(default=1, ge=1, le=1)
    log: UUID
    root: bytes = Field(min_length=32, max_length=32, repr=False)
    encryption: dict[str, bytes] = Field(repr=False)
    """Oldest first. A key after `current` has been prepared, but is not in use yet."""
    current: str
    signers: tuple[Signer, ...] = Field(min_length=1)

    @classmethod
    def generate(cls) -> "Keyring":
        log, name = uuid4(), os.urandom(4).hex()
        return cls(
            log=log,
            root=os.urandom(32),
            encryption={name: os.urandom(32)},
            current=name,
            signers=(Signer.generate(f"counterfoil/{log}"),),
        )

    def is_consistent(self) -> bool:
        """Whether the keys are consistent, as they are in any file that nobody has edited."""
        try:
            keys = [signer.key for signer in self.signers]
        except notes.Unproven:
            return False
        endorsed = notes.succession(keys[0], (s.endorsement or "" for s in self.signers))
        seeds = [(key, s.seed) for key, s in zip(keys, self.signers, strict=True) if s.seed]
        return (
            self.current in self.encryption
            and list(endorsed) == keys
            and self.signers[-1].seed is not None
            and all(notes.VerifierKey.of(key.name, seed) == key for key, seed in seeds)
        )

    def with_next_signer(self, origin: str | None = None) -> "Keyring":
        """Add a signer and drop the earlier seeds. Without `origin`, it signs a new log."""
        origin = origin or f"counterfoil/{self.log}/{os.urandom(4).hex()}"
        retired = (signer.model_copy(update={"seed": None}) for signer in self.signers)
        signers = (*retired, Signer.generate(origin, self.signers[-1]))
        return self.model_copy(update={"signers": signers})

    def endorsements_after(self, key: notes.VerifierKey) -> tuple[str, ...]:
        notes_given = (signer.endorsement or "" for signer in self.signers)
        return tuple(filter(None, notes.succession(key, notes_given).values()))

    def mac(self, purpose: str, content: bytes = b"") -> bytes:
        return hmac.digest(self.root, purpose.encode() + b"\0" + content, "sha256")

    def tag(self, leaf: bytes) -> bytes:
        """Proof that a holder of the keys wrote this event, and not just anyone with SQL access."""
        inner, outer = _tagging(self.root)
        inner, outer = inner.copy(), outer.copy()
        inner.update(leaf)
        outer.update(inner.digest())
        return outer.digest()[:16]

    def fingerprints(self) -> dict[str, str]:
        """Hashes that identify the keys, and that are safe to keep in the database."""
        keys = {"root": self.root, **self.encryption}
        return {name: commit(key, b"fingerprint")[:32] for name, key in keys.items()}

    def encrypt(self, chain: UUID, content: bytes, salt: bytes = b"") -> tuple[str, bytes]:
        """A new part's commitment and ciphertext, under the current key."""
        salt, nonce = salt or os.urandom(SALT_BYTES), os.urandom(NONCE_BYTES)
        cipher = _cipher(self.encryption[self.current], chain.int)
        return commit(salt, content), nonce + cipher.encrypt(nonce, salt + content, None)

    def decrypt(self, chain: UUID, commitment: str, key: str, ciphertext: bytes) -> bytes | None:
        """The part's content, or None if this is not the part that was committed to."""
        opened = self.open(chain, commitment, key, ciphertext)
        return opened[1] if opened else None

    def open(
        self, chain: UUID, commitment: str, key: str, ciphertext: bytes
    ) -> tuple[bytes, bytes] | None:
        """Like `decrypt`, with the salt before the content."""
        if key not in self.encryption:
            return None
        nonce, sealed = ciphertext[:NONCE_BYTES], ciphertext[NONCE_BYTES:]
        # A part that was written during a rotation may be labelled with the wrong key.
        for secret in (self.encryption[key], *self.encryption.values()):
            try:
                clear = _cipher(secret, chain.int).decrypt(nonce, sealed, None)
            except (ValueError, InvalidTag):
                continue
            salt, content = clear[:SALT_BYTES], clear[SALT_BYTES:]
            return (salt, content) if commit(salt, content) == commitment else None
        return None
