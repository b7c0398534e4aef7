"""Attaches a process to the embedded database, and starts a keeper for it if there is none."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

from psycopg.conninfo import make_conninfo
from psycopg.pq import ConnStatus, PGconn, Ping

from console.install.embedded import folders, log
from console.install.embedded.errors import EmbeddedError, explaining_os_errors
from console.install.embedded.layout import DATABASE, PORT, ROLE, Layout
from console.install.embedded.locks import Lock, wait_until

PATIENCE_SECONDS = 300  # Enough to replay a long write-ahead log after a crash.
IMPORT_ROOT = Path(__file__).resolve().parents[3]
# libpq takes whatever is not given from the PG* variables, which are meant for other servers.
_NOT_FROM_ENVIRONMENT = {"hostaddr": "", "options": "", "client_encoding": "UTF8"}
_NOT_UP = (Ping.NO_RESPONSE, Ping.REJECT)
"""The server is absent, or else it is starting or stopping."""


class EmbeddedDatabase:
    """The PostgreSQL server of one home, which runs while any process is attached to it."""

    def __init__(self, home: Path) -> None:
        self._layout = Layout(home)
        self._membership: Lock | None = None
        self._keeper: subprocess.Popen[bytes] | None = None

    @property
    def parameters(self) -> dict[str, str]:
        """libpq keywords for a superuser's connection. Nothing needs to be running."""
        host = str(self._layout.sockets)
        return {"host": host, "port": str(PORT), "dbname": DATABASE, "user": ROLE}

    def exists(self) -> bool:
        """Whether this home has a database yet. Attaching would make one."""
        return self._layout.root.exists()

    def attach(self) -> None:
        """Become a user, and return when the database accepts connections.

        Children forked from now on are users too, until they end, exec or detach.
        """
        try:
            with explaining_os_errors(self._layout.home):
                self._join()
                self._await_server()
        except BaseException:
            with contextlib.suppress(EmbeddedError):
                self.detach()
            raise

    def ensure(self) -> None:
        """Replace the keeper if it has died. Never waits, and does nothing unless attached."""
        if self._membership:
            with explaining_os_errors(self._layout.home):
                self._start_keeper_if_none()

    def detach(self) -> None:
        """Stop being a user. The last one returns when PostgreSQL and the keeper are gone."""
        if self._membership is None:
            return
        self._membership.close()
        self._membership = None
        with (
            explaining_os_errors(self._layout.home),
            contextlib.suppress(FileNotFoundError),
            self._door(),
        ):
            self._await_shutdown_if_last()

    def __enter__(self) -> Self:
        self.attach()
        return self

    def __exit__(self, *_: object) -> None:
        self.detach()

    def _join(self) -> None:
        if self._membership:
            return
        self._layout.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        folders.claim(self._layout.root)
        with self._door():
            self._membership = Lock(self._layout.users_lock)
            self._await(self._membership.try_shared, "finish stopping")
        folders.claim(self._layout.run)  # Nobody else can then have put a socket there.

    def _await_server(self) -> None:
        output = log.Excerpt(self._layout.log)
        self._layout.failure.unlink(missing_ok=True)  # If it still applies, it will be rewritten.

        def ready() -> bool:
            if self._keeper and (self._keeper.poll() or 0) > 0:
                self._keeper = None
                raise output.error("The embedded PostgreSQL's keeper process failed.")
            self._start_keeper_if_none()
            if accepts_connections(self.parameters):
                return True
            with contextlib.suppress(FileNotFoundError):
                raise EmbeddedError(self._layout.failure.read_text(encoding="utf-8"))
            return False

        self._await(ready, "start")

    def _await_shutdown_if_last(self) -> None:
        with Lock(self._layout.users_lock) as users:
            if users.try_exclusive():
                self._start_keeper_if_none()  # To tidy up after one that was killed.
            elif users.try_shared():
                return  # Other users hold it. A keeper that was stopping would not share.
        with Lock(self._layout.keeper_lock) as keeper:
            self._await(keeper.try_exclusive, "stop")
        if self._keeper:
            self._keeper.wait()
            self._keeper = None

    def _start_keeper_if_none(self) -> None:
        if self._keeper and self._keeper.poll() is None:
            return
        with Lock(self._layout.keeper_lock) as lock:
            if lock.try_exclusive():
                self._keeper = _spawn_keeper(self._layout, lock)

    @contextlib.contextmanager
    def _door(self) -> Iterator[None]:
        with Lock(self._layout.door_lock) as door:
            self._await(door.try_exclusive, "finish stopping")
            yield

    def _await(self, condition: Callable[[], bool], action: str) -> None:
        output = log.Excerpt(self._layout.log)
        if not wait_until(condition, PATIENCE_SECONDS):
            raise output.error(
                f"The embedded PostgreSQL did not {action} within {PATIENCE_SECONDS} seconds. "
                f"Look for a stuck process among those with a file open in {self._layout.root}."
            )


def accepts_connections(parameters: dict[str, str]) -> bool:
    """Raise if the server refuses us for a reason that waiting will not cure."""
    conninfo = make_conninfo("connect_timeout=5", **parameters, **_NOT_FROM_ENVIRONMENT).encode()
    if PGconn.ping(conninfo) in _NOT_UP:
        return False
    connection = PGconn.connect(conninfo)
    accepted, error = connection.status == ConnStatus.OK, connection.get_error_message()
    connection.finish()
    # Ping again before blaming the server, since it may have begun to stop in between.
    if accepted or PGconn.ping(conninfo) in _NOT_UP:
        return accepted
    reason = error.rpartition("FATAL:")[2].strip()
    raise EmbeddedError(f"The embedded PostgreSQL is running but refuses us: {reason}.")


def _spawn_keeper(layout: Layout, lock: Lock) -> subprocess.Popen[bytes]:
    """Start a keeper in its own session, so that Ctrl-C in one terminal does not stop it."""
    log.rotate(layout.log)
    import_path = os.pathsep.join(filter(None, [str(IMPORT_ROOT), os.environ.get("PYTHONPATH")]))
    with layout.log.open("ab") as output:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "console.install.embedded.keeper", layout.home],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
            env={**os.environ, "PYTHONPATH": import_path},
            pass_fds=[lock.descriptor],
            start_new_session=True,
        )
