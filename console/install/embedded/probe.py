"""Asks the embedded server whether it accepts connections."""

from psycopg.conninfo import make_conninfo
from psycopg.pq import ConnStatus, PGconn, Ping

from console.install.embedded.errors import EmbeddedError

# libpq takes whatever is not given from the PG* variables, which are meant for other servers.
_NOT_FROM_ENVIRONMENT = {"hostaddr": "", "options": "", "client_encoding": "UTF8"}
_NOT_UP = (Ping.NO_RESPONSE, Ping.REJECT)
"""The server is absent, or else it is starting or stopping."""


def accepts_connections(parameters: dict[str, str]) -> bool:
    """Raise if the server refuses us for a reason that waiting will not cure."""
    conninfo = make_conninfo("connect_timeout=5", **parameters, **_NOT_FROM_ENVIRONMENT).encode()
    if PGconn.ping(conninfo) in _NOT_UP:
        return False
    connection = PGconn.connect(conninfo)
    accepted, error = connection.status == ConnStatus.OK, connection.get_error_message()
    connection.finish()
    # Ping again before blaming the server, since it may have begun to stop in between.
    if accepted or PGconn.ping(conninfo) in _NOT_UP:
        return accepted
    reason = error.rpartition("FATAL:")[2].strip()
    raise EmbeddedError(f"The embedded PostgreSQL is running but refuses us: {reason}.")
