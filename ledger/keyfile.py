"""Keeps the keys in the home folder, outside the database, and never makes new ones over old."""

import functools
import os
import tempfile
from pathlib import Path

from django.conf import settings
from pydantic import ValidationError

from ledger.errors import StartupError
from ledger.models import Log
from ledger.pure.keys import Keyring


def path() -> Path:
    return Path(settings.HOME, "keys.json")


@functools.cache
def keys() -> Keyring:
    """The keys of the ledger in the database, checked against it."""
    log = Log.objects.first()
    if log is None:
        raise StartupError("This database has no ledger yet. Run: counterfoil migrate")
    advice = (
        f"Restore this ledger's keys.json to {path()}, or set COUNTERFOIL_HOME to the folder that "
        "has it. No new key was made: it could not read what is stored."
    )
    if not path().exists():
        raise StartupError(f"The database holds a ledger, but its key file is missing. {advice}")
    keyring = _read(advice)
    if keyring.log != log.id or not log.fingerprints.items() <= keyring.fingerprints().items():
        raise StartupError(f"The key file holds the wrong keys for this ledger. {advice}")
    return keyring


def read_or_make() -> Keyring:
    """Keys for a database that has no ledger. They are on disk before anything uses them."""
    if not path().exists():
        _write(Keyring.generate())
    return _read("Restore it, or move it away to start a new ledger with new keys.")


def _read(advice: str) -> Keyring:
    try:
        keyring = Keyring.model_validate_json(path().read_text("utf-8-sig"))
    except OSError as error:
        raise StartupError(f"The key file cannot be read ({error.strerror}). {advice}") from None
    except (ValidationError, UnicodeError):
        keyring = None
    if keyring is None or keyring.current not in keyring.encryption:
        raise StartupError(f"The key file {path()} is damaged. {advice}")
    return keyring


def _write(keyring: Keyring) -> None:
    home = path().parent
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=home, prefix="keys.") as file:
        file.write(keyring.model_dump_json(indent=2) + "\n")
        file.flush()
        os.fsync(file.fileno())
        os.link(file.name, path())  # Unlike a rename, this never replaces a file.
    folder = os.open(home, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
