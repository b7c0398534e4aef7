"""The OpenID Connect provider, as the COUNTERFOIL_OIDC_ variables describe it."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ledger.errors import StartupError

_PREFIX = "COUNTERFOIL_OIDC_"
_REQUIRED = ("ISSUER", "CLIENT_ID", "CLIENT_SECRET", "GROUPS")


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


def read(get: Callable[[str], str | None]) -> Provider | None:
    given = {name: value for name in _REQUIRED if (value := get(_PREFIX + name))}
    if not given:
        return None
    if missing := [_PREFIX + name for name in _REQUIRED if name not in given]:
        raise StartupError(
            f"{_PREFIX}{min(given)} is set, but single sign-on also needs {', '.join(missing)}."
        )
    scopes = (get(_PREFIX + "SCOPES") or "profile email").replace(",", " ").split()
    return Provider(
        issuer=_issuer(given["ISSUER"]),
        client_id=given["CLIENT_ID"],
        client_secret=given["CLIENT_SECRET"],
        groups=tuple(_pair(pair) for pair in given["GROUPS"].split(";") if pair.strip()),
        groups_claim=get(_PREFIX + "GROUPS_CLAIM") or "groups",
        scopes=tuple(dict.fromkeys(["openid", *scopes])),
        name=get(_PREFIX + "NAME") or "single sign-on",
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
