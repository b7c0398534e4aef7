"""Roles held by accounts and by groups, on every agent or on one."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from django.contrib.auth.models import Group, Permission
from django.db.models import Exists, OuterRef
from guardian.models import GroupObjectPermission, UserObjectPermission
from guardian.shortcuts import assign_perm, remove_perm

from counterfoil.hosting import NAME_PATTERN
from ledger.access import integrity
from ledger.access.actors import Actor, roles
from ledger.access.transactions import administering
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.models import Account, Agent, Task
from ledger.models.catalog import ROLES
from ledger.store import system_chain, writer

Holder = Account | Group
H = TypeVar("H", bound=Holder)


@dataclass(frozen=True)
class RoleGrant:
    role: str
    agent: str | None
    """None for every agent, now and to come."""

    def __str__(self) -> str:
        return f"{self.role} on {self.agent or 'every agent'}"


def grant(actor: Actor, holder: Holder, role: str, agent: str | None = None) -> None:
    with administering(actor):
        permission = _permission(role, agent)
        if isinstance(holder, Account):
            integrity.require_account(holder)
        wanted = RoleGrant(role, agent)
        if wanted in grants_of(holder) and _is_recorded(holder, wanted):
            raise Conflict("unchanged", f"{holder} is {wanted} already.")
        scope = None if agent is None else Agent.objects.get_or_create(name=agent)[0]
        assign_perm(permission, holder, scope)
        writer.record(actor.id, f.RoleGranted(role=role, agent=agent, **_holder_facts(holder)))


def grant_each(actor: Actor, holder: Holder, granted: Iterable[str], agents: Iterable[str]) -> None:
    """Grant each role on each agent, or on every agent if none is given. All succeed or none."""
    scopes: list[str | None] = [*dict.fromkeys(agents)]
    with administering(actor):
        for role, agent in itertools.product(dict.fromkeys(granted), scopes or [None]):
            grant(actor, holder, role, agent)


def revoke(actor: Actor, holder: Holder, role: str, agent: str | None = None) -> None:
    with administering(actor):
        permission = _permission(role, agent)
        unwanted, held = RoleGrant(role, agent), grants_of(holder)
        if unwanted not in held and not _is_recorded(holder, unwanted):
            own = ", ".join(map(str, held)) or "none"
            message = f"{holder} has no grant of {unwanted}. Its own grants are: {own}."
            raise Conflict("not_granted", message)
        remove_perm(permission, holder, None if agent is None else Agent(name=agent))
        writer.record(actor.id, f.RoleRevoked(role=role, agent=agent, **_holder_facts(holder)))
        forget_unused_agents()


def forget_unused_agents() -> None:
    """Drop each name that only a role had brought into the lists, once nothing refers to it.

    A role may be granted before its agent is published, so a mistyped name cannot be refused.
    Call this with the system chain locked.
    """
    unused = Agent.objects.filter(~Exists(Task.objects.filter(agent=OuterRef("name"))))
    for table in (UserObjectPermission, GroupObjectPermission):
        unused = unused.exclude(name__in=table.objects.values("object_pk"))
    hooked = {
        name for hook in system_chain.current().webhooks.values() for name in hook.agents or ()
    }
    unused.filter(definition=None).exclude(name__in=hooked).delete()


def grants_of(holder: Holder) -> list[RoleGrant]:
    """The holder's own grants. For an account, those of its groups are left out."""
    return grants_of_many([holder])[holder]


def grants_of_many(holders: Collection[H]) -> dict[H, list[RoleGrant]]:
    """`grants_of` for many accounts or for many groups, in two queries."""
    people = any(isinstance(holder, Account) for holder in holders)
    key, table = ("user", UserObjectPermission) if people else ("group", GroupObjectPermission)
    theirs = {f"{key}__in": holders}
    found = defaultdict(list)
    for id, role in roles().filter(**theirs).values_list(key, "codename"):
        found[id].append(RoleGrant(role, None))
    scoped = table.objects.filter(permission__in=roles(), **theirs)
    for id, role, agent in scoped.values_list(key, "permission__codename", "object_pk"):
        found[id].append(RoleGrant(role, agent))
    return {
        holder: sorted(found[holder.pk], key=lambda g: (ROLES.index(g.role), g.agent or ""))
        for holder in holders
    }


def _is_recorded(holder: Holder, held: RoleGrant) -> bool:
    key = holder.id if isinstance(holder, Account) else holder.name
    return (key, held.role, held.agent) in system_chain.current().access.grants


def _permission(role: str, agent: str | None) -> Permission:
    if role not in ROLES:
        raise Invalid("unknown_role", f"There is no role {role!r}. Use: {', '.join(ROLES)}.")
    if agent is not None and not NAME_PATTERN.fullmatch(agent):
        raise Invalid("invalid_name", f"{agent!r} cannot be an agent's name.")
    return roles().get(codename=role)


def _holder_facts(holder: Holder) -> dict[str, Any]:
    if isinstance(holder, Account):
        return {"account": holder.id}
    if not Group.objects.filter(pk=holder.pk).exists():
        raise Conflict("group_deleted", f"The group {holder} has just been deleted.")
    return {"group": holder.name}
