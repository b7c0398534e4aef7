"""Compares who holds which role, as the tables have it, with what the system chain says."""

from collections.abc import Iterator
from uuid import UUID

from django.contrib.auth.models import Group

from ledger import reading
from ledger.accounts.grants import Grant, grants_of_many
from ledger.models import Account
from ledger.pure import roles
from ledger.pure.events import SYSTEM, Damaged


def differences() -> Iterator[Damaged]:
    """Call in a snapshot. An admin mends each by granting or revoking, which records it."""
    people, groups = list(Account.objects.all()), list(Group.objects.all())
    grants: dict[UUID | str, list[Grant]] = {a.id: g for a, g in grants_of_many(people).items()}
    grants |= {group.name: held for group, held in grants_of_many(groups).items()}
    stored = roles.Access(
        {(holder, g.role, g.agent) for holder, held in grants.items() for g in held},
        set(Account.groups.through.objects.values_list("group__name", "account")),
        {account.id for account in people if not account.is_active},
    )
    recorded = roles.as_of(reading.system_events(roles.TYPES, skip_damaged=True))
    names: dict[object, str] = {account.id: account.username for account in people}
    in_tables, in_events = set(_statements(stored, names)), set(_statements(recorded, names))
    for statement in sorted(in_tables ^ in_events):
        which, other = ("tables", "events") if statement in in_tables else ("events", "tables")
        detail = f"the {which} say that {statement}, and the {other} do not"
        yield Damaged(SYSTEM, None, "unauthorised", detail)


def _statements(access: roles.Access, names: dict[object, str]) -> Iterator[str]:
    for holder, role, agent in access.grants:
        who = f"the group {holder}" if isinstance(holder, str) else names.get(holder, holder)
        yield f"{who} is {role} on {agent or 'every agent'}"
    for group, account in access.members:
        yield f"{names.get(account, account)} is in the group {group}"
    for account in access.deactivated:
        yield f"{names.get(account, account)} is deactivated"
