"""Groups and their members. Policy and votes know a group by its name, so that never changes."""

from collections.abc import Iterable

from django.contrib.auth.models import Group
from django.db.models import Q, QuerySet

from counterfoil.hosting import NAME_PATTERN
from ledger.access import integrity
from ledger.access.actors import Actor, May
from ledger.access.grants import forget_unused_agents, grant_each
from ledger.access.transactions import administering
from ledger.errors import Conflict, Invalid, NotFound
from ledger.format import facts as f
from ledger.models import Account
from ledger.store import system_chain, writer


def visible(actor: Actor) -> QuerySet[Group]:
    actor.require(May.ADMINISTER)
    return Group.objects.order_by("name")


def find(actor: Actor, name: str) -> Group:
    known = visible(actor)
    group = known.filter(name=name).first() if NAME_PATTERN.fullmatch(name) else None
    if group is None:
        listed = ", ".join(known.values_list("name", flat=True)[:30]) or "none yet"
        raise NotFound("not_found", f"There is no group {name[:100]!r}. The groups are: {listed}.")
    return group


def of(account: Account) -> list[Group]:
    """The account's groups by the table or by the chain, so hiding a row cannot block a removal."""
    recorded = system_chain.current().access.groups(account.id)
    either = Q(id__in=account.groups.values("id")) | Q(name__in=recorded)
    return list(Group.objects.filter(either).order_by("name"))


def add(actor: Actor, name: str, granted: Iterable[str] = (), agents: Iterable[str] = ()) -> Group:
    with administering(actor):
        if not NAME_PATTERN.fullmatch(name):
            raise Invalid(
                "invalid_name",
                f"{name[:200]!r} cannot be a group's name. Use up to 100 letters, digits, dots, "
                "dashes or underscores, beginning with a letter or digit.",
            )
        if taken := Group.objects.filter(name__iexact=name).first():
            raise Conflict("group_exists", f"A group named {taken} exists already.")
        writer.record(actor.id, f.GroupCreated(group=name))
        group = Group.objects.create(name=name)
        grant_each(actor, group, granted, agents)
    return group


def dissolve(actor: Actor, name: str) -> None:
    """Delete the group with its grants and memberships. The caller checks that it is unused."""
    with administering(actor):
        find(actor, name).delete()
        writer.record(actor.id, f.GroupDeleted(group=name))
        forget_unused_agents()


def add_member(actor: Actor, group: Group, account: Account) -> None:
    with administering(actor):
        group = find(actor, group.name)
        if account.identity:
            message = f"The groups of {account} come from single sign-on. Add it to one there."
            raise Conflict("single_sign_on", message)
        if account.groups.contains(group):
            raise Conflict("unchanged", f"{account} is in {group} already.")
        store_member(actor, group, account)


def store_member(actor: Actor, group: Group, account: Account) -> None:
    """Save and record the member. The caller holds `chain_lock` and has checked the actor."""
    integrity.require_account(account)
    account.groups.add(group)
    writer.record(actor.id, f.MemberAdded(group=group.name, account=account.id))


def remove_member(actor: Actor, group: Group, account: Account) -> None:
    with administering(actor):
        if group not in of(account):
            raise Conflict("unchanged", f"{account} is not in {group}.")
        account.groups.remove(group)
        writer.record(actor.id, f.MemberRemoved(group=group.name, account=account.id))
