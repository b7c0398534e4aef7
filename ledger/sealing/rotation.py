"""Rotates the signing and encryption keys. Old parts stay readable, and old proofs valid."""

import os

from django.db import transaction

from ledger.access.actors import Actor, May
from ledger.errors import Conflict
from ledger.format import facts as f
from ledger.format.keys import Keyring
from ledger.format.tlog.notes import VerifierKey
from ledger.models import Log
from ledger.sealing import sealer
from ledger.store import keyfile, writer


def rotate_signing(actor: Actor) -> VerifierKey:
    """Add a signing key. The sealer records it on finding it, so a crash here loses nothing."""
    actor.require(May.ADMINISTER)
    origin = sealer.seal(actor.id).origin
    with sealer.locked():
        keyfile.change(lambda keys: keys.with_next_signer(origin))
    return sealer.seal(actor.id).key


def prepare_encryption(actor: Actor) -> str:
    """Add a key that nothing uses yet, so that every machine can have it before any needs it."""
    actor.require(May.ADMINISTER)

    def add(keys: Keyring) -> Keyring:
        if next(reversed(keys.encryption)) != keys.current:
            return keys
        more = {os.urandom(4).hex(): os.urandom(32)}
        return keys.model_copy(update={"encryption": keys.encryption | more})

    if not Log.objects.get().fingerprints.items() <= keyfile.keys().fingerprints().items():
        message = f"Another machine has newer keys. Copy them to {keyfile.path()}."
        raise Conflict("stale_keys", message)
    return next(reversed(keyfile.change(add).encryption))


def rotate_encryption(actor: Actor) -> str:
    """Encrypt new parts with the prepared key, or with a new one. Old parts keep theirs."""
    name = prepare_encryption(actor)
    with transaction.atomic():
        Log.objects.update(fingerprints=keyfile.keys().fingerprints())
        writer.record(actor.id, f.EncryptionKeyRotated(key=name))
    keyfile.change(lambda keys: keys.model_copy(update={"current": name}))
    return name
