"""Where a home keeps its database. Computing a path never creates a file."""

import hashlib
import os
import sys
from pathlib import Path

DATABASE = "counterfoil"
ROLE = "counterfoil"
PORT = 5432  # Only names the socket file: the server listens on no network port.

# What the kernel's limit on a socket's address leaves after "/.s.PGSQL.5432".
LONGEST_SOCKET_FOLDER = 93 if sys.platform == "linux" else 89


class Layout:
    def __init__(self, home: Path) -> None:
        self.home = home.resolve()
        self.root = self.home / "postgres"
        self.data = self.root / "data"
        self.unfinished_data = self.root / "data.unfinished"
        self.log = self.root / "postgres.log"
        self.failure = self.root / "failure.txt"
        self.users_lock = self.root / "users.lock"
        self.keeper_lock = self.root / "keeper.lock"
        self.server_lock = self.root / "server.lock"
        self.door_lock = self.root / "door.lock"

        # Not $TMPDIR: every user must arrive at the same path, whatever its environment.
        digest = hashlib.sha256(bytes(self.home)).hexdigest()[:16]
        scratch = f"/tmp/counterfoil-{os.geteuid()}-{digest}"
        self.program_copy = Path(f"{scratch}-programs")

        # libpq splits a host at commas, and has no way to escape one.
        usual = self.root / "run/socket"
        suits_libpq = len(bytes(usual)) <= LONGEST_SOCKET_FOLDER and "," not in str(usual)
        # `run` stays ours, and shields `sockets`, which belongs to the server's account.
        self.run = usual.parent if suits_libpq else Path(scratch)
        self.sockets = self.run / "socket"
        self.socket = self.sockets / f".s.PGSQL.{PORT}"
