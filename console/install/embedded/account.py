"""The account that PostgreSQL runs as: ours, unless we are root, which PostgreSQL refuses.

Root borrows an account that already exists. It adds no user and opens up no folder of the user's.
"""

import contextlib
import os
import pwd
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from console.install.embedded.folders import DESCRIPTORS

NOBODY = 65534


@dataclass(frozen=True)
class FolderAccess:
    """How the account reaches a folder: by `path`, provided that it inherits `descriptor`."""

    path: str
    descriptor: int


@dataclass(frozen=True)
class SystemUser:
    uid: int
    gid: int

    @property
    def borrowed(self) -> bool:
        return self.uid != os.geteuid()

    def spawn(
        self, command: Sequence[str | Path], *, inherit: Sequence[int] = (), capture: bool = False
    ) -> subprocess.Popen[bytes]:
        """Start a program in a group of its own, untouched by our locale and PG* variables."""
        libraries = {name: value for name, value in os.environ.items() if "LD_LIBRARY" in name}
        return subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if capture else None,
            stderr=subprocess.DEVNULL if capture else None,
            cwd="/",
            env={"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC", **libraries},
            pass_fds=inherit,
            process_group=0,
            user=self.uid if self.borrowed else None,
            group=self.gid if self.borrowed else None,
            extra_groups=[] if self.borrowed else None,
        )

    def make_empty(self, folder: Path) -> None:
        """Give the account a private, empty folder, in place of any that was there."""
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(folder)
        folder.mkdir(mode=0o700)
        self.adopt(folder)

    def adopt(self, folder: Path) -> None:
        """Make a folder the account's. Data that root copied or restored arrives as root's."""
        if not self.borrowed or folder.stat().st_uid != 0:
            return
        # Change the top folder's owner last, so that an interrupted change is simply done again.
        for _, folders, files, parent in os.fwalk(folder, topdown=False):
            for name in folders + files:
                os.chown(name, self.uid, self.gid, dir_fd=parent, follow_symlinks=False)
        os.chown(folder, self.uid, self.gid)

    @contextlib.contextmanager
    def access_to(self, folder: Path) -> Iterator[FolderAccess]:
        """Let a child reach `folder` even if a parent, such as /root, is closed to the account."""
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            shortcut = self.borrowed and DESCRIPTORS.is_dir()
            yield FolderAccess(
                str(DESCRIPTORS / str(descriptor) if shortcut else folder), descriptor
            )
        finally:
            os.close(descriptor)


def account_for(data: Path | None = None) -> SystemUser:
    if os.geteuid() != 0:
        return SystemUser(os.geteuid(), os.getegid())
    if data and data.exists() and (status := data.stat()).st_uid != 0:
        return SystemUser(status.st_uid, status.st_gid)
    for name in ("postgres", "nobody"):
        with contextlib.suppress(KeyError):
            entry = pwd.getpwnam(name)
            return SystemUser(entry.pw_uid, entry.pw_gid)
    return SystemUser(NOBODY, NOBODY)
