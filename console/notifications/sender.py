"""Posts a body, signed as Standard Webhooks specifies, to an address that has been checked.

The name is resolved once and the connection goes to an address from that answer, so a second
answer cannot lead elsewhere. No redirect is followed, no proxy is used and no body is read.
"""

import base64
import http.client
import io
import secrets
import socket
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import cast

from django.conf import settings
from standardwebhooks import Webhook

from console.notifications import addresses, connections
from console.notifications.errors import Undelivered


def new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def post(
    url: str, secret: str, id: str, body: bytes, *, seconds: float = connections.SECONDS
) -> None:
    """Return once the receiver has answered 2xx, or raise `Undelivered`. It uses no database.

    `body` is JSON. Give the same `id` on each try, so that the receiver can tell a repeat.
    """
    target = addresses.parse(url)
    with connections.exchange(seconds) as exchange:
        found = exchange.resolve(target.host)
        addresses.check(found, settings.WEBHOOK_NETWORKS)
        connection = exchange.connect(found, target.port)
        if target.tls:
            connection = exchange.secure(connection, target.host)
        with connection:
            connection.sendall(_head(target, secret, id, body) + body)
            status = _status(exchange.reader(connection))
    if 300 <= status < 400:
        raise Undelivered(f"The receiver answered {status}. Redirects are not followed.")
    if not 200 <= status < 300:
        raise Undelivered(f"The receiver answered {status}.", final=status == 410)


def _head(target: addresses.Target, secret: str, id: str, body: bytes) -> bytes:
    if not (id.isascii() and id.isprintable()):
        raise ValueError(f"{id!r} cannot be a message's id.")
    now = datetime.now(UTC)
    lines = [
        f"POST {target.path} HTTP/1.1",
        f"Host: {target.authority}",
        "User-Agent: Counterfoil",
        "Connection: close",
        "Content-Type: application/json",
        f"Content-Length: {len(body)}",
        f"webhook-id: {id}",
        f"webhook-timestamp: {int(now.timestamp())}",
        f"webhook-signature: {Webhook(secret).sign(id, now, body)}",
    ]
    return "\r\n".join([*lines, "", ""]).encode("ascii")


@dataclass(frozen=True)
class _Source:
    """All that `HTTPResponse` asks of a socket."""

    reader: io.BufferedReader

    def makefile(self, mode: str) -> io.BufferedReader:
        return self.reader


def _status(reader: io.BufferedReader) -> int:
    try:
        with http.client.HTTPResponse(cast(socket.socket, _Source(reader))) as response:
            response.begin()
            return response.status
    except http.client.HTTPException:
        raise Undelivered("The receiver hung up, or did not answer in HTTP.") from None
