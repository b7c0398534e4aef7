"""Groups, their roles and their members. All of it is for admins."""

from collections.abc import Sequence
from uuid import UUID

from django.contrib.auth import models
from django.http import HttpRequest

from approvals import group_deletion
from console.access.api.people import Account, get_account
from console.access.api.roles import Grant, GrantChange
from console.http.api import lists
from console.http.api.inputs import Body
from console.http.api.lists import Page
from console.http.api.outputs import Created, Output, absolute
from ledger.access import accounts, grants, groups
from ledger.access.actors import Actor


class Group(Output):
    """Its members are at /accounts?group=NAME."""

    name: str
    grants: list[Grant]


class NewGroup(Body):
    name: str
    """Policy names the group by it, so it never changes."""


def list_groups(request: HttpRequest, actor: Actor, query: lists.Paging) -> Page[Group]:
    """List groups, by name"""
    rows, next = lists.page(request, groups.visible(actor), query, order=["name"])
    return Page[Group](results=_describe(rows), next=next)


def add_group(request: HttpRequest, actor: Actor, body: NewGroup) -> Created[Group]:
    """Add a group"""
    [group] = _describe([groups.add(actor, body.name)])
    return Created(group, absolute(request, f"{request.path}/{group.name}"))


def get_group(actor: Actor, name: str) -> Group:
    """Get a group"""
    return _describe([groups.find(actor, name)])[0]


def remove_group(actor: Actor, name: str) -> Group:
    """Delete a group that neither the policy nor a pending approval names"""
    group = get_group(actor, name)
    group_deletion.delete(actor, name)
    return group


def grant_to_group(actor: Actor, name: str, body: GrantChange) -> Group:
    """Give a group a role"""
    grants.grant(actor, groups.find(actor, name), body.role, body.agent)
    return get_group(actor, name)


def revoke_from_group(actor: Actor, name: str, body: GrantChange) -> Group:
    """Revoke one of a group's grants"""
    grants.revoke(actor, groups.find(actor, name), body.role, body.agent)
    return get_group(actor, name)


def add_member(actor: Actor, name: str, id: UUID) -> Account:
    """Put an account in a group"""
    groups.add_member(actor, groups.find(actor, name), accounts.get(actor, id))
    return get_account(actor, id)


def remove_member(actor: Actor, name: str, id: UUID) -> Account:
    """Take an account out of a group"""
    groups.remove_member(actor, groups.find(actor, name), accounts.get(actor, id))
    return get_account(actor, id)


def _describe(rows: Sequence[models.Group]) -> list[Group]:
    return [
        Group(name=row.name, grants=[Grant.model_validate(grant) for grant in held])
        for row, held in grants.grants_of_many(rows).items()
    ]
