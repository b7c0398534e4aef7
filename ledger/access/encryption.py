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
    secret = keyfile.keys().decrypt(_PURPOSE, commitment, key, bytes.fromhex(ciphertext))
    if secret is None:
        raise ValueError(f"A stored secret was altered, or its key {key} is gone.")
    return secret.decode()
