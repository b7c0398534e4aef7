"""SQL for the throwaway database of `counterfoil.testing`, whose clock and rows can be reset."""

from datetime import datetime

from django.db import connection, transaction

from ledger.store.database import query

_CLOCK = """
CREATE TABLE test_clock AS SELECT interval '0' AS skipped;
CREATE OR REPLACE FUNCTION ledger_now() RETURNS timestamptz LANGUAGE sql
    AS 'SELECT clock_timestamp() + skipped FROM test_clock'"""
# In seconds, because a day added to a timestamp is not always 24 hours.
_SKIP = """UPDATE test_clock SET skipped = skipped + make_interval(
               secs => greatest(extract(epoch FROM %(moment)s - ledger_now()) + 0.001, 0))"""
_TABLES = "SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = 'public'"
_DUE = """
SELECT min(at), coalesce(bool_or(recovery), false) FROM (
    SELECT due_at, true FROM ledger_intent WHERE next IN ('attempt', 'readback')
    UNION ALL SELECT ready_at, false FROM ledger_task
    UNION ALL SELECT unnest(ARRAY[expires_at, escalate_at]), false
                FROM ledger_approval WHERE status = 'pending'
    UNION ALL SELECT unnest(ARRAY[expires_at, escalate_at]), false
                FROM ledger_question WHERE status = 'pending'
) due (at, recovery) WHERE at > %(since)s"""


def next_due(since: datetime) -> tuple[datetime | None, bool]:
    """When something is next due, and whether any attempt or readback is still to come."""
    [(moment, recovering)] = query(_DUE, {"since": since})
    return moment, recovering


def install_clock() -> None:
    _run(_CLOCK)


def advance_clock(moment: datetime) -> None:
    query(_SKIP, {"moment": moment})


def save_tables(schema: str) -> None:
    copies = (f"CREATE TABLE {schema}.{table} AS TABLE {table}" for (table,) in query(_TABLES))
    _run(f"DROP SCHEMA IF EXISTS {schema} CASCADE", f"CREATE SCHEMA {schema}", *copies)


def restore_tables(schema: str) -> None:
    copies = (
        f"DELETE FROM {table}; INSERT INTO {table} OVERRIDING SYSTEM VALUE TABLE {schema}.{table}"
        for (table,) in query(_TABLES)
    )
    _run("SET LOCAL session_replication_role = replica", *copies)


def skip_flushing() -> None:
    _run("SET synchronous_commit = off")


def _run(*statements: str) -> None:
    with transaction.atomic():
        connection.connection.execute(";\n".join(statements), prepare=False)
