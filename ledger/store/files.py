"""Small files that must survive a crash whole, and that several processes may change."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path


def write(path: Path, text: str, *, replace: bool = True, mode: int = 0o600) -> None:
    """On disk when this returns. Without `replace`, an existing file is a FileExistsError."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(text.encode())
            file.flush()
            _give_access(descriptor, path, mode)
            os.fsync(descriptor)
        (os.replace if replace else os.link)(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _give_access(descriptor: int, path: Path, mode: int) -> None:
    """A command run as root must not take a file away from the account that the server runs as."""
    with contextlib.suppress(FileNotFoundError, PermissionError):
        os.fchmod(descriptor, mode)
        old = path.stat()
        os.fchmod(descriptor, old.st_mode & 0o777)
        os.fchown(descriptor, old.st_uid, old.st_gid)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """One process or thread at a time, for a read and a write of this file."""
    lock = os.open(path.with_name(f".{path.name}.lock"), os.O_RDWR | os.O_CREAT, 0o644)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)
