"""A PostgreSQL of the campaign's own, which no keeper of the product's looks after."""

import secrets
import signal
import subprocess
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.chaos.parts import GaveUp, Part, until
from console.install.embedded import programs
from console.install.embedded.account import account_for

SETTINGS = (
    "--listen_addresses=",
    "--max_connections=300",
    "--fsync=on",
    "--track_commit_timestamp=on",  # The checker asks when each event was really committed.
    "--log_checkpoints=off",
)


class Postgres:
    """It keeps its data on `disk`. The proxy opens it to loopback, so it has a password."""

    def __init__(self, folder: Path, disk: Path, *initdb: str) -> None:
        account = account_for()
        if (found := next(programs.on_machine(account), None)) is None:
            raise GaveUp("The campaign needs PostgreSQL 15 or later. Install it, and run it again.")
        options: dict[str, Any] = {"cwd": "/", "env": {"LC_ALL": "C", "TZ": "UTC"}}
        if account.borrowed:
            options |= {"user": account.uid, "group": account.gid, "extra_groups": []}
        self._sockets, data, self._password = folder / "run", disk / "data", secrets.token_hex(16)
        self.socket = self._sockets / ".s.PGSQL.5432"
        self._sockets.mkdir(mode=0o700)
        (password := self._sockets / "password").write_text(self._password)
        account.adopt(self._sockets)
        account.make_empty(data)
        fixed = ("--username=chaos", "--auth=md5", "--encoding=UTF8", "--no-sync")
        command = [found.folder / "initdb", "-D", data, f"--pwfile={password}", *fixed, *initdb]
        if (made := subprocess.run(command, capture_output=True, text=True, **options)).returncode:
            raise GaveUp(f"initdb failed: {made.stderr}")
        self.part = Part(
            folder / "postgres.log",
            [found.folder / "postgres", "-D", data, "-k", self._sockets, *SETTINGS],
            "ready to accept connections",
            ends_on=signal.SIGQUIT,
            **options,
        )
        self._connection: psycopg.Connection[Any] | None = None

    def url(self, port: int) -> str:
        return f"postgresql://chaos:{self._password}@127.0.0.1:{port}/postgres?sslmode=disable"

    def ask(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        """Not through the proxy. It waits for as long as the server is down."""

        def answer() -> list[list[tuple[Any, ...]]] | None:
            try:
                connection = self._connection = self._connection or self._connect()
                cursor = connection.execute(sql.encode(), parameters or None)
                return [cursor.fetchall() if cursor.description else []]
            except psycopg.OperationalError:
                self._connection = None
                return None

        return until(answer, "PostgreSQL to answer")[0]

    def count(self, rows: str, *parameters: object) -> int:
        return int(self.ask(f"SELECT count(*) FROM {rows}", *parameters)[0][0])

    def _connect(self) -> psycopg.Connection[Any]:
        named = {"user": "chaos", "password": self._password, "dbname": "postgres", "port": 5432}
        return psycopg.connect(host=str(self._sockets), autocommit=True, **named)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self.part.close()
