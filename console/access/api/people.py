"""Accounts, and how they sign in. All of it is for admins."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal
from uuid import UUID

from django.db.models import prefetch_related_objects
from django.http import HttpRequest

from console.access.api.roles import Grant, GrantChange
from console.http.api import inputs, lists
from console.http.api.inputs import Body
from console.http.api.lists import Page
from console.http.api.outputs import Created, Output, absolute
from ledger import models
from ledger.access import accounts, grants, groups, passwords, totp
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


class AccountFilters(lists.Paging):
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


def list_accounts(request: HttpRequest, actor: Actor, query: AccountFilters) -> Page[Account]:
    """List accounts, by name"""
    matching = accounts.visible(actor)
    if query.status:
        matching = matching.filter(is_active=query.status == "active")
    if query.group is not None:
        matching = matching.filter(groups=inputs.referred("group", groups.find, actor, query.group))
    rows, next = lists.page(request, matching, query, order=["username"])
    return Page[Account](results=_describe(rows), next=next)


def add_account(request: HttpRequest, actor: Actor, body: NewAccount) -> Created[Account]:
    """Add an account

    It has no password until it uses a password link.
    """
    actor.require(May.ADMINISTER)
    if body.agents == []:
        message = 'The field "agents" is empty. Name an agent, or send null for every agent.'
        raise Invalid("invalid_field", message)
    for name in body.groups:
        inputs.referred("groups", groups.find, actor, name, kind="field")
    agents = body.agents or ()
    new = accounts.add(actor, body.name, body.roles, agents, email=body.email, groups=body.groups)
    return Created(_describe([new])[0], absolute(request, f"{request.path}/{new.id}"))


def get_account(actor: Actor, id: UUID) -> Account:
    """Get an account"""
    return _describe([accounts.get(actor, id)])[0]


def change_account(actor: Actor, id: UUID, body: AccountChanges) -> Account:
    """Change an account's email address"""
    accounts.set_email(actor, accounts.get(actor, id), body.email)
    return get_account(actor, id)


def grant_to_account(actor: Actor, id: UUID, body: GrantChange) -> Account:
    """Give an account a role"""
    grants.grant(actor, accounts.get(actor, id), body.role, body.agent)
    return get_account(actor, id)


def revoke_from_account(actor: Actor, id: UUID, body: GrantChange) -> Account:
    """Revoke one of an account's own grants"""
    grants.revoke(actor, accounts.get(actor, id), body.role, body.agent)
    return get_account(actor, id)


def deactivate_account(actor: Actor, id: UUID) -> Account:
    """Deactivate an account, and end its sessions, links and tokens"""
    accounts.deactivate(actor, accounts.get(actor, id))
    return get_account(actor, id)


def reactivate_account(actor: Actor, id: UUID) -> Account:
    """Reactivate an account"""
    accounts.reactivate(actor, accounts.get(actor, id))
    return get_account(actor, id)


def issue_password_link(request: HttpRequest, actor: Actor, id: UUID) -> PasswordLink:
    """Make a link that sets an account's password"""
    path = passwords.password_link(actor, accounts.get(actor, id))
    return PasswordLink(url=absolute(request, path))


def reset_totp(actor: Actor, id: UUID) -> Account:
    """Remove an account's authenticator app, and sign it out"""
    totp.reset(actor, accounts.get(actor, id))
    return get_account(actor, id)


def get_sign_in(actor: Actor) -> SignIn:
    """Get what signing in requires"""
    actor.require(May.ADMINISTER)
    return SignIn(totp_required=totp.is_required())


def change_sign_in(actor: Actor, body: SignInChanges) -> SignIn:
    """Require an authenticator app of every account, or stop requiring it"""
    totp.require(actor, body.totp_required)
    return get_sign_in(actor)


def _describe(rows: Sequence[models.Account]) -> list[Account]:
    prefetch_related_objects(rows, "groups")
    protected = totp.enabled_among(rows)
    return [
        Account(
            id=row.id,
            name=row.username,
            email=row.email,
            status="active" if row.is_active else "deactivated",
            single_sign_on=bool(row.identity),
            totp=row.id in protected,
            groups=sorted(group.name for group in row.groups.all()),
            grants=[Grant.model_validate(grant) for grant in held],
            last_sign_in_at=row.last_login,
            created_at=row.date_joined,
        )
        for row, held in grants.grants_of_many(rows).items()
    ]
