"""Prepared statements on Django's connection, for the paths where the ORM costs too much."""

import asyncio
import contextlib
import functools
import re
import threading
from collections.abc import Iterator, Mapping
from typing import Any
from uuid import uuid4

import psycopg
from django import db
from django.conf import settings
from django.db.backends.base.base import BaseDatabaseWrapper

Unreachable = (db.OperationalError, db.InterfaceError)
"""An outage, as our `backend` defines it. A write that was under way may have committed."""

_PLACEHOLDER = re.compile(r"%\((\w+)\)s")
_CURSORS_KEPT = 64
_thread = threading.local()


def current() -> BaseDatabaseWrapper:
    """This thread's `django.db.connection`, which Django takes much longer to find."""
    if asyncio._get_running_loop():
        return db.connections[db.DEFAULT_DB_ALIAS]
    if not (found := getattr(_thread, "connection", None)):
        found = _thread.connection = db.connections[db.DEFAULT_DB_ALIAS]
    return found


def query(sql: str, parameters: Mapping[str, Any] | None = None) -> list[tuple[Any, ...]]:
    connection = current()
    if connection.connection is None:
        connection.ensure_connection()
    text, names = _numbered(sql) if parameters is not None else (sql, [])
    # A cursor that runs one statement again keeps its adapters, which cost more than the call.
    kept = vars(connection.connection).setdefault("counterfoil_cursors", {})
    with connection.wrap_database_errors:
        cursor = kept.pop(text, None) or psycopg.RawCursor(connection.connection)
        values = [parameters[name] for name in names] if parameters else None
        cursor.execute(text, values, prepare=True, binary=True)
        rows: list[tuple[Any, ...]] = cursor.fetchall() if cursor.rownumber is not None else []
    if len(rows) <= 8:  # It keeps its last result too.
        kept[text] = cursor
        if len(kept) > _CURSORS_KEPT:
            del kept[next(iter(kept))]
    return rows


@functools.lru_cache(maxsize=512)
def _numbered(sql: str) -> tuple[str, list[str]]:
    names = list(dict.fromkeys(_PLACEHOLDER.findall(sql)))
    text = _PLACEHOLDER.sub(lambda found: f"${names.index(found[1]) + 1}", sql)
    return text.replace("%%", "%"), names


def stream(sql: str, parameters: Mapping[str, Any] | None = None) -> Iterator[tuple[Any, ...]]:
    """Rows, a thousand in memory at a time. Call inside a transaction."""
    db.connection.ensure_connection()
    cursor = psycopg.ServerCursor(db.connection.connection, uuid4().hex)
    with db.connection.wrap_database_errors, cursor:
        cursor.execute(sql, parameters, binary=True)
        while rows := cursor.fetchmany(1000):
            yield from rows


@contextlib.contextmanager
def snapshot(name: str | None = None) -> Iterator[None]:
    """A long read of one moment: now, or the one that another session exported under `name`."""
    with db.transaction.atomic(durable=True), db.connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        if name:
            cursor.execute("SET TRANSACTION SNAPSHOT %s", [name])
        cursor.execute(
            "SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL statement_timeout = 0; "
            "SET LOCAL cursor_tuple_fraction = 1; SET LOCAL jit = off; "
            "SET LOCAL work_mem = '32MB'"
        )
        if db.connection.connection.info.server_version >= 170_000:
            cursor.execute("SET LOCAL transaction_timeout = 0")
        yield


@contextlib.contextmanager
def brief_transaction() -> Iterator[None]:
    """One that the database ends if this process freezes, so that its locks hold nobody up."""
    with db.transaction.atomic():
        sql = "SELECT set_config('idle_in_transaction_session_timeout', %(limit)s, true)"
        query(sql, {"limit": f"{settings.LEASE_SECONDS * 1000:.0f}"})
        yield


def lock(name: str) -> None:
    """Wait for a lock of that name, and hold it until the transaction ends."""
    query("SELECT FROM pg_advisory_xact_lock(hashtextextended(%(name)s, 0))", {"name": name})


def try_lock(name: str) -> bool:
    """Like `lock`, but returns False instead of waiting."""
    sql = "SELECT pg_try_advisory_xact_lock(hashtextextended(%(name)s, 0))"
    return bool(query(sql, {"name": name})[0][0])


def reconnect() -> None:
    """Drop the connection, so that the next query opens a new one."""
    with contextlib.suppress(db.Error):
        current().close()


def use_pool(most: int) -> None:
    """From now on this process's threads borrow from a pool, and must `release_connection`."""
    reconnect()
    options = db.connection.settings_dict
    # The pool's own backoff would leave it empty for minutes after an outage.
    pool = {"min_size": 1, "max_size": most, "timeout": 5, "reconnect_timeout": 1, "max_idle": 10}
    options["OPTIONS"]["pool"] = pool
    options.update(CONN_MAX_AGE=0, CONN_HEALTH_CHECKS=False)


def release_connection() -> None:
    """Only the main thread keeps a connection while user code runs. Others are many, or end."""
    if threading.current_thread() is not threading.main_thread() and current().connection:
        reconnect()
