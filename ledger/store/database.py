"""Prepared statements on Django's connection, for the paths where the ORM costs too much."""

import asyncio
import contextlib
import functools
import re
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any
from uuid import uuid4

import psycopg
from django import db
from django.conf import settings
from django.db.backends.base.base import BaseDatabaseWrapper

Unreachable = (db.OperationalError, db.InterfaceError)
"""The errors of an outage (see `backend`). A write that was under way may have committed."""

_PLACEHOLDER = re.compile(r"%\((\w+)\)s|%%")
_CURSORS_KEPT = 64
_thread = threading.local()


def current() -> BaseDatabaseWrapper:
    """This thread's `django.db.connection`, cached because Django is slow to look it up."""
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
    # Reuse a cursor for each statement, since setting up its adapters costs more than the call.
    kept = vars(connection.connection).setdefault("counterfoil_cursors", {})
    with connection.wrap_database_errors:
        cursor = kept.pop(text, None) or psycopg.RawCursor(connection.connection)
        values = [parameters[name] for name in names] if parameters else None
        cursor.execute(text, values, prepare=True, binary=True)
        rows: list[tuple[Any, ...]] = cursor.fetchall() if cursor.rownumber is not None else []
    if len(rows) <= 8:  # A cursor holds on to its last result, so keep none with a large one.
        kept[text] = cursor
        if len(kept) > _CURSORS_KEPT:
            del kept[next(iter(kept))]
    return rows


def first_query(sql: str, parameters: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    """A request's first read. It stands in for Django's check that a kept connection is alive."""
    connection = current()
    if connection.connection is None or connection.in_atomic_block:
        return query(sql, parameters)
    try:
        rows = query(sql, parameters)
    except Unreachable:
        reconnect()
        return query(sql, parameters)
    connection.health_check_done = True
    return rows


def after_commit(action: Callable[[], object]) -> None:
    """Like Django's `on_commit`, which first spends time on checking the connection."""
    if (connection := current()).in_atomic_block:
        connection.on_commit(action)
    else:
        action()


def write_rows(sql: str, rows: Sequence[tuple[Any, ...]]) -> None:
    """Run one statement for all the rows, if there are any. Column N is the array `%(N)s`."""
    if rows:
        query(sql, {str(n): list(column) for n, column in enumerate(zip(*rows, strict=True))})


@functools.lru_cache(maxsize=512)
def _numbered(sql: str) -> tuple[str, list[str]]:
    """The SQL with $1, $2 and so on for its `%(name)s` placeholders, and the names in order."""
    names = list(dict.fromkeys(filter(None, _PLACEHOLDER.findall(sql))))
    return _PLACEHOLDER.sub(lambda m: f"${names.index(m[1]) + 1}" if m[1] else "%", sql), names


def stream(
    sql: str, parameters: Mapping[str, Any] | None = None
) -> Generator[tuple[Any, ...], None, None]:
    """Yield the rows, with a thousand in memory at a time. Call this inside a transaction."""
    db.connection.ensure_connection()
    cursor = psycopg.ServerCursor(db.connection.connection, uuid4().hex)
    with db.connection.wrap_database_errors, cursor:
        cursor.execute(sql, parameters, binary=True)
        while rows := cursor.fetchmany(1000):
            yield from rows


@contextlib.contextmanager
def snapshot(name: str | None = None) -> Iterator[None]:
    """A long read-only transaction that sees one moment: now, or the exported snapshot `name`."""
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
    """A transaction that the database ends if this process freezes, to release its locks."""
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
    """Make this process's threads borrow from a pool. Each must call `release_connection`."""
    reconnect()
    options = db.connection.settings_dict
    # The pool's own backoff would leave it empty for minutes after an outage.
    pool = {"min_size": 1, "max_size": most, "timeout": 5, "reconnect_timeout": 1, "max_idle": 10}
    options["OPTIONS"]["pool"] = pool
    options.update(CONN_MAX_AGE=0, CONN_HEALTH_CHECKS=False)


def release_connection() -> None:
    """Return this thread's connection to the pool, unless it is the main thread.

    Other threads are many, or may end, so they must not keep a connection while user code runs.
    """
    if threading.current_thread() is not threading.main_thread() and current().connection:
        reconnect()
