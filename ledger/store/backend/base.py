"""Django's PostgreSQL backend, changed so that every kind of outage looks like a lost connection.

The rest of Counterfoil waits and tries again after a `database.Unreachable`, and treats any
other database error as a fault of its own. This module decides which is which.
"""

import functools
from types import TracebackType
from typing import Any
from weakref import WeakSet, ref

import psycopg
from django import db
from django.db.backends.postgresql import base
from django.db.utils import DatabaseErrorWrapper

# psycopg treats these as internal errors, but each goes away with a new connection or with time.
_OUTAGES = {
    "25006",  # read_only_sql_transaction: a standby, a demoted primary, or a host with a full disk.
    "25P03",  # idle_in_transaction_session_timeout
    "25P04",  # transaction_timeout, from PostgreSQL 17.
}

_unacknowledged: WeakSet[object] = WeakSet()
"""Connections whose latest commit stopped waiting for the synchronous standby."""


def _on_notice(connection: ref[Any], notice: psycopg.errors.Diagnostic) -> None:
    # If that wait is cancelled, PostgreSQL warns and then reports success. The warning has no code
    # of its own and its text may be translated, so it is known by the function that sends it.
    if notice.source_function == "SyncRepWaitForLSN" and notice.severity_nonlocalized == "WARNING":
        _unacknowledged.add(connection())


class _Errors(DatabaseErrorWrapper):
    wrapper: base.DatabaseWrapper

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        connection = self.wrapper.connection
        if error is None:
            if _unacknowledged and connection in _unacknowledged:
                _unacknowledged.discard(connection)
                raise db.OperationalError("The synchronous standby did not acknowledge a commit.")
            return
        if isinstance(error, psycopg.Error) and error.sqlstate in _OUTAGES:
            self.wrapper.errors_occurred = True
            if connection is not None:
                connection.close()  # Otherwise a pool would keep using the demoted server.
            raise db.OperationalError(*error.args) from error
        super().__exit__(kind, error, traceback)


class DatabaseWrapper(base.DatabaseWrapper):
    @functools.cached_property
    def wrap_database_errors(self) -> DatabaseErrorWrapper:
        return _Errors(self)


def watch_for_unacknowledged_commits(connection: psycopg.Connection[Any]) -> None:
    """Call once for each new connection."""
    connection.add_notice_handler(functools.partial(_on_notice, ref(connection)))
