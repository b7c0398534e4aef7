"""Stores each large string and message of a task once, however many prompts repeat it.

`ledger.format.packing` cuts the pieces. A piece's salt is derived from its own text, so that equal
pieces have one commitment. It is also derived from the ciphertext of the task's input. Erasure
deletes that, so afterwards nobody can confirm a guess at a piece, even with the keys.
"""

import hmac
from collections.abc import Iterable
from uuid import UUID

from ledger.format import packing
from ledger.format.events import Damaged
from ledger.format.keys import NONCE_BYTES, SALT_BYTES, commit
from ledger.models.record import is_commitment, part_is
from ledger.store import keyfile
from ledger.store.database import query
from ledger.store.draft import TaskDraft

_SEED = f"""SELECT substr(ciphertext, 1, {NONCE_BYTES + SALT_BYTES}) FROM ledger_part
             WHERE chain = %(chain)s AND {part_is("%(input)s::text")}"""
_STORED = f"""
SELECT wanted FROM unnest(%(commitments)s::text[]) wanted,
       LATERAL (SELECT FROM ledger_part
                 WHERE chain = %(chain)s AND {part_is("wanted")} LIMIT 1) part"""


class Pieces:
    """Packs the values of one task, and remembers which pieces the task has stored."""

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
    if task.input in draft.ciphertexts:
        return _derive(draft.ciphertexts[task.input])
    for secret in _stored_secrets(task.id, task.input):
        return secret
    raise Damaged(task.id, 1, "part", "its input part is missing or altered")


def _stored_secrets(task: UUID, input: str) -> list[bytes]:
    """The task's secret, or none if its input is gone."""
    rows = query(_SEED, {"chain": task, "input": input}) if is_commitment(input) else []
    return [_derive(seed) for (seed,) in rows]


def _derive(seed: bytes) -> bytes:
    return keyfile.keys().mac("pieces", seed[: NONCE_BYTES + SALT_BYTES])


def _salt(secret: bytes, text: bytes) -> bytes:
    return hmac.digest(secret, text, "sha256")[:SALT_BYTES]


def quoting(task: UUID, input: str, values: Iterable[bytes]) -> set[str]:
    """The commitments that the pieces of these values would have if that task stored them."""
    found: set[str] = set()
    secrets = _stored_secrets(task, input)

    def keep(text: bytes) -> str:
        commitment = commit(_salt(secrets[0], text), text)
        found.add(commitment)
        return commitment

    for value in values if secrets else ():
        packing.pack(value, keep)
    return found
