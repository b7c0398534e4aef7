"""Accounts, groups, their roles, and API tokens. Most of these routes are for admins."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from django.contrib.auth import models as auth
from django.db.models import prefetch_related_objects
from drf_spectacular.utils import extend_schema
from pydantic import AwareDatetime, BeforeValidator, Field
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from approvals import group_deletion
from console.http.api.inputs import Body, Parameters, referenced_by
from console.http.api.outputs import Output, absolute, created
from console.http.api.pagination import Page, PageQuery, page
from console.http.api.viewsets import ApiRouter, ApiViewSet
from ledger import models
from ledger.access import accounts, grants, groups, passwords, role_history, tokens, totp
from ledger.access.actors import EVERY_AGENT, Actor, May
from ledger.errors import Invalid
from ledger.store import clock


class Grant(Output):
    role: str
    agent: str | None
    """Null means every agent."""


class GrantChange(Body):
    role: str
    """viewer, approver, operator, auditor, admin or service."""
    agent: str | None
    """Null means every agent, so it must be given."""


class Me(Output):
    id: UUID
    name: str
    groups: list[str]
    grants: list[Grant]
    """Its own and those of its groups."""


class HeldRole(Grant):
    account: UUID
    name: str
    group: str | None
    """The group that it comes through, or null for the account's own grant."""


class RoleQuery(Parameters):
    # Without `fromisoformat`, pydantic would read a bare year as seconds since 1970.
    at: Annotated[AwareDatetime, BeforeValidator(datetime.fromisoformat)] | None = None
    """A time with its zone, such as 2026-03-31T17:00:00Z. By default, now."""


class Account(Output):
    id: UUID
    name: str
    email: str
    status: Literal["active", "deactivated"]
    single_sign_on: bool
    totp: bool
    """Whether it has an authenticator app."""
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


class Group(Output):
    """Its members are at /accounts?group=NAME."""

    name: str
    grants: list[Grant]


class NewGroup(Body):
    name: str
    """Policy names the group by it, so it never changes."""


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


class TokenQuery(PageQuery):
    account: UUID | None = None
    """Only those of this account. For admins."""


class RoleViewSet(ApiViewSet):
    @extend_schema("get_me", responses=Me)
    @action(detail=False)
    def me(self, request: Request) -> Response:
        """Get this token's account and roles"""
        actor = self.actor
        assert actor.account
        roles = [
            Grant(role=role, agent=None if agent == EVERY_AGENT else agent)
            for role, agents in sorted(actor.grants.items())
            for agent in sorted(agents)
        ]
        name = accounts.names([actor.id])[actor.id]
        return Response(Me(id=actor.account, name=name, groups=sorted(actor.groups), grants=roles))

    @extend_schema("list_roles", responses=Page[HeldRole])
    @action(detail=False)
    def roles(self, request: Request, query: RoleQuery) -> Response:
        """List who held which role at a time

        It is worked out from the system chain, and comes as one page, by account name.
        """
        held = role_history.at(self.actor, query.at)
        return page([HeldRole.model_validate(row) for row in held])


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
        return Response(_account(self.actor, id))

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
        return Response(PasswordLink(url=absolute(request, path)))

    @extend_schema("reset_totp", responses=Account)
    @action(["post"], detail=True, url_path="reset-totp")
    def reset_totp(self, request: Request, id: UUID) -> Response:
        """Remove an account's authenticator app, and sign it out"""
        totp.reset(self.actor, accounts.get(self.actor, id))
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


class GroupViewSet(ApiViewSet):
    lookup_field = "name"
    ordering = ["name"]

    @extend_schema("list_groups", responses=Page[Group])
    def list(self, request: Request, query: PageQuery) -> Response:
        """List groups, by name"""
        rows = self.paginate_queryset(groups.visible(self.actor))
        return self.get_paginated_response(_groups(rows))

    @extend_schema("add_group", responses=Group)
    def create(self, request: Request, body: NewGroup) -> Response:
        """Add a group"""
        [group] = _groups([groups.add(self.actor, body.name)])
        return created(request, group, f"{request.path}/{group.name}")

    @extend_schema("get_group", responses=Group)
    def retrieve(self, request: Request, name: str) -> Response:
        """Get a group"""
        return Response(_groups([groups.find(self.actor, name)])[0])

    @extend_schema("remove_group", responses={200: Group})
    def destroy(self, request: Request, name: str) -> Response:
        """Delete a group that neither the policy nor a pending approval names"""
        reply = self.retrieve(request, name)
        group_deletion.delete(self.actor, name)
        return reply

    @extend_schema("grant_to_group", responses=Group)
    @action(["post"], detail=True)
    def grant(self, request: Request, name: str, body: GrantChange) -> Response:
        """Give a group a role"""
        grants.grant(self.actor, groups.find(self.actor, name), body.role, body.agent)
        return self.retrieve(request, name)

    @extend_schema("revoke_from_group", responses=Group)
    @action(["post"], detail=True)
    def revoke(self, request: Request, name: str, body: GrantChange) -> Response:
        """Revoke one of a group's grants"""
        grants.revoke(self.actor, groups.find(self.actor, name), body.role, body.agent)
        return self.retrieve(request, name)

    @extend_schema("add_member", responses=Account)
    @action(["put"], detail=True, url_path="members/<id>")
    def add_member(self, request: Request, name: str, id: UUID) -> Response:
        """Put an account in a group"""
        groups.add_member(self.actor, groups.find(self.actor, name), accounts.get(self.actor, id))
        return Response(_account(self.actor, id))

    @extend_schema("remove_member", responses={200: Account})
    @add_member.mapping.delete
    def remove_member(self, request: Request, name: str, id: UUID) -> Response:
        """Take an account out of a group"""
        group = groups.find(self.actor, name)
        groups.remove_member(self.actor, group, accounts.get(self.actor, id))
        return Response(_account(self.actor, id))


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
        secret = tokens.add_token(self.actor, owner, body.label, body.days)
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


def _account(actor: Actor, id: UUID) -> Account:
    return _accounts([accounts.get(actor, id)])[0]


def _accounts(rows: Sequence[models.Account]) -> list[Account]:
    prefetch_related_objects(rows, "groups")
    protected = totp.enabled_among(rows)
    return [
        Account.of(
            row,
            name=row.username,
            status="active" if row.is_active else "deactivated",
            single_sign_on=bool(row.identity),
            totp=row.id in protected,
            groups=sorted(group.name for group in row.groups.all()),
            grants=held,
            last_sign_in_at=row.last_login,
            created_at=row.date_joined,
        )
        for row, held in grants.grants_of_many(rows).items()
    ]


def _groups(rows: Sequence[auth.Group]) -> list[Group]:
    return [Group.of(row, grants=held) for row, held in grants.grants_of_many(rows).items()]


def _token(row: models.Token) -> Token:
    return Token.of(row, account=row.account_id, status=row.status_at(clock.now()))


router = ApiRouter()
router.register("", RoleViewSet)
router.register("", SignInViewSet)
router.register("accounts", AccountViewSet)
router.register("groups", GroupViewSet)
router.register("tokens", TokenViewSet)
