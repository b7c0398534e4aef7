"""Groups, their roles and their members."""

from collections.abc import Sequence
from uuid import UUID

from django.contrib.auth import models as auth
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from approvals import group_deletion
from console.access.api.accounts import Account, account_output
from console.access.api.roles import Grant, GrantChange
from console.http.api.inputs import Body
from console.http.api.outputs import Output, created
from console.http.api.pagination import Page, PageQuery
from console.http.api.viewsets import ApiViewSet
from ledger.access import accounts, grants, groups


class Group(Output):
    """Its members are at /accounts?group=NAME."""

    name: str
    grants: list[Grant]


class NewGroup(Body):
    name: str
    """Policy names the group by it, so it never changes."""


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
        return Response(account_output(self.actor, id))

    @extend_schema("remove_member", responses={200: Account})
    @add_member.mapping.delete
    def remove_member(self, request: Request, name: str, id: UUID) -> Response:
        """Take an account out of a group"""
        group = groups.find(self.actor, name)
        groups.remove_member(self.actor, group, accounts.get(self.actor, id))
        return Response(account_output(self.actor, id))


def _groups(rows: Sequence[auth.Group]) -> list[Group]:
    return [Group.of(row, grants=held) for row, held in grants.grants_of_many(rows).items()]
