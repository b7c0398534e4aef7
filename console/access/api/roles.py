"""Roles: one's own now, and everyone's at any time."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

from pydantic import AwareDatetime, BeforeValidator

from console.http.api.inputs import Body, Parameters
from console.http.api.lists import Page
from console.http.api.outputs import Output
from ledger.access import accounts, role_history
from ledger.access.actors import EVERY_AGENT, Actor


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


class Moment(Parameters):
    # Pydantic alone would take a bare year for seconds since 1970.
    at: Annotated[AwareDatetime, BeforeValidator(datetime.fromisoformat)] | None = None
    """A time with its zone, such as 2026-03-31T17:00:00Z. By default, now."""


def get_me(actor: Actor) -> Me:
    """Get this token's account and roles"""
    assert actor.account
    roles = [
        Grant(role=role, agent=None if agent == EVERY_AGENT else agent)
        for role, agents in sorted(actor.grants.items())
        for agent in sorted(agents)
    ]
    name = accounts.names([actor.id])[actor.id]
    return Me(id=actor.account, name=name, groups=sorted(actor.groups), grants=roles)


def list_roles(actor: Actor, query: Moment) -> Page[HeldRole]:
    """List who held which role at a time

    It is worked out from the system chain, and comes as one page, by account name.
    """
    held = role_history.at(actor, query.at)
    return Page[HeldRole](results=[HeldRole.model_validate(row) for row in held], next=None)
