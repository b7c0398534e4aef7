"""Keeps the keys in the home folder, outside the database, and never generates them twice.

A running process sees a rotation at its next use of the keys.
"""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

from django.conf import settings
from pydantic import ValidationError

from ledger.errors import StartupError
from ledger.format.keys import Keyring
from ledger.models import Log
from ledger.store import files

_Stamp = tuple[int, int, int] | None
_loaded: dict[Path, tuple[_Stamp, Keyring]] = {}


def path() -> Path:
    return Path(settings.HOME, "keys.json")


def keys() -> Keyring:
    """The keys of the ledger in the database, checked against it when first read."""
    home = settings.HOME
    stamp = _stamp(home)
    seen, keyring = _loaded.get(home, (None, None))
    if keyring is None or seen != stamp:
        keyring = _first() if keyring is None else _newer(keyring)
        _loaded[home] = stamp, keyring
    return keyring


def read_or_make() -> Keyring:
    """Keys for a database that has no ledger yet. They are on disk before anything uses them."""
    if not path().exists():
        path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        files.write(path(), _text(Keyring.generate()), replace=False)
    return _read("Restore it, or move it away to start a new ledger with new keys.")


def change(how: Callable[[Keyring], Keyring]) -> Keyring:
    """Replace the file, all at once, with what `how` makes of it."""
    try:
        with files.locked(path()):
            old = _first()
            new = how(old)
            if new != old:
                files.write(path(), _text(new))
    except OSError as error:
        raise StartupError(
            f"The key file {path()} cannot be changed ({error.strerror}). "
            "Run this where its folder can be written to."
        ) from None
    return new


def _stamp(home: Path) -> _Stamp:
    try:
        status = os.stat(f"{home}/keys.json")  # noqa: PTH116 - This runs for every event.
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size


def _first() -> Keyring:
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


def _newer(known: Keyring) -> Keyring:
    """Reread the file, but keep the known keys if it is half copied, gone or another ledger's."""
    with contextlib.suppress(StartupError):
        found = _read("")
        if known.fingerprints().items() <= found.fingerprints().items():
            return found
    return known


def _read(advice: str) -> Keyring:
    try:
        keyring = Keyring.model_validate_json(path().read_text("utf-8-sig"))
    except OSError as error:
        raise StartupError(f"The key file cannot be read ({error.strerror}). {advice}") from None
    except (ValidationError, UnicodeError):
        keyring = None
    if keyring is None or not keyring.is_consistent():
        raise StartupError(f"The key file {path()} is damaged. {advice}")
    return keyring


def _text(keyring: Keyring) -> str:
    return keyring.model_dump_json(indent=2) + "\n"
