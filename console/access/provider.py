"""The OpenID Connect provider, as the COUNTERFOIL_OIDC_ variables describe it."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from ledger.errors import StartupError

_PREFIX = "COUNTERFOIL_OIDC_"
_REQUIRED = ("issuer", "client_id", "client_secret", "groups")


@dataclass(frozen=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    groups: tuple[tuple[str, str], ...]
    """Pairs of a group of the provider's and one of ours."""
    groups_claim: str
    scopes: tuple[str, ...]
    name: str


def from_variables(given: Mapping[str, Any]) -> Provider | None:
    """`given` has each variable by its name after the prefix, in lower case."""
    present = [_PREFIX + name.upper() for name in _REQUIRED if given[name]]
    if not present:
        return None
    if missing := [_PREFIX + name.upper() for name in _REQUIRED if not given[name]]:
        message = f"{min(present)} is set, but single sign-on also needs {', '.join(missing)}."
        raise StartupError(message)
    return Provider(
        issuer=_issuer(given["issuer"]),
        client_id=given["client_id"],
        client_secret=given["client_secret"],
        groups=tuple(_pair(pair) for pair in given["groups"].split(";") if pair.strip()),
        groups_claim=given["groups_claim"],
        scopes=tuple(dict.fromkeys(["openid", *given["scopes"].replace(",", " ").split()])),
        name=given["name"],
    )


def _issuer(url: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "::1", "localhost")
        if (local or parts.scheme == "https") and parts.hostname and parts.port != 0:
            return url.removesuffix("/.well-known/openid-configuration").rstrip("/")
    raise StartupError(
        f"{_PREFIX}ISSUER is not an https address. Set it to the provider's issuer, such as "
        "https://id.example.com/realms/staff."
    )


def _pair(text: str) -> tuple[str, str]:
    from counterfoil.hosting import NAME_PATTERN  # Slow to import, and seldom needed.

    theirs, _, ours = map(str.strip, text.rpartition("="))
    # An LDAP name has commas and equals signs of its own, but begins with its attribute.
    run_together = "," in theirs and theirs[:3].lower() not in ("cn=", "ou=")
    if not theirs or not NAME_PATTERN.fullmatch(ours) or ("=" in theirs and run_together):
        raise StartupError(
            f"{_PREFIX}GROUPS has {text.strip()!r}. Write each group as THEIRS=OURS, with "
            "semicolons between them, such as Finance Team=finance;Platform=admins."
        )
    return theirs, ours
