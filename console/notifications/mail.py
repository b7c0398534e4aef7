"""Gives one message to the mail server. If TLS is configured and fails, nothing is sent."""

import contextlib
import smtplib
import socket
from typing import Any

from django.core.mail import EmailMessage
from django.core.mail.backends.smtp import EmailBackend

from console.notifications.connections import SECONDS, Limits, limited
from console.notifications.errors import Undelivered
from console.notifications.mail_server import MailServer
from console.notifications.wording import plain


class _LimitedBackend(EmailBackend):
    """Django's SMTP backend, on a socket that keeps to `Limits`."""

    def __init__(self, server: MailServer, limits: Limits) -> None:
        super().__init__(server.host, server.port, server.user, server.password)
        self.use_tls, self.use_ssl = server.scheme == "smtp", server.scheme == "smtps"
        self._limits = limits
        self._client = smtplib.SMTP(local_hostname=server.sender.partition("@")[2])
        if self.use_tls or self.use_ssl:
            self.ssl_context = limits.tls_context()

    def connection_class(self, host: str, port: int, **_: Any) -> smtplib.SMTP:  # type: ignore[override]
        """Django calls this to connect, and then does STARTTLS and the login itself."""
        client, limits = self._client, self._limits
        with _connect(limits, limits.resolve(host), port) as connection:
            if self.use_ssl:
                client.sock = self.ssl_context.wrap_socket(connection, server_hostname=host)
            else:
                client.sock = limits.socket_class(socket.socket)(fileno=connection.detach())
        client._host = host  # type: ignore[attr-defined]  # STARTTLS checks the certificate for it.
        code, greeting = client.getreply()
        if code != 220:
            raise smtplib.SMTPConnectError(code, greeting)
        return client

    def close(self) -> None:
        # A message that the server has accepted is delivered, however QUIT ends.
        with contextlib.closing(self._client), contextlib.suppress(OSError, Undelivered):
            super().close()


def send(server: MailServer, message: EmailMessage, *, seconds: float = SECONDS) -> None:
    """Return once the server has accepted it, or raise `Undelivered`. It uses no database."""
    with limited(seconds) as limits:
        try:
            with _LimitedBackend(server, limits) as backend:
                backend.send_messages([message])
        except smtplib.SMTPRecipientsRefused as error:
            [(code, words)] = error.recipients.values()
            raise Undelivered(_answer(code, words), final=code >= 500) from None
        except smtplib.SMTPResponseException as error:
            raise Undelivered(_answer(error.smtp_code, error.smtp_error)) from None
        except smtplib.SMTPException as error:
            raise Undelivered(f"The mail server could not be used: {plain(str(error))}") from None


def _connect(limits: Limits, addresses: list[str], port: int) -> socket.socket:
    for address in addresses[:-1]:
        with contextlib.suppress(OSError):
            return socket.create_connection((address, port), limits.connect_timeout(last=False))
    return socket.create_connection((addresses[-1], port), limits.connect_timeout(last=True))


def _answer(code: int, words: bytes | str) -> str:
    text = words.decode(errors="replace") if isinstance(words, bytes) else words
    return f"The mail server answered {code}: {plain(text)[:200]}"
