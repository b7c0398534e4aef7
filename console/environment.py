"""Reads the environment variables. One that cannot be used stops start-up, and says why."""

import contextlib
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import psycopg
from psycopg.conninfo import conninfo_to_dict

from console.access import provider
from ledger.errors import StartupError

BROKERS = ("redis", "rediss", "amqp", "amqps")
TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
DEMO = "counterfoil-demo"


@dataclass(frozen=True)
class Environment:
    home: Path
    database: dict[str, str] | None
    """libpq keywords, or None for the embedded database."""
    broker_url: str | None
    url: str | None
    heartbeat_seconds: float
    lease_seconds: float
    trusted_proxies: int
    oidc: provider.Provider | None
    rate_limit: int
    log_format: str
    log_exceptions: str


def default_home(name: str = "counterfoil") -> Path:
    return _folder(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / name


def default_to_demo() -> None:
    """The demo has a home of its own, and a webhook to its shop. Its parts inherit both."""
    if not os.environ.get("COUNTERFOIL_HOME", "").strip():
        os.environ["COUNTERFOIL_HOME"] = str(default_home(DEMO))
    os.environ.setdefault("COUNTERFOIL_WEBHOOK_NETWORKS", "127.0.0.1")


def _folder(text: str) -> Path:
    try:
        return Path(text).expanduser().resolve()
    except (OSError, RuntimeError) as error:
        raise StartupError(
            f"The folder {text} cannot be found ({str(error).rstrip('.')}). "
            "Set COUNTERFOIL_HOME to the full path of a folder that you can write to."
        ) from None


def read(variables: Mapping[str, str] = os.environ) -> Environment:
    def get(name: str) -> str | None:
        return variables.get(name, "").strip() or None

    lease = _seconds("COUNTERFOIL_LEASE_SECONDS", get("COUNTERFOIL_LEASE_SECONDS")) or 30
    heartbeat = _seconds("COUNTERFOIL_HEARTBEAT_SECONDS", get("COUNTERFOIL_HEARTBEAT_SECONDS"))
    if heartbeat and heartbeat > lease / 2:
        raise StartupError(
            f"COUNTERFOIL_HEARTBEAT_SECONDS is {heartbeat:g} and the lease is {lease:g} s, so one "
            "late heartbeat would lose a task. Make COUNTERFOIL_LEASE_SECONDS at least twice it."
        )
    home = get("COUNTERFOIL_HOME")
    url = _public_url(get("COUNTERFOIL_URL"))
    return Environment(
        home=_folder(home) if home else default_home(),
        database=_database(get("DATABASE_URL")),
        broker_url=_broker(get("COUNTERFOIL_BROKER_URL")),
        url=url,
        heartbeat_seconds=heartbeat or min(5, lease / 3),
        lease_seconds=lease,
        trusted_proxies=_proxies(get("COUNTERFOIL_TRUSTED_PROXIES"), url),
        oidc=provider.read(get),
        rate_limit=_rate(get("COUNTERFOIL_RATE_LIMIT") or "500"),
        log_format=_one_of(get, "COUNTERFOIL_LOG_FORMAT", "text", "json"),
        log_exceptions=_one_of(get, "COUNTERFOIL_LOG_EXCEPTIONS", "types", "messages"),
    )


def _one_of(get: Callable[[str], str | None], name: str, default: str, other: str) -> str:
    if (word := (get(name) or default).lower()) not in (default, other):
        raise StartupError(f"{name} is {get(name)!r}. Set it to {default} or {other}.")
    return word


def _rate(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) <= 9):
        raise StartupError(
            f"COUNTERFOIL_RATE_LIMIT is {text!r}. Set it to a whole number of requests a second, "
            "such as 500, or to 0 for no limit."
        )
    return int(text)


def _proxies(text: str | None, url: str | None) -> int:
    if text is None:  # The web server speaks no TLS, so an https address has a proxy before it.
        return 1 if url and url.startswith("https:") else 0
    if text not in list("0123456789"):
        raise StartupError(
            f"COUNTERFOIL_TRUSTED_PROXIES is {text!r}. Set it to how many proxies of yours add to "
            "X-Forwarded-For, from 0 to 9."
        )
    return int(text)


def _seconds(name: str, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0.05 <= value <= 86_400:
        raise StartupError(
            f"{name} is {text!r}. Set it to a number of seconds from 0.05 to 86400, such as 30."
        )
    return value


def _database(url: str | None) -> dict[str, str] | None:
    if url is None:
        return None
    with contextlib.suppress(psycopg.Error, UnicodeError):
        if not _has_bare_password(url):
            given = {name: str(value) for name, value in conninfo_to_dict(url).items()}
            # Of several hosts, libpq would take the first that answers, even a standby.
            if "," in given.get("host", "") + given.get("hostaddr", ""):
                given.setdefault("target_session_attrs", "read-write")
            return given
    # Neither the value nor libpq's complaint is shown, since both may hold the password.
    raise StartupError(
        "DATABASE_URL is not a PostgreSQL address. Write it as "
        "postgresql://USER:PASSWORD@HOST:5432/NAME, with special characters percent-encoded "
        "(@ as %40, / as %2F, % as %25), or unset it to use the embedded database."
    )


def _has_bare_password(url: str) -> bool:
    """With an unescaped @ or /, libpq would take part of a password for a host, and show it."""
    authority, _, path = url.partition("://")[2].partition("/")
    return authority.count("@") > 1 or "@" in path.partition("?")[0]


def _broker(url: str | None) -> str | None:
    if url is None:
        return None
    if url.partition("://")[0] in BROKERS and _has_host(url):
        _check_broker_tls(url)
        return url
    raise StartupError(
        "COUNTERFOIL_BROKER_URL is not a broker's address. Write it as redis://HOST:6379/0 or "
        "amqp://USER:PASSWORD@HOST:5672/, or unset it to use the database as the broker."
    )


def _check_broker_tls(url: str) -> None:
    parts = urlsplit(url)
    known = TLS_FILES if parts.scheme in ("rediss", "amqps") else ()
    for name in parse_qs(parts.query):
        if name.startswith("ssl") and name not in known:
            raise StartupError(
                f"COUNTERFOIL_BROKER_URL cannot take {name}. For TLS, begin it with rediss:// or "
                f"amqps://, which check the server's certificate and take {', '.join(TLS_FILES)}."
            )


def _public_url(url: str | None) -> str | None:
    if url is None:
        return None
    if _has_host(url):
        parts = urlsplit(url)
        extra = parts.path.strip("/") or parts.query or parts.fragment or parts.username
        if parts.scheme in ("http", "https") and not extra:
            return f"{parts.scheme}://{parts.netloc.lower()}"
    raise StartupError(
        "COUNTERFOIL_URL is not the address of a site. Set it to what people type in their "
        "browser, with no path, such as https://counterfoil.example.com."
    )


def _has_host(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
