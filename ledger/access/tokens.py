"""API tokens. A secret is handed out once, and only its hash is kept."""

import hashlib
import secrets
from dataclasses import dataclass, replace
from datetime import timedelta
from uuid import UUID

from django.db.models import QuerySet

from ledger.access import integrity
from ledger.access.actors import Actor, May, with_roles
from ledger.access.transactions import administering, chain_lock
from ledger.errors import Conflict, Invalid, not_found
from ledger.format import facts as f
from ledger.models import Account, Token
from ledger.store import clock, system_chain, writer
from ledger.store.draft import text
from ledger.store.queries import roles as role_queries

MOST_DAYS = 3650
PROVIDER_DAYS = 30
"""How long a token of a single sign-on account lasts, unless another number of days is given.

The provider is asked only at sign-in, so nothing else would end the tokens of someone who has left.
"""
LONGEST_LABEL = 100
USE_PRECISION = timedelta(minutes=1)
"""A token's last use is written at most this often."""


def add_token(
    actor: Actor,
    account: Account,
    label: str = "",
    days: int | None = None,
    person: Account | None = None,
) -> str:
    """`person` is whoever will use it. They cannot approve the MCP calls that are made with it."""
    with administering(actor):
        return _issue(actor, account, label, days, person)


def add_own_token(actor: Actor, label: str, days: int | None) -> str:
    """Issue a token to the actor. The API must not offer this, or a token could renew itself."""
    assert actor.account
    with chain_lock():
        return _issue(actor, Account.objects.get(id=actor.account), label, days)


def _issue(
    actor: Actor, account: Account, label: str, days: int | None, person: Account | None = None
) -> str:
    label = label.strip()
    if len(label) > LONGEST_LABEL or not label.isprintable():
        message = f"A label is one line of up to {LONGEST_LABEL} visible characters."
        raise Invalid("invalid_label", message)
    if days is not None and not 1 <= days <= MOST_DAYS:
        raise Invalid("invalid_expiry", f"A token lasts from 1 to {MOST_DAYS} days, or for ever.")
    account.require_active()
    if integrity.require_account(account).identity and days is None:
        days = PROVIDER_DAYS
    secret = f"cft_{secrets.token_urlsafe(32)}"
    expiry = None if days is None else clock.now() + timedelta(days=days)
    token = Token.objects.create(
        account=account, hash=_hash(secret), label=label, expires_at=expiry
    )
    created = f.TokenCreated(
        account=account.id,
        token=token.id,
        expires_at=expiry,
        digest=integrity.digest(token.hash),
        person=person.id if person else None,
    )
    writer.record(actor.id, created, label=text(label))
    return secret


def visible(actor: Actor) -> QuerySet[Token]:
    """An admin sees every token. Anyone else sees their own."""
    rows = Token.objects.select_related("account").order_by("-created_at")
    return rows if actor.may(May.ADMINISTER) else rows.filter(account=actor.account)


def get(actor: Actor, id: UUID) -> Token:
    token = visible(actor).filter(id=id).first()
    if token is None:
        raise not_found("token", id)
    return token


def revoke_token(actor: Actor, id: UUID) -> None:
    with chain_lock():
        token = get(actor, id)
        if token.revoked_at and id not in system_chain.current().tokens:
            raise Conflict("unchanged", "That token is revoked already.")
        Token.objects.filter(id=id).update(revoked_at=clock.now())
        writer.record(actor.id, f.TokenRevoked(account=token.account_id, token=id))


def with_secret(secret: str) -> Token | None:
    return Token.objects.select_related("account").filter(hash=_hash(secret)).first()


@dataclass(frozen=True)
class Bearer:
    """Whoever sent a valid token. It is the `request.user` of the API."""

    name: str
    actor: Actor
    is_authenticated = True


def accept(secret: str) -> Bearer | None:
    """The account that has this secret, with its roles, if the token is valid now.

    Nothing is remembered between requests, so a token or a role ends as soon as it is revoked.
    """
    if (found := role_queries.of_token(_hash(secret))) is None:
        return None
    (token, name, roles), now, state = found, clock.now(), system_chain.current()
    if token.status_at(now) != "active" or not integrity.token_is_valid(token, state):
        return None
    if token.last_used_at is None or now - token.last_used_at >= USE_PRECISION:
        Token.objects.filter(id=token.id).update(last_used_at=now)
    return Bearer(name, replace(with_roles(roles, state), token=token.id, system=state))


def _hash(secret: str) -> str:
    # The secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode("utf-8", "replace")).hexdigest()
