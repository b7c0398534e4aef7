"""Tells whether a connection pool, such as PgBouncer, stands between us and PostgreSQL."""

from typing import Any

import psycopg

_ROUNDS = 4


def is_direct(connection: psycopg.Connection[Any]) -> bool:
    """Whether there is no pool. A pool gives its clients a made-up process id."""
    return _server_process(connection) == connection.info.backend_pid


def shares_sessions(conninfo: str) -> bool:
    """Whether clients take turns on the server's sessions, as in transaction or statement mode."""
    with psycopg.connect(conninfo, autocommit=True) as first:
        if is_direct(first):
            return False
        with psycopg.connect(conninfo, autocommit=True) as second:
            # A pool that lends its last used session gives both clients the same one. A pool that
            # goes round its sessions gives one client several.
            ours, theirs = set(), set()
            for _ in range(_ROUNDS):
                ours |= {_server_process(first), _server_process(first)}
                theirs |= {_server_process(second), _server_process(second)}
            return len(ours) > 1 or len(theirs) > 1 or ours == theirs


def _server_process(connection: psycopg.Connection[Any]) -> int:
    [(pid,)] = connection.execute("SELECT pg_backend_pid()", prepare=False)
    return int(pid)
