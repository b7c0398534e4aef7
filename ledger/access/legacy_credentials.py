"""Binds the credentials of a ledger whose events have no digests to the system chain, once.

Only a row that the chain accounts for is adopted. The chain cannot say whether the hash in such a
row is the first that it had, except that two accounts never have the same one.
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
    """Safe to repeat. A second adoption would bless whatever had been written since the first."""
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
    """Each is salted, so one that appears twice was copied, and nothing says in which direction."""
    counts = Counter(values.values())
    return {id: value for id, value in values.items() if counts[value] == 1}


def _factors(type: str, secret: str) -> dict[UUID, Any]:
    rows = Authenticator.objects.filter(type=type).values_list("user", "data")
    data = {id: held for id, held in rows if isinstance(held, dict) and secret in held}
    return {id: data[id] for id in _unique({id: str(held[secret]) for id, held in data.items()})}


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
    for row in rows:
        cookie = row.session_key
        row.delete()
        try:
            data = signing.loads(
                row.session_data,
                salt=plain.key_salt,
                max_age=settings.SESSION_COOKIE_AGE,
            )
        except signing.BadSignature:
            continue
        # The row's own expiry was not signed, so it may shorten the session but not extend it.
        longest = plain.get_expiry_date(expiry=data.get("_session_expiry"))
        expiry = min(row.expire_date, longest)
        if copies[row.session_data] == 1 and expiry > timezone.now():
            sessions.make_row(cookie, data, expiry).save()
