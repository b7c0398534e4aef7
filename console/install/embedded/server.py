"""Starts and stops the server. None starts while a process of the one before it is alive."""

import contextlib
import os
import signal
import socket
import subprocess
import sys

from console.install.embedded import cluster, folders, programs
from console.install.embedded.account import account_for
from console.install.embedded.child import FAST_SHUTDOWN, IMMEDIATE_SHUTDOWN, PostgresProcess
from console.install.embedded.layout import PORT, Layout
from console.install.embedded.locks import Lock, wait_until

SETTINGS = (
    "--listen_addresses=",
    f"--port={PORT}",
    "--max_connections=200",
    "--fsync=on",
    "--log_checkpoints=off",
)
SHUTDOWN_SECONDS = 60
STOPPED_FROM_OUTSIDE = (0, -signal.SIGINT, -signal.SIGTERM, -signal.SIGKILL)


def settings(platform: str = sys.platform) -> tuple[str, ...]:
    # On macOS, fsync leaves the data in the drive's cache, where a power cut loses it.
    flush = ("--wal_sync_method=fsync_writethrough",) if platform == "darwin" else ()
    return (*SETTINGS, *flush)


class PostgresServer:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._child: PostgresProcess | None = None

    def tend(self) -> None:
        """Take the next step towards a running server. Raise if it has failed."""
        if self._child is None:
            with Lock(self._layout.server_lock) as lock:
                if self._vacate(lock):
                    self._start(lock)
        elif self._child.process.poll() is not None:
            child, self._child = self._child, None
            if (status := child.finish()) not in STOPPED_FROM_OUTSIDE:
                raise child.output.error(f"The embedded PostgreSQL exited with status {status}.")

    def stop(self) -> None:
        """Return once PostgreSQL and its temporary folders are gone."""
        if self._child:
            postmaster = self._child.process
            postmaster.send_signal(FAST_SHUTDOWN)
            try:
                postmaster.wait(SHUTDOWN_SECONDS)
            except subprocess.TimeoutExpired:
                postmaster.send_signal(IMMEDIATE_SHUTDOWN)
                postmaster.wait()
        with contextlib.suppress(FileNotFoundError), Lock(self._layout.server_lock) as lock:
            wait_until(lambda: self._vacate(lock), SHUTDOWN_SECONDS)
        folders.discard(self._layout.run)
        folders.discard(self._layout.program_copy)

    def _vacate(self, lock: Lock) -> bool:
        """Return whether the previous server is gone. Stop it if it outlived its keeper."""
        if lock.try_exclusive():
            return True
        # Only a live postmaster listens, so the pid cannot have passed to another process.
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(5)
            is_listening = client.connect_ex(bytes(self._layout.socket)) == 0
        if is_listening and (pid := self._postmaster_pid()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, FAST_SHUTDOWN)
        return False

    def _start(self, lock: Lock) -> None:
        layout = self._layout
        account = account_for(layout.data)
        major = cluster.major_version(layout.data)
        chosen = programs.choose(layout, account, major)
        if major is None:
            cluster.create(layout, chosen, account, lock)
        account.adopt(layout.data)
        layout.data.chmod(0o700)
        self._remove_stale_pid_file()
        folders.claim(layout.run)
        account.make_empty(layout.sockets)
        with account.access_to(layout.data) as data, account.access_to(layout.sockets) as sockets:
            quoted = '"' + sockets.path.replace('"', '""') + '"'
            command = [str(chosen.folder / "postgres"), "-D", data.path, "-k", quoted, *settings()]
            inherit = [data.descriptor, sockets.descriptor, lock.descriptor]
            self._child = PostgresProcess(command, account, inherit, layout.log)
        layout.server_lock.write_text(str(self._child.process.pid))

    def _remove_stale_pid_file(self) -> None:
        """PostgreSQL mistakes a zombie, or a pid reused after a reboot, for a running server.

        Holding the server lock proves that the last one we launched is dead. A file that names
        any other pid may belong to a server started by hand, and is left for PostgreSQL to judge.
        """
        if str(self._postmaster_pid()) == self._layout.server_lock.read_text():
            (self._layout.data / "postmaster.pid").unlink()

    def _postmaster_pid(self) -> int | None:
        try:
            first_line, _, _ = (self._layout.data / "postmaster.pid").read_bytes().partition(b"\n")
        except FileNotFoundError:
            return None
        return int(first_line) if first_line.isdigit() else None
