"""The mail server, as COUNTERFOIL_SMTP_URL describes it."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from ledger.errors import StartupError

_PORTS = {"smtp": 587, "smtps": 465, "smtp+plain": 25}
_SENDER = re.compile(r"from=([\w+-]+(?:\.[\w+-]+)*@[\w-]+(?:\.[\w-]+)*)", re.ASCII)


@dataclass(frozen=True)
class MailServer:
    scheme: str
    """`smtp` insists on STARTTLS, `smtps` is TLS from the start, and `smtp+plain` has neither."""
    host: str
    port: int
    sender: str
    user: str = ""
    password: str = field(default="", repr=False)


def parse(url: str) -> MailServer:
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise _bad_url("has a host or port that cannot be read") from None
    if parts.scheme not in _PORTS:
        raise _bad_url("must begin with smtp:// (STARTTLS), smtps:// (TLS) or smtp+plain://")
    if not host or port == 0 or parts.path.strip("/") or parts.fragment:
        raise _bad_url("is not a mail server's address")
    if not (sender := _SENDER.fullmatch(unquote(parts.query))):
        raise _bad_url("must end with ?from= and the one address that mail comes from")
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    if bool(user) != bool(password) or not (user + password).isascii():
        raise _bad_url("needs both a user and a password, in ASCII, or neither")
    if user and parts.scheme == "smtp+plain":
        raise _bad_url("would send its password unencrypted")
    return MailServer(parts.scheme, host, port or _PORTS[parts.scheme], sender[1], user, password)


def _bad_url(fault: str) -> StartupError:
    """The message never quotes the URL, since it may hold a password."""
    return StartupError(
        f"COUNTERFOIL_SMTP_URL {fault}. Write it as "
        "smtp://USER:PASSWORD@HOST:587?from=counterfoil@example.com, with special characters "
        "percent-encoded (/ as %2F, ? as %3F, # as %23), or unset it to send no mail."
    )
