"""Sessions: how their rows are protected, and the two ways in which they end early.

Django stores a session under its cookie, and signs the data alone. Whoever reads the table could
use the cookie, and whoever writes to it could copy the data to another cookie or extend its life.
Here the row's key is a keyed hash of the cookie, and the signature covers that key and the expiry.
"""

from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.backends import db
from django.contrib.sessions.models import Session
from django.core import signing
from django.utils import timezone

from ledger.format import facts as f
from ledger.models import Account
from ledger.store import keyfile, system_chain, writer


def row_key(cookie: str) -> str:
    return keyfile.keys().mac("session", cookie.encode(errors="replace")).hex()[:40]


def make_row(cookie: str, data: dict[str, Any], expiry: datetime) -> Session:
    key = row_key(cookie)
    signed = signing.dumps(data, salt=_salt(key, expiry), compress=True)
    return Session(session_key=key, session_data=signed, expire_date=expiry)


def data_of(row: Session) -> dict[str, Any] | None:
    """The session's data, or None if the row was forged or altered."""
    try:
        data: dict[str, Any] = signing.loads(
            row.session_data, salt=_salt(row.session_key, row.expire_date)
        )
    except signing.BadSignature:
        return None
    return data


def _salt(key: str, expiry: datetime) -> str:
    return f"session {key} {int(expiry.timestamp())}"


class SessionStore(db.SessionStore):
    """Django finds it by this name, through `SESSION_ENGINE`."""

    def load(self) -> dict[str, Any]:
        live = Session.objects.filter(expire_date__gt=timezone.now())
        row = live.filter(session_key=row_key(self.session_key or "")).first()
        data = data_of(row) if row else None
        if data is None:
            self._session_key = None
        return data or {}

    def create_model_instance(self, data: dict[str, Any]) -> Session:
        cookie = self._get_or_create_session_key()  # type: ignore[attr-defined]
        return make_row(cookie, data, self.get_expiry_date())

    def exists(self, session_key: str) -> bool:
        return super().exists(row_key(session_key))

    def delete(self, session_key: str | None = None) -> None:
        if cookie := session_key or self.session_key:
            super().delete(row_key(cookie))


def end_all(actor: str, account: Account) -> None:
    """End the account's sessions and its password link. The caller holds `chain_lock`."""
    known = system_chain.current().accounts.get(account.id)
    account.generation = (known.generation if known else 0) + 1
    account.save(update_fields=["generation"])
    writer.record(actor, f.SessionsEnded(account=account.id, generation=account.generation))


def record_sign_out(account: Account, cookie: str) -> None:
    """Record that the session has ended. Deleting its row is not enough: it could be put back."""
    until = timezone.now() + timedelta(seconds=settings.SESSION_COOKIE_AGE)
    ended = f.SignedOut(account=account.id, session=row_key(cookie), until=until)
    writer.record(account.actor_id, ended)
