"""Makes private folders, and refuses one that another user made first."""

import contextlib
import os
import shutil
import stat
from pathlib import Path

from console.install.embedded.errors import EmbeddedError

# Linux resolves this path straight to an open folder, without passing through its parents.
DESCRIPTORS = Path("/proc/self/fd")


def claim(folder: Path) -> None:
    """Create `folder`, or check that the one already there is ours, and make it private."""
    with contextlib.suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    if not _is_ours(folder):
        raise EmbeddedError(
            f"The embedded PostgreSQL needs {folder} to be a real folder that belongs to uid "
            f"{os.geteuid()}, but it is a link, a file or another user's (its owner is uid "
            f"{folder.lstat().st_uid}). Run Counterfoil as its owner, or move it out of the way."
        )
    server_must_pass = os.geteuid() == 0 and not DESCRIPTORS.is_dir()
    folder.chmod(0o711 if server_must_pass else 0o700)


def discard(folder: Path) -> None:
    """Remove a claimed folder. Anything else of that name is left alone."""
    with contextlib.suppress(FileNotFoundError):
        if _is_ours(folder):
            shutil.rmtree(folder)


def _is_ours(folder: Path) -> bool:
    status = folder.lstat()
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
