"""The secrets that a ledger needs, and everything that is computed with them."""

import functools
import hmac
import os
from uuid import UUID, uuid4

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import BaseModel, ConfigDict, Field

SALT_BYTES = 16
NONCE_BYTES = 12
OVERHEAD_BYTES = NONCE_BYTES + SALT_BYTES + 16
"""How much longer a ciphertext is than its content."""


def commit(salt: bytes, content: bytes) -> str:
    """A commitment: it binds the content, and without the salt it reveals nothing."""
    return hmac.digest(salt, content, "sha256").hex()


@functools.lru_cache(maxsize=256)
def _cipher(key: bytes, chain: UUID) -> AESGCM:
    # A key of its own for each chain keeps random nonces far from their collision bound.
    return AESGCM(hmac.digest(key, chain.bytes, "sha256"))


class Keyring(BaseModel):
    """`root` never rotates, since business keys must hash alike for ever. Encryption keys may."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="hex", val_json_bytes="hex")

    format: int = Field(default=1, ge=1, le=1)
    log: UUID
    root: bytes = Field(min_length=32, max_length=32, repr=False)
    encryption: dict[str, bytes] = Field(repr=False)
    current: str

    @classmethod
    def generate(cls) -> "Keyring":
        name = os.urandom(4).hex()
        return cls(
            log=uuid4(), root=os.urandom(32), encryption={name: os.urandom(32)}, current=name
        )

    def mac(self, purpose: str, content: bytes = b"") -> bytes:
        return hmac.digest(self.root, purpose.encode() + b"\0" + content, "sha256")

    def tag(self, leaf: bytes) -> bytes:
        """Proof that a holder of the keys wrote this event, and not just anyone with SQL access."""
        return self.mac("event", leaf)[:16]

    def fingerprints(self) -> dict[str, str]:
        """Values that are safe to keep in the database, and tell the right keys from others."""
        keys = {"root": self.root, **self.encryption}
        return {name: commit(key, b"fingerprint")[:32] for name, key in keys.items()}

    def encrypt(self, chain: UUID, content: bytes, salt: bytes = b"") -> tuple[str, bytes]:
        """A new part's commitment and ciphertext, under the current key."""
        salt, nonce = salt or os.urandom(SALT_BYTES), os.urandom(NONCE_BYTES)
        cipher = _cipher(self.encryption[self.current], chain)
        return commit(salt, content), nonce + cipher.encrypt(nonce, salt + content, None)

    def decrypt(self, chain: UUID, commitment: str, key: str, ciphertext: bytes) -> bytes | None:
        """The part's content, or None if this is not the part that was committed to."""
        try:
            cipher = _cipher(self.encryption[key], chain)
            clear = cipher.decrypt(ciphertext[:NONCE_BYTES], ciphertext[NONCE_BYTES:], None)
        except (KeyError, ValueError, InvalidTag):
            return None
        salt, content = clear[:SALT_BYTES], clear[SALT_BYTES:]
        return content if commit(salt, content) == commitment else None
