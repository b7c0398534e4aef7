"""The peers' databases, in the same PostgreSQL as the ledger."""

import os
from urllib.parse import quote

import psycopg
from psycopg.conninfo import conninfo_to_dict


def url(name: str) -> str:
    given = conninfo_to_dict(os.environ["BENCH_DATABASE"])
    host = quote(str(given["host"]), safe="")
    return f"postgresql://{given['user']}@/{name}?host={host}&port={given['port']}"


def connect(name: str) -> psycopg.Connection:
    return psycopg.connect(url(name), autocommit=True)


def stored_bytes(name: str) -> int:
    """Tables with their indexes. A vacuum first lets queues give back what they have emptied."""
    with connect(name) as connection:
        connection.execute("VACUUM")
        [(size,)] = connection.execute("SELECT pg_database_size(current_database())").fetchall()
        return int(size)
