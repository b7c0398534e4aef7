"""Turns an ORM query into a prepared statement whose only parameter is the time."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.backends.postgresql.psycopg_any import mogrify
from django.db.models import QuerySet

from ledger.store.database import query

NOW = datetime(2000, 1, 1, tzinfo=UTC)
"""Build the query with this as the time. Every time in it becomes an offset from the parameter."""
Query = Callable[[datetime], list[tuple[Any, ...]]]


def prepare(rows: QuerySet[Any, Any]) -> Query | None:
    try:
        template, values = rows.query.sql_with_params()
    except EmptyResultSet:
        return None
    sql = template % tuple(map(_literal, values))
    return lambda now: query(sql, {"now": now})


def _literal(value: object) -> str:
    if isinstance(value, datetime):
        return f"(%(now)s::timestamptz + interval '{(value - NOW).total_seconds():f} s')"
    return mogrify("%s", [value], connection).replace("%", "%%")  # Escapes a value for `query`.
