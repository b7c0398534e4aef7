"""What pages share that ask for a passkey. `static/passkeys.js` is the browser's half."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest

from ledger.access import webauthn
from ledger.access.webauthn import Answer
from ledger.format.passkeys import Passkey


@dataclass(frozen=True)
class WrongAddress:
    """Why passkeys cannot work on this page, and the same page where they do, if there is one."""

    why: str
    url: str = ""


def origin(request: HttpRequest) -> str:
    """The one origin at which passkeys are used, written as a browser writes it."""
    site = urlsplit(settings.PUBLIC_URL or request.build_absolute_uri("/"))
    is_usual = site.port in (None, {"http": 80, "https": 443}[site.scheme])
    return f"{site.scheme}://{webauthn.rp_id()}{'' if is_usual else f':{site.port}'}"


def wrong_address(request: HttpRequest) -> WrongAddress | None:
    if fault := webauthn.address_fault():
        return WrongAddress(fault)
    host = urlsplit(request.build_absolute_uri("/")).hostname
    if host == webauthn.rp_id():
        return None
    why = f"Passkeys belong to the name {webauthn.rp_id()}, and do not work at {host}."
    return WrongAddress(why, origin(request) + request.get_full_path())


def answer(request: HttpRequest, field: str = "signature") -> Answer | None:
    sent = request.POST.get(field)
    return Answer(sent, origin(request)) if sent else None


def to_sign(keys: Sequence[Passkey], challenge: bytes) -> str:
    """The value of `data-signs`, for a button whose form is signed when it is pressed."""
    return json.dumps(webauthn.signing_options(keys, challenge))
