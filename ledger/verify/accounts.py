"""Compares the tables that grant something with what the system chain says."""

from collections.abc import Iterator
from uuid import UUID

from django.contrib.auth.models import Group

from ledger.access.grants import Grant, grants_of_many
from ledger.format import roles
from ledger.format.events import SYSTEM, Damaged
from ledger.models import Account
from ledger.store import system_chain
from ledger.verify import catalog, credentials


def differences() -> Iterator[Damaged]:
    """Call in a snapshot."""
    state = system_chain.read_afresh()
    for detail in (
        *_roles(state.access),
        *credentials.differences(state),
        *catalog.differences(state),
    ):
        yield Damaged(SYSTEM, None, "unauthorised", detail)


def _roles(recorded: roles.Access) -> Iterator[str]:
    """An admin mends each by granting or revoking, which records it."""
    people, groups = list(Account.objects.all()), list(Group.objects.all())
    grants: dict[UUID | str, list[Grant]] = {a.id: g for a, g in grants_of_many(people).items()}
    grants |= {group.name: held for group, held in grants_of_many(groups).items()}
    stored = roles.Access(
        {(holder, g.role, g.agent) for holder, held in grants.items() for g in held},
        set(Account.groups.through.objects.values_list("group__name", "account")),
        {account.id for account in people if not account.is_active},
    )
    names: dict[object, str] = {account.id: account.username for account in people}
    in_tables, in_events = set(_statements(stored, names)), set(_statements(recorded, names))
    for statement in sorted(in_tables ^ in_events):
        which, other = ("tables", "events") if statement in in_tables else ("events", "tables")
        yield f"the {which} say that {statement}, and the {other} do not"


def _statements(access: roles.Access, names: dict[object, str]) -> Iterator[str]:
    for holder, role, agent in access.grants:
        who = f"the group {holder}" if isinstance(holder, str) else names.get(holder, holder)
        yield f"{who} is {role} on {agent or 'every agent'}"
    for group, account in access.members:
        yield f"{names.get(account, account)} is in the group {group}"
    for account in access.deactivated:
        yield f"{names.get(account, account)} is deactivated"
