"""Encrypts what has to be read back, such as a TOTP secret, with keys outside the database."""

from uuid import UUID

from ledger.store import keyfile

_PURPOSE = UUID("00000000-0000-0000-0000-00000000005e")
"""Keys are derived for each chain id. This id is no chain's, so no payload shares its key."""


def encrypt(secret: str) -> str:
    keys = keyfile.keys()
    commitment, ciphertext = keys.encrypt(_PURPOSE, secret.encode())
    return f"{keys.current}:{commitment}:{ciphertext.hex()}"


def decrypt(encrypted: str) -> str:
    key, commitment, ciphertext = encrypted.split(":")
    return _open(key, commitment, bytes.fromhex(ciphertext)).decode()


def encrypt_bytes(secret: bytes) -> bytes:
    """Like `encrypt`, in half the space, for a table that has very many rows."""
    keys = keyfile.keys()
    commitment, ciphertext = keys.encrypt(_PURPOSE, secret)
    return keys.current.encode() + b":" + bytes.fromhex(commitment) + ciphertext


def decrypt_bytes(encrypted: bytes) -> bytes:
    key, _, rest = encrypted.partition(b":")
    return _open(key.decode(), rest[:32].hex(), rest[32:])


def _open(key: str, commitment: str, ciphertext: bytes) -> bytes:
    secret = keyfile.keys().decrypt(_PURPOSE, commitment, key, ciphertext)
    if secret is None:
        raise ValueError(f"A stored secret was altered, or its key {key} is gone.")
    return secret
