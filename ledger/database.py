"""Prepared statements on Django's connection, for the paths where the ORM costs too much."""

import contextlib
from collections.abc import Mapping
from typing import Any

import psycopg
from django import db

Unreachable = (db.OperationalError, db.InterfaceError)
"""The connection failed. A write that was under way may or may not have committed."""


def query(sql: str, parameters: Mapping[str, Any] | None = None) -> list[tuple[Any, ...]]:
    db.connection.ensure_connection()
    with db.connection.wrap_database_errors, psycopg.Cursor(db.connection.connection) as cursor:
        cursor.execute(sql, parameters, prepare=True, binary=True)
        return [] if cursor.description is None else cursor.fetchall()


def reconnect() -> None:
    """Drop the connection, so that the next query opens a new one."""
    with contextlib.suppress(db.Error):
        db.connection.close()
