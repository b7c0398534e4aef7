"""The environment variables. One that cannot be used stops start-up, and the message says why."""

import contextlib
import os
import re
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qs, urlsplit

import psycopg
from psycopg.conninfo import conninfo_to_dict
from pydantic import BeforeValidator, Field, PlainValidator, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from console.access import provider
from console.notifications import addresses, mail_server
from console.notifications.errors import Undelivered
from ledger.errors import StartupError

BROKERS = ("redis", "rediss", "amqp", "amqps")
TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
DEMO = "counterfoil-demo"

_SECRET = re.compile(r"whsec_(?:[A-Za-z0-9+/]{4}){7,}(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_SECONDS = "Set it to a number of seconds from 0.05 to 86400, such as 30."
_ANY_CASE = BeforeValidator(str.lower)


def default_home(name: str = "counterfoil") -> Path:
    return _folder(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / name


def default_to_demo() -> None:
    """Give the demo its own home, and let webhooks reach its shop. Its processes inherit both."""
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


def _database(url: str) -> dict[str, str]:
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


def _broker(url: str) -> str:
    scheme = url.partition("://")[0]
    if scheme not in BROKERS or not _has_host(url):
        raise StartupError(
            "COUNTERFOIL_BROKER_URL is not a broker's address. Write it as redis://HOST:6379/0 or "
            "amqp://USER:PASSWORD@HOST:5672/, or unset it to use the database as the broker."
        )
    known = TLS_FILES if scheme in ("rediss", "amqps") else ()
    for name in parse_qs(urlsplit(url).query):
        if name.startswith("ssl") and name not in known:
            raise StartupError(
                f"COUNTERFOIL_BROKER_URL cannot take {name}. For TLS, begin it with rediss:// or "
                f"amqps://, which check the server's certificate and take {', '.join(TLS_FILES)}."
            )
    return url


def _public_url(url: str) -> str:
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


def _digits(text: str) -> int:
    """pydantic would read "1.000", which is a thousand in many countries, as 1."""
    if not (text.isascii() and text.isdecimal()):
        raise ValueError(text)
    return int(text)


def _full_path(text: str) -> Path:
    if not Path(text).is_absolute():
        raise ValueError(text)
    return Path(text)


def _networks(text: str) -> tuple[addresses.Network, ...]:
    networks = []
    for word in text.replace(",", " ").split():
        try:
            networks.append(ip_network(word))
        except ValueError:
            raise StartupError(
                f"COUNTERFOIL_WEBHOOK_NETWORKS has {word!r}, which is not a network. List "
                "addresses or networks with commas between them, such as 10.20.0.0/16,127.0.0.1."
            ) from None
    return tuple(networks)


class Environment(BaseSettings):
    """Each field is a variable: COUNTERFOIL_ and the field's name. See docs/reference/settings.md.

    A field's description is the advice that follows a value which does not fit. Validators of
    values that may hold a password raise their own message instead, which does not quote the value.
    """

    model_config = SettingsConfigDict(
        alias_generator=lambda field: f"COUNTERFOIL_{field.upper()}",
        case_sensitive=True,
        enable_decoding=False,
        validate_default=False,
    )

    home: Annotated[Path, PlainValidator(_folder)] = Field(default_factory=default_home)
    database: Annotated[dict[str, str] | None, PlainValidator(_database)] = Field(
        default=None, alias="DATABASE_URL"
    )
    """libpq keywords, or None for the embedded database."""
    broker_url: Annotated[str | None, PlainValidator(_broker)] = None
    url: Annotated[str | None, PlainValidator(_public_url)] = None
    lease_seconds: float = Field(default=30, ge=0.05, le=86_400, description=_SECONDS)
    heartbeat_seconds: float | None = Field(default=None, ge=0.05, le=86_400, description=_SECONDS)
    trusted_proxies: Annotated[int | None, BeforeValidator(_digits)] = Field(
        default=None,
        le=9,
        description="Set it to how many proxies of yours add to X-Forwarded-For, from 0 to 9.",
    )
    rate_limit: Annotated[int, BeforeValidator(_digits)] = Field(
        default=500,
        lt=10**9,
        description="Set it to a whole number of requests a second, or to 0 for no limit.",
    )
    log_format: Annotated[Literal["text", "json"], _ANY_CASE] = Field(
        default="text", description="Set it to text or json."
    )
    log_exceptions: Annotated[Literal["types", "messages"], _ANY_CASE] = Field(
        default="types", description="Set it to types or messages."
    )

    smtp_url: Annotated[mail_server.MailServer | None, PlainValidator(mail_server.parse)] = None
    webhook_networks: Annotated[tuple[addresses.Network, ...], PlainValidator(_networks)] = ()

    checkpoint_folder: Annotated[Path | None, PlainValidator(_full_path)] = Field(
        default=None,
        description="Give the folder's full path, so that every process finds the same one.",
    )
    checkpoint_url: str | None = None
    checkpoint_secret: str = ""
    verify_hours: Annotated[int, BeforeValidator(_digits)] = Field(
        default=24,
        le=9999,
        description="Give the whole number of hours between checks, up to 9999, or 0 for none.",
    )

    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: str | None = None
    oidc_groups: str | None = None
    oidc_groups_claim: str = "groups"
    oidc_scopes: str = "profile email"
    oidc_name: str = "single sign-on"

    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, variables: dict[str, Any]) -> dict[str, str]:
        return {name: value.strip() for name, value in variables.items() if value.strip()}

    @model_validator(mode="after")
    def _check_heartbeat(self) -> Self:
        if self.heartbeat_seconds and self.heartbeat_seconds > self.lease_seconds / 2:
            raise StartupError(
                f"COUNTERFOIL_HEARTBEAT_SECONDS is {self.heartbeat_seconds:g} and the lease is "
                f"{self.lease_seconds:g} s, so one late heartbeat would lose a task. Make "
                "COUNTERFOIL_LEASE_SECONDS at least twice it."
            )
        return self

    @model_validator(mode="after")
    def _check_checkpoint_url(self) -> Self:
        if self.checkpoint_url:
            try:
                addresses.parse(self.checkpoint_url)
            except Undelivered as fault:
                raise StartupError(f"COUNTERFOIL_CHECKPOINT_URL cannot be used. {fault}") from None
            if not _SECRET.fullmatch(self.checkpoint_secret):
                raise StartupError(
                    "COUNTERFOIL_CHECKPOINT_URL needs COUNTERFOIL_CHECKPOINT_SECRET, which signs "
                    "each request. Make one with: echo whsec_$(openssl rand -base64 32)"
                )
        return self

    def oidc(self) -> provider.Provider | None:
        prefix = "oidc_"
        own = {name.removeprefix(prefix): value for name, value in self if name.startswith(prefix)}
        return provider.from_variables(own)


def read() -> Environment:
    try:
        return Environment()
    except ValidationError as error:
        fault = error.errors()[0]
        name = fault["loc"][0]
        advice = next(f.description for f in Environment.model_fields.values() if f.alias == name)
        raise StartupError(f"{name} is {os.environ[str(name)].strip()!r}. {advice}") from None
