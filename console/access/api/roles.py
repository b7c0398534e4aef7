"""The shapes of a grant, and the routes that say who holds which role."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

from drf_spectacular.utils import extend_schema
from pydantic import AwareDatetime, BeforeValidator
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api.inputs import Body, Parameters
from console.http.api.outputs import Output
from console.http.api.pagination import Page, page
from console.http.api.viewsets import ApiViewSet
from ledger.access import accounts, role_history
from ledger.access.actors import EVERY_AGENT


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
