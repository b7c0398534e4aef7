"""Posts a body, signed as Standard Webhooks specifies, to an address that has been checked.

The name is resolved once, and the request goes to an IP address from that answer, so a second
answer cannot lead elsewhere. The Host header and the certificate check still use the name.

The request is given to httpx's transport, without a client. A transport follows no redirect, takes
no proxy from the environment, and does not log the URL, which may be a secret.
"""

import base64
import secrets
import ssl
from datetime import UTC, datetime
from typing import Any

import httpx
from django.conf import settings
from standardwebhooks import Webhook

from console.notifications import addresses
from console.notifications.connections import SECONDS, Limits, limited
from console.notifications.errors import Undelivered


def new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def post(url: str, secret: str, id: str, body: bytes, *, seconds: float = SECONDS) -> None:
    """Return once the receiver has answered 2xx, or raise `Undelivered`. It uses no database.

    `body` is JSON. Give the same `id` on each try, so that the receiver can recognise a repeat.
    """
    target, now = addresses.parse(url), datetime.now(UTC)
    headers = {
        "Host": target.authority,
        "User-Agent": "Counterfoil",
        "Connection": "close",
        "Content-Type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(id, now, body),
    }
    with limited(seconds) as limits:
        found = limits.resolve(target.host)
        addresses.check(found, settings.WEBHOOK_NETWORKS)
        status = _post_to_first_reachable(found, target, headers, body, limits)
    if 300 <= status < 400:
        raise Undelivered(f"The receiver answered {status}. Redirects are not followed.")
    if not 200 <= status < 300:
        raise Undelivered(f"The receiver answered {status}.", final=status == 410)


def _post_to_first_reachable(
    found: list[str],
    target: addresses.WebhookUrl,
    headers: dict[str, str],
    body: bytes,
    limits: Limits,
) -> int:
    """Return the response's status. Its body is not read."""

    def limit_reads(event: str, info: dict[str, Any]) -> None:
        # httpx has no limit on the whole of a response's headers, so wrap the stream that it reads.
        if event in ("connection.connect_tcp.complete", "connection.start_tls.complete"):
            stream = info["return_value"]
            receive = stream.read
            stream.read = lambda size, timeout: limits.read(receive, size)

    address, *others = found
    url = httpx.URL(scheme="https" if target.tls else "http", host=address, port=target.port)
    timeout = limits.connect_timeout(last=not others)
    extensions = {
        "target": target.path.encode(),
        "sni_hostname": target.host,
        "timeout": {"connect": timeout, "write": timeout},
        "trace": limit_reads,
    }
    request = httpx.Request("POST", url, headers=headers, content=body, extensions=extensions)
    try:
        with httpx.HTTPTransport(verify=target.tls and limits.tls_context()) as transport:
            return transport.handle_request(request).status_code
    except httpx.RemoteProtocolError:
        raise Undelivered("The receiver hung up, or did not answer in HTTP.") from None
    except httpx.TransportError as error:
        cause: BaseException = error
        while cause.__context__ and not isinstance(cause, OSError):
            cause = cause.__context__
        nothing_sent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
        if others and nothing_sent and not isinstance(cause, ssl.SSLError):
            return _post_to_first_reachable(others, target, headers, body, limits)
        raise cause from None  # `limited` puts the socket's own error into words.
