"""API tokens."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api.inputs import Body, referenced_by
from console.http.api.outputs import Output, created
from console.http.api.pagination import Page, PageQuery
from console.http.api.viewsets import ApiViewSet
from ledger import models
from ledger.access import accounts, tokens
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
    person: UUID | None = Field(None, strict=False)
    """Who will use it, and so cannot approve its MCP calls. By default, whoever makes it."""


class TokenQuery(PageQuery):
    account: UUID | None = None
    """Only those of this account. For admins."""


class TokenViewSet(ApiViewSet):
    @extend_schema("list_tokens", responses=Page[Token])
    def list(self, request: Request, query: TokenQuery) -> Response:
        """List tokens, newest first"""
        matching = tokens.visible(self.actor)
        if query.account:
            with referenced_by("parameter", "account"):
                matching = matching.filter(account=accounts.get(self.actor, query.account))
        rows = self.paginate_queryset(matching)
        return self.get_paginated_response([_token(row) for row in rows])

    @extend_schema("add_token", responses=TokenWithSecret)
    def create(self, request: Request, body: NewToken) -> Response:
        """Make a token for an account

        Only an admin may, or any token could outlive its expiry by making another.
        """
        with referenced_by("field", "account"):
            owner = accounts.get(self.actor, body.account)
        with referenced_by("field", "person"):
            person = accounts.get(self.actor, body.person) if body.person else None
        secret = tokens.add_token(self.actor, owner, body.label, body.days, person)
        made = tokens.with_secret(secret)
        assert made
        token = TokenWithSecret.of(_token(made), secret=secret)
        return created(request, token, f"{request.path}/{token.id}")

    @extend_schema("get_token", responses=Token)
    def retrieve(self, request: Request, id: UUID) -> Response:
        """Get a token"""
        return Response(_token(tokens.get(self.actor, id)))

    @extend_schema("revoke_token", responses=Token)
    @action(["post"], detail=True)
    def revoke(self, request: Request, id: UUID) -> Response:
        """Revoke a token"""
        tokens.revoke_token(self.actor, id)
        return self.retrieve(request, id)


def _token(row: models.Token) -> Token:
    return Token.of(row, account=row.account_id, status=row.status_at(clock.now()))
