"""Reads the variables for checkpoints and checks. One that cannot be used stops start-up."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from console.notifications import addresses
from console.notifications.errors import Undelivered
from ledger.errors import StartupError

_SECRET = re.compile(r"whsec_(?:[A-Za-z0-9+/]{4}){7,}(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")


@dataclass(frozen=True)
class Audit:
    folder: Path | None
    url: str | None = field(repr=False)
    secret: str = field(repr=False)
    verify_every: timedelta | None


def read(variables: Mapping[str, str] = os.environ) -> Audit:
    def get(name: str) -> str:
        return variables.get(f"COUNTERFOIL_{name}", "").strip()

    url, secret = get("CHECKPOINT_URL"), get("CHECKPOINT_SECRET")
    if url:
        _check_webhook(url, secret)
    return Audit(
        _folder(get("CHECKPOINT_FOLDER")), url or None, secret, _every(get("VERIFY_HOURS"))
    )


def _folder(text: str) -> Path | None:
    if text and not Path(text).is_absolute():
        raise StartupError(
            f"COUNTERFOIL_CHECKPOINT_FOLDER is {text!r}. Give the folder's full path, so that "
            "every process finds the same one."
        )
    return Path(text) if text else None


def _check_webhook(url: str, secret: str) -> None:
    try:
        addresses.parse(url)
    except Undelivered as fault:
        raise StartupError(f"COUNTERFOIL_CHECKPOINT_URL cannot be used. {fault}") from None
    if not _SECRET.fullmatch(secret):
        raise StartupError(
            "COUNTERFOIL_CHECKPOINT_URL needs COUNTERFOIL_CHECKPOINT_SECRET, which signs each "
            "request. Make one with: echo whsec_$(openssl rand -base64 32)"
        )


def _every(text: str) -> timedelta | None:
    if not re.fullmatch(r"[0-9]{0,4}", text):
        raise StartupError(
            f"COUNTERFOIL_VERIFY_HOURS is {text!r}. Give the whole number of hours between checks "
            "of the ledger, up to 9999, or 0 for none."
        )
    return timedelta(hours=int(text or 24)) or None


AUDIT = read()
