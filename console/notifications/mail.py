"""Hands one message for one person to the mail server. A connection never falls back to clear."""

import contextlib
import smtplib
import socket
import ssl
from email.message import EmailMessage

from console.notifications import connections
from console.notifications.errors import Undelivered
from console.notifications.mail_server import MailServer
from console.notifications.wording import plain


class _Client(smtplib.SMTP):
    """Connects and reads within the exchange's budget."""

    def __init__(self, server: MailServer, exchange: connections.Exchange) -> None:
        self._server, self._exchange = server, exchange
        super().__init__(server.host, server.port, local_hostname=server.sender.partition("@")[2])

    def _get_socket(self, host: str, port: int, timeout: object) -> socket.socket:
        connection = self._exchange.connect(self._exchange.resolve(host), port)
        tls = self._server.scheme == "smtps"
        return self._exchange.secure(connection, host) if tls else connection

    def getreply(self) -> tuple[int, bytes]:
        if self.file is None and self.sock:
            self.file = self._exchange.reader(self.sock)
        try:
            return super().getreply()
        except Undelivered:
            self.close()
            raise


def send(
    server: MailServer, message: EmailMessage, *, seconds: float = connections.SECONDS
) -> None:
    """Return once the server has accepted it, or raise `Undelivered`. It uses no database."""
    with connections.exchange(seconds) as exchange:
        try:
            with contextlib.closing(_Client(server, exchange)) as client:
                _converse(client, server, message)
        except smtplib.SMTPRecipientsRefused as error:
            [(code, words)] = error.recipients.values()
            raise Undelivered(_answer(code, words), final=code >= 500) from None
        except smtplib.SMTPResponseException as error:
            raise Undelivered(_answer(error.smtp_code, error.smtp_error)) from None
        except smtplib.SMTPException as error:
            raise Undelivered(f"The mail server could not be used: {plain(str(error))}") from None


def _converse(client: _Client, server: MailServer, message: EmailMessage) -> None:
    if server.scheme == "smtp":
        client.starttls(context=ssl.create_default_context())
    if server.user:
        client.login(server.user, server.password)
    client.send_message(message)
    with contextlib.suppress(OSError, Undelivered):  # It is accepted, however the goodbye goes.
        client.quit()


def _answer(code: int, words: bytes | str) -> str:
    text = words.decode(errors="replace") if isinstance(words, bytes) else words
    return f"The mail server answered {code}: {plain(text)[:200]}"
