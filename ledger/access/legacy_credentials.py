"""An upgrade step for ledgers from the first release, whose events hold no credential digests.

One `credentials.adopted` event records the digest of each row that an earlier event created. The
chain cannot show whether such a row was altered since, except that a copied secret appears twice.
"""

import logging
from collections import Counter
from collections.abc import Mapping
from datetime import timedelta
from typing import Any
from uuid import UUID

from allauth.mfa.models import Authenticator
from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore as PlainStore
from django.contrib.sessions.models import Session
from django.core import signing
from django.utils import timezone

from ledger.access import integrity, sessions, tokens
from ledger.access.actors import COMMAND_LINE
from ledger.access.transactions import chain_lock
from ledger.format import facts as f
from ledger.format.system_state import UNBOUND, SystemState
from ledger.models import Account, Token
from ledger.store import clock, reading, system_chain, writer

log = logging.getLogger(__name__)


def bind_to_chain() -> None:
    """Record the digests, only once. A second run would accept rows forged since the first."""
    with chain_lock():
        state = system_chain.current()
        if state.adopted or all(account.bound for account in state.accounts.values()):
            return
        if state.lost:
            log.warning(
                "Event %s of the system chain cannot be read, so credentials from earlier releases "
                "may not work. Put it back or run `counterfoil rebuild`, and then migrate again.",
                state.lost.seq,
            )
            return
        adopted = f.CredentialsAdopted(accounts=_accounts(state), tokens=_tokens(state))
        writer.record(COMMAND_LINE.id, adopted)
        _move_sessions()


def _accounts(state: SystemState) -> tuple[f.AdoptedAccount, ...]:
    rows = list(Account.objects.filter(id__in=state.accounts).order_by("id"))
    passwords = _unique({row.id: row.password for row in rows if row.has_usable_password()})
    apps = _factors(Authenticator.Type.TOTP, "secret")
    codes = _factors(Authenticator.Type.RECOVERY_CODES, "seed")
    # Each of these ended the account's sessions, so its generation cannot be lower than this.
    endings = reading.system_events([f.AccountDeactivated.TYPE, f.TotpEnabled.TYPE])
    least = Counter(e.facts.account for e in endings if isinstance(e.facts, f.AccountFacts))
    adopted = []
    for row in rows:
        known = state.accounts[row.id]
        generation = max(row.generation, least[row.id], known.generation)
        Account.objects.filter(id=row.id).update(generation=generation)
        adopted.append(
            f.AdoptedAccount(
                account=row.id,
                generation=generation,
                password=_digest(known.password, passwords.get(row.id)),
                app=_digest(known.app, apps.get(row.id)),
                codes=_digest(known.codes, codes.get(row.id)),
            )
        )
    return tuple(adopted)


def _digest(known: str | None, stored: Any) -> str | None:
    return integrity.digest(stored) if known == UNBOUND and stored is not None else None


def _unique(values: Mapping[UUID, str]) -> dict[UUID, str]:
    """Drop values that appear twice. They are salted, so one is a copy, but which is unknown."""
    counts = Counter(values.values())
    return {id: value for id, value in values.items() if counts[value] == 1}


def _factors(type: str, secret: str) -> dict[UUID, Any]:
    rows = Authenticator.objects.filter(type=type).values_list("user", "data")
    stored = {id: data for id, data in rows if isinstance(data, dict) and secret in data}
    secrets = _unique({id: str(data[secret]) for id, data in stored.items()})
    return {id: stored[id] for id in secrets}


def _tokens(state: SystemState) -> tuple[f.AdoptedToken, ...]:
    adopted = []
    for row in Token.objects.filter(id__in=state.tokens).order_by("id"):
        known = state.tokens[row.id]
        if known.digest != UNBOUND or known.account != row.account_id:
            continue
        expiry = known.expires_at
        if expiry is None and state.accounts[known.account].identity:
            expiry = clock.now() + timedelta(days=tokens.PROVIDER_DAYS)
            Token.objects.filter(id=row.id, expires_at=None).update(expires_at=expiry)
        digest = integrity.digest(row.hash)
        adopted.append(f.AdoptedToken(token=row.id, digest=digest, expires_at=expiry))
    return tuple(adopted)


def _move_sessions() -> None:
    """Rewrite the rows that Django's own store made. Data that appears twice was copied."""
    rows = [row for row in Session.objects.all() if sessions.data_of(row) is None]
    copies, plain = Counter(row.session_data for row in rows), PlainStore()
    max_age = settings.SESSION_COOKIE_AGE
    for row in rows:
        cookie = row.session_key
        row.delete()
        try:
            data = signing.loads(row.session_data, salt=plain.key_salt, max_age=max_age)
        except signing.BadSignature:
            continue
        # The row's own expiry was not signed, so it may shorten the session but not extend it.
        longest = plain.get_expiry_date(expiry=data.get("_session_expiry"))
        expiry = min(row.expire_date, longest)
        if copies[row.session_data] == 1 and expiry > timezone.now():
            sessions.make_row(cookie, data, expiry).save()
