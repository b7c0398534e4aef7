import contextlib

import psutil
import psycopg

from console.install.embedded.layout import Layout
from console.install.embedded.locks import wait_until


def query(database, statement):
    with psycopg.connect(**database.parameters, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


def answers(database):
    with contextlib.suppress(psycopg.OperationalError):
        return query(database, "SELECT true")
    return False


def postmaster(home):
    lines = (Layout(home).data / "postmaster.pid").read_text().splitlines()
    return psutil.Process(int(lines[0]))


def keeper(home):
    return postmaster(home).parent()


def processes(home):
    return [keeper(home), *keeper(home).children(recursive=True)]


def gone(processes):
    return not any(map(_alive, processes))


def eventually(condition):
    assert wait_until(condition, 60)


def _alive(process):
    """A process that is being torn down, or waits to be reaped, has no command line."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and bool(process.cmdline())
    return False
