"""Who held which role at any past time, worked out from the system chain's events alone."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Generic, TypeVar
from uuid import UUID

from ledger.format import facts as f
from ledger.format.events import Event

H = TypeVar("H", "Holding", "Membership")

TYPES = f.types_with("roles")


@dataclass(frozen=True)
class Holding:
    account: UUID
    role: str
    agent: str | None
    """None for every agent."""
    group: str | None
    """The group that it comes through, or None for the account's own grant."""


@dataclass(frozen=True)
class Membership:
    account: UUID
    group: str


@dataclass
class Tenure(Generic[H]):
    held: H
    start: datetime
    end: datetime | None = None

    def overlaps(self, start: datetime | None, end: datetime | None) -> bool:
        return (end is None or self.start < end) and not (start and self.end and self.end <= start)


@dataclass
class Access:
    grants: set[tuple[UUID | str | None, str, str | None]] = field(default_factory=set)
    """Each is an account's id or a group's name, a role, and an agent."""
    members: set[tuple[str, UUID]] = field(default_factory=set)
    deactivated: set[UUID] = field(default_factory=set)

    def apply(self, facts: f.Facts) -> None:
        match facts:
            case f.RoleGranted():
                self.grants.add((facts.account or facts.group, facts.role, facts.agent))
            case f.RoleRevoked():
                self.grants.discard((facts.account or facts.group, facts.role, facts.agent))
            case f.MemberAdded():
                self.members.add((facts.group, facts.account))
            case f.MemberRemoved():
                self.members.discard((facts.group, facts.account))
            case f.GroupDeleted():
                self.grants = {grant for grant in self.grants if grant[0] != facts.group}
                self.members = {member for member in self.members if member[0] != facts.group}
            case f.AccountDeactivated():
                self.deactivated.add(facts.account)
            case f.AccountReactivated():
                self.deactivated.discard(facts.account)

    def groups(self, account: UUID) -> set[str]:
        return {group for group, member in self.members if member == account}

    def of(self, account: UUID) -> "Access":
        groups = self.groups(account)
        grants = {grant for grant in self.grants if grant[0] in (account, *groups)}
        return Access(grants, {(group, account) for group in groups}, self.deactivated)

    def memberships(self) -> set[Membership]:
        return {Membership(account, group) for group, account in self.members}

    def holdings(self) -> set[Holding]:
        """A deactivated account holds nothing."""
        held = set()
        for holder, role, agent in self.grants:
            if isinstance(holder, UUID):
                held.add(Holding(holder, role, agent, None))
            else:
                held |= {Holding(id, role, agent, g) for g, id in self.members if g == holder}
        return {holding for holding in held if holding.account not in self.deactivated}


def as_of(events: Iterable[Event], moment: datetime | None = None) -> Access:
    """Who had what access at that moment, or after the last event. `events` are in chain order."""
    access = Access()
    for event in events:
        if moment is not None and event.header.at > moment:
            break
        access.apply(event.facts)
    return access


def tenures(events: Iterable[Event], what: Callable[[Access], set[H]]) -> list[Tenure[H]]:
    """Each unbroken period of a role or a membership. `what` is the `Access` method for it."""
    access, every = Access(), []
    open_tenures: dict[H, Tenure[H]] = {}
    for event in (event for event in events if event.header.type in TYPES):
        access.apply(event.facts)
        account = getattr(event.facts, "account", None)
        now = what(access.of(account) if account else access)
        for held in list(open_tenures):
            if account in (None, held.account) and held not in now:
                open_tenures.pop(held).end = event.header.at
        for held in now - open_tenures.keys():
            every.append(open_tenures.setdefault(held, Tenure(held, event.header.at)))
    return every
