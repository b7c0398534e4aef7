"""Stands between every process and PostgreSQL, and can cut a connection at a commit of events."""

import contextlib
import re
import socket
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

# Only a commit of events sends a hash as text that begins with \x: as a parameter of 66 bytes, or
# in an array. See `ledger.store.compaction`.
_AN_EVENT = re.compile(rb'(\0\0\0\x42|"\\)\\x[0-9a-f]{64}')
_COMMIT = b"COMMIT\0"
_IN_TRANSACTION = b"Z\0\0\0\x05T"
_IDLE = b"Z\0\0\0\x05I"


@dataclass
class Cut:
    """The writer sees the same in each case: it sent a commit, and the connection ended."""

    lands_after: float | None
    """None loses the commit, and 0 only its reply. More delivers it once the writer has gone on."""
    sprung: threading.Event = field(default_factory=threading.Event)


class Proxy:
    def __init__(self, upstream: Path) -> None:
        self._upstream = upstream
        self._cuts: deque[Cut] = deque()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        _hang_up(self._listener)
        self._listener.close()

    def set(self, cut: Cut) -> threading.Event:
        self._cuts.append(cut)
        return cut.sprung

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, socket.socket(socket.AF_UNIX) as server, contextlib.suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server.connect(str(self._upstream))
            _Link(client, server, self._cuts).run()


class _Link:
    def __init__(self, client: socket.socket, server: socket.socket, cuts: deque[Cut]) -> None:
        self._client, self._server, self._cuts = client, server, cuts
        self._in_transaction = self._has_events = self._muted = False

    def run(self) -> None:
        (replies := threading.Thread(target=self._pass_replies, daemon=True)).start()
        try:
            while data := self._client.recv(1 << 16):
                if self._is_commit(data) and (cut := self._next_cut()):
                    self._cut(cut, data, replies)
                    return
                self._server.sendall(data)
        finally:
            _hang_up(self._server)
            replies.join()

    def _is_commit(self, data: bytes) -> bool:
        if not self._in_transaction:
            self._has_events = False
            return bool(_AN_EVENT.search(data))
        self._has_events = self._has_events or bool(_AN_EVENT.search(data))
        return self._has_events and _COMMIT in data

    def _next_cut(self) -> Cut | None:
        try:
            return self._cuts.popleft()
        except IndexError:
            return None

    def _cut(self, cut: Cut, commit: bytes, replies: threading.Thread) -> None:
        self._muted = True
        cut.sprung.set()
        if cut.lands_after != 0:
            _hang_up(self._client)
        if cut.lands_after is not None:
            time.sleep(cut.lands_after)
            self._server.sendall(commit)
            replies.join(5)

    def _pass_replies(self) -> None:
        with contextlib.suppress(OSError):
            while (data := self._server.recv(1 << 16)) and not self._muted:
                if data.endswith((_IDLE, _IN_TRANSACTION)):
                    self._in_transaction = data.endswith(_IN_TRANSACTION)
                self._client.sendall(data)
        _hang_up(self._client)


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
