"""What only a throwaway database allows: moving its clock on, and putting it back as it was."""

from collections.abc import Callable
from datetime import datetime

from django.db import connection, transaction

from ledger.apps import connected
from ledger.store import clock, durability
from ledger.store.database import query

_CLOCK = """
CREATE TABLE bench_clock AS SELECT interval '0' AS skipped;
CREATE OR REPLACE FUNCTION ledger_now() RETURNS timestamptz LANGUAGE sql
    AS 'SELECT clock_timestamp() + skipped FROM bench_clock';
"""
# In seconds, because a day added to a timestamp is not always 24 hours.
_SKIP = """UPDATE bench_clock SET skipped = skipped + make_interval(
               secs => greatest(extract(epoch FROM %(moment)s - ledger_now()) + 0.001, 0))"""
_TABLES = "SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = 'public'"

_saved_for: object = None


def install() -> None:
    durability.waived = True
    _run(_CLOCK)
    _save("empty")


def skip_to(moment: datetime) -> None:
    query(_SKIP, {"moment": moment})
    _read_clock()


def reset(code: object, publish: Callable[[], None]) -> None:
    """Leave nothing but what `publish` adds. That is kept for as long as `code` is the same."""
    global _saved_for
    if code == _saved_for:
        _restore("published")
        return
    _restore("empty")
    publish()
    _save("published")
    _saved_for = code


def _save(schema: str) -> None:
    copies = (f"CREATE TABLE {schema}.{table} AS TABLE {table}" for (table,) in query(_TABLES))
    _run(f"DROP SCHEMA IF EXISTS {schema} CASCADE", f"CREATE SCHEMA {schema}", *copies)


def _restore(schema: str) -> None:
    copies = (
        f"DELETE FROM {table}; INSERT INTO {table} OVERRIDING SYSTEM VALUE TABLE {schema}.{table}"
        for (table,) in query(_TABLES)
    )
    _run("SET LOCAL session_replication_role = replica", *copies)
    # What is cached from the database is dropped on connecting, since it may have been restored.
    connected.send(None)
    _run("SET synchronous_commit = off")
    _read_clock()


def _run(*statements: str) -> None:
    with transaction.atomic():
        connection.connection.execute(";\n".join(statements), prepare=False)


def _read_clock() -> None:
    clock.observe(query("SELECT ledger_now()")[0][0])
