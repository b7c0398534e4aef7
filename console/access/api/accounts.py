"""Accounts, their own roles, and what signing in requires."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal
from uuid import UUID

from django.db.models import prefetch_related_objects
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.access.api.roles import Grant, GrantChange
from console.http.api.inputs import Body, referenced_by
from console.http.api.outputs import Output, created, page_link
from console.http.api.pagination import Page, PageQuery
from console.http.api.viewsets import ApiViewSet
from ledger import models
from ledger.access import accounts, grants, groups, passkeys, passwords, totp
from ledger.access.actors import Actor, May
from ledger.errors import Invalid


class Account(Output):
    id: UUID
    name: str
    email: str
    status: Literal["active", "deactivated"]
    single_sign_on: bool
    totp: bool
    """Whether it has an authenticator app."""
    can_sign: bool
    """Whether it has a passkey with which to sign votes."""
    groups: list[str]
    grants: list[Grant]
    """Its own, without those of its groups."""
    last_sign_in_at: datetime | None
    created_at: datetime


class NewAccount(Body):
    name: str
    email: str = ""
    roles: list[str] = []
    agents: list[str] | None = None
    """The agents that it holds those roles on. Null means every agent."""
    groups: list[str] = []


class AccountChanges(Body):
    email: str
    """Empty removes it."""


class AccountQuery(PageQuery):
    status: Literal["active", "deactivated"] | None = None
    group: str | None = None
    """Only the members of this group."""


class PasswordLink(Output):
    url: str
    """It works once, for 3 days."""


class SignIn(Output):
    totp_required: bool


class SignInChanges(Body):
    totp_required: bool


class AccountViewSet(ApiViewSet):
    ordering = ["username"]

    @extend_schema("list_accounts", responses=Page[Account])
    def list(self, request: Request, query: AccountQuery) -> Response:
        """List accounts, by name"""
        matching = accounts.visible(self.actor)
        if query.status:
            matching = matching.filter(is_active=query.status == "active")
        if query.group is not None:
            with referenced_by("parameter", "group"):
                matching = matching.filter(groups=groups.find(self.actor, query.group))
        rows = self.paginate_queryset(matching)
        return self.get_paginated_response(_accounts(rows))

    @extend_schema("add_account", responses=Account)
    def create(self, request: Request, body: NewAccount) -> Response:
        """Add an account

        It has no password until it uses a password link.
        """
        self.actor.require(May.ADMINISTER)
        if body.agents == []:
            message = 'The field "agents" is empty. Name an agent, or send null for every agent.'
            raise Invalid("invalid_field", message)
        with referenced_by("field", "groups"):
            for name in body.groups:
                groups.find(self.actor, name)
        agents = body.agents or ()
        new = accounts.add(
            self.actor, body.name, body.roles, agents, email=body.email, groups=body.groups
        )
        return created(request, _accounts([new])[0], f"{request.path}/{new.id}")

    @extend_schema("get_account", responses=Account)
    def retrieve(self, request: Request, id: UUID) -> Response:
        """Get an account"""
        return Response(account_output(self.actor, id))

    @extend_schema("change_account", responses=Account)
    def partial_update(self, request: Request, id: UUID, body: AccountChanges) -> Response:
        """Change an account's email address"""
        accounts.set_email(self.actor, accounts.get(self.actor, id), body.email)
        return self.retrieve(request, id)

    @extend_schema("grant_to_account", responses=Account)
    @action(["post"], detail=True)
    def grant(self, request: Request, id: UUID, body: GrantChange) -> Response:
        """Give an account a role"""
        grants.grant(self.actor, accounts.get(self.actor, id), body.role, body.agent)
        return self.retrieve(request, id)

    @extend_schema("revoke_from_account", responses=Account)
    @action(["post"], detail=True)
    def revoke(self, request: Request, id: UUID, body: GrantChange) -> Response:
        """Revoke one of an account's own grants"""
        grants.revoke(self.actor, accounts.get(self.actor, id), body.role, body.agent)
        return self.retrieve(request, id)

    @extend_schema("deactivate_account", responses=Account)
    @action(["post"], detail=True)
    def deactivate(self, request: Request, id: UUID) -> Response:
        """Deactivate an account, and end its sessions, links and tokens"""
        accounts.deactivate(self.actor, accounts.get(self.actor, id))
        return self.retrieve(request, id)

    @extend_schema("reactivate_account", responses=Account)
    @action(["post"], detail=True)
    def reactivate(self, request: Request, id: UUID) -> Response:
        """Reactivate an account"""
        accounts.reactivate(self.actor, accounts.get(self.actor, id))
        return self.retrieve(request, id)

    @extend_schema("issue_password_link", responses=PasswordLink)
    @action(["post"], detail=True, url_path="password-link")
    def password_link(self, request: Request, id: UUID) -> Response:
        """Make a link that sets an account's password"""
        path = passwords.password_link(self.actor, accounts.get(self.actor, id))
        return Response(PasswordLink(url=page_link(request, path)))

    @extend_schema("reset_totp", responses=Account)
    @action(["post"], detail=True, url_path="reset-totp")
    def reset_totp(self, request: Request, id: UUID) -> Response:
        """Remove an account's authenticator app, and sign it out"""
        totp.reset(self.actor, accounts.get(self.actor, id))
        return self.retrieve(request, id)

    @extend_schema("reset_passkeys", responses=Account)
    @action(["post"], detail=True, url_path="reset-passkeys")
    def reset_passkeys(self, request: Request, id: UUID) -> Response:
        """Remove an account's passkeys, and sign it out

        Auditors see its next passkey as an exception, with who removed these.
        """
        passkeys.reset(self.actor, accounts.get(self.actor, id))
        return self.retrieve(request, id)


class SignInViewSet(ApiViewSet):
    @extend_schema("get_sign_in", responses=SignIn)
    @action(detail=False, url_path="sign-in")
    def get_sign_in(self, request: Request) -> Response:
        """Get what signing in requires"""
        self.actor.require(May.ADMINISTER)
        return Response(SignIn(totp_required=totp.is_required()))

    @extend_schema("change_sign_in", responses=SignIn)
    @get_sign_in.mapping.patch
    def change_sign_in(self, request: Request, body: SignInChanges) -> Response:
        """Require an authenticator app of every account, or stop requiring it"""
        totp.require(self.actor, body.totp_required)
        return self.get_sign_in(request)


def account_output(actor: Actor, id: UUID) -> Account:
    return _accounts([accounts.get(actor, id)])[0]


def _accounts(rows: Sequence[models.Account]) -> list[Account]:
    prefetch_related_objects(rows, "groups")
    protected, holders = totp.enabled_among(rows), passkeys.holders()
    return [
        Account.of(
            row,
            name=row.username,
            status="active" if row.is_active else "deactivated",
            single_sign_on=bool(row.identity),
            totp=row.id in protected,
            can_sign=row.actor_id in holders,
            groups=sorted(group.name for group in row.groups.all()),
            grants=held,
            last_sign_in_at=row.last_login,
            created_at=row.date_joined,
        )
        for row, held in grants.grants_of_many(rows).items()
    ]
