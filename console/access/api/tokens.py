"""API tokens. Anyone sees and revokes their own; an admin, everyone's."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from django.http import HttpRequest
from pydantic import Field

from console.http.api import inputs, lists
from console.http.api.inputs import Body
from console.http.api.lists import Page
from console.http.api.outputs import Created, Output, absolute
from ledger import models
from ledger.access import accounts, tokens
from ledger.access.actors import Actor
from ledger.store import clock


class Token(Output):
    id: UUID
    account: UUID
    label: str
    status: Literal["active", "expired", "revoked"]
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None
    """To within a minute."""
    revoked_at: datetime | None


class TokenWithSecret(Token):
    secret: str
    """It is never shown again."""


class NewToken(Body):
    account: UUID = Field(strict=False)
    label: str = ""
    days: int | None = None
    """How long it lasts. Null means for ever, or 30 days for a single sign-on account."""


class TokenFilters(lists.Paging):
    account: UUID | None = None
    """Only those of this account. For admins."""


def list_tokens(request: HttpRequest, actor: Actor, query: TokenFilters) -> Page[Token]:
    """List tokens, newest first"""
    matching = tokens.visible(actor)
    if query.account:
        owner = inputs.referred("account", accounts.get, actor, query.account)
        matching = matching.filter(account=owner)
    rows, next = lists.page(request, matching, query)
    return Page[Token](results=[_present(row) for row in rows], next=next)


def add_token(request: HttpRequest, actor: Actor, body: NewToken) -> Created[TokenWithSecret]:
    """Make a token for an account

    Only an admin may, or any token could outlive its expiry by making another.
    """
    owner = inputs.referred("account", accounts.get, actor, body.account, kind="field")
    secret = tokens.add_token(actor, owner, body.label, body.days)
    made = tokens.with_secret(secret)
    assert made
    token = TokenWithSecret(**dict(_present(made)), secret=secret)
    return Created(token, absolute(request, f"{request.path}/{token.id}"))


def get_token(actor: Actor, id: UUID) -> Token:
    """Get a token"""
    return _present(tokens.get(actor, id))


def revoke_token(actor: Actor, id: UUID) -> Token:
    """Revoke a token"""
    tokens.revoke_token(actor, id)
    return get_token(actor, id)


def _present(row: models.Token) -> Token:
    return Token.model_validate(
        vars(row) | {"account": row.account_id, "status": row.status_at(clock.now())}
    )
