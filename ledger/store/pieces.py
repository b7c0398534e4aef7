"""Stores each large string and message of a task once, however many prompts repeat it.

A piece's salt comes from its own text, so equal pieces have one commitment. It also comes from
the ciphertext of the task's input, so that after an erasure nobody can confirm a guess at it.
"""

import hmac
from collections.abc import Iterable
from uuid import UUID

from ledger.format import packing
from ledger.format.events import Damaged
from ledger.format.keys import NONCE_BYTES, SALT_BYTES, commit
from ledger.store import keyfile
from ledger.store.database import query
from ledger.store.draft import TaskDraft

_SEED = f"""SELECT substr(ciphertext, 1, {NONCE_BYTES + SALT_BYTES}) FROM ledger_part
             WHERE chain = %(chain)s AND commitment = %(input)s"""
_STORED = """SELECT commitment FROM ledger_part
              WHERE chain = %(chain)s AND commitment = ANY(%(commitments)s)"""


class Pieces:
    """Those of one task."""

    def __init__(self) -> None:
        self._secret = b""
        self._stored: set[str] = set()

    def pack(self, draft: TaskDraft, value: bytes) -> bytes:
        """The part to store for the value. Its new pieces go with the draft's next event."""
        new: dict[str, tuple[bytes, bytes]] = {}

        def keep(text: bytes) -> str:
            self._secret = self._secret or _secret(draft)
            salt = _salt(self._secret, text)
            if (commitment := commit(salt, text)) not in self._stored:
                new[commitment] = text, salt
            return commitment

        packed = packing.pack(draft.withhold(value), keep)
        if new:
            rows = query(_STORED, {"chain": draft.after.chain, "commitments": list(new)})
            self._stored.update(commitment for (commitment,) in rows)
        for commitment, (text, salt) in new.items():
            if commitment not in self._stored and commitment not in draft.contents:
                draft.attach(f"{packing.PIECE}{len(draft.contents)}", text, salt)
        return packed


def _secret(draft: TaskDraft) -> bytes:
    task = draft.state.task
    seed = draft.ciphertexts.get(task.input)
    for (stored,) in () if seed else query(_SEED, {"chain": task.id, "input": task.input}):
        seed = stored
    if seed is None:
        raise Damaged(task.id, 1, "part", "its input part is missing or altered")
    return _derive(seed)


def _derive(seed: bytes) -> bytes:
    return keyfile.keys().mac("pieces", seed[: NONCE_BYTES + SALT_BYTES])


def _salt(secret: bytes, text: bytes) -> bytes:
    return hmac.digest(secret, text, "sha256")[:SALT_BYTES]


def quoting(task: UUID, input: str, values: Iterable[bytes]) -> set[str]:
    """The commitment that each piece of these values has in that task, if the task stores it."""
    found: set[str] = set()
    secrets = [_derive(seed) for (seed,) in query(_SEED, {"chain": task, "input": input})]

    def keep(text: bytes) -> str:
        found.add(commitment := commit(_salt(secrets[0], text), text))
        return commitment

    for value in values if secrets else ():
        packing.pack(value, keep)
    return found
