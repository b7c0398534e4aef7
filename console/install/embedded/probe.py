"""Asks the server whether it accepts connections, in its own protocol.

libpq would obey PG* variables such as PGHOSTADDR, and might get its answer from another server.
"""

import re
import socket
import struct
from pathlib import Path

from console.install.embedded.errors import EmbeddedError
from console.install.embedded.layout import DATABASE, ROLE

# See "Message Formats" in PostgreSQL's manual.
_OPTIONS = f"user\0{ROLE}\0database\0{DATABASE}\0\0".encode()
STARTUP = struct.pack("!IHH", 8 + len(_OPTIONS), 3, 0) + _OPTIONS
TERMINATE = b"X\0\0\0\4"
READY_FOR_QUERY = b"Z\0\0\0\5I"
FATAL_ERROR = re.compile(rb"\0VFATAL\0C(?P<code>\w{5})\0M(?P<message>[^\0]*)")
STARTING_OR_STOPPING = b"57"  # The SQLSTATE class "operator intervention".


def accepts_connections(address: Path) -> bool:
    """Raise if the server refuses for a reason that waiting will not cure."""
    reply = greet(address)
    refusal = FATAL_ERROR.search(reply)
    if refusal and not refusal["code"].startswith(STARTING_OR_STOPPING):
        reason = refusal["message"].decode(errors="replace")
        raise EmbeddedError(f"The embedded PostgreSQL is running but refuses us: {reason}.")
    return reply.endswith(READY_FOR_QUERY)


def greet(address: Path) -> bytes:
    """Log in and out, and return all that the server said: nothing, if there is no server."""
    reply = b""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(5)
        try:
            connection.connect(bytes(address))
            connection.sendall(STARTUP + TERMINATE)
            while chunk := connection.recv(4096):
                reply += chunk
        except OSError:
            pass  # A server that refuses us hangs up without reading TERMINATE: a reset.
    return reply
