"""Accounts of people who sign in through an identity provider, which owns their groups.

An identity is its issuer and subject, and nothing else: a name or an email address that it shares
with another account never leads to that account.
"""

import hashlib
import logging
import re
from dataclasses import dataclass

from django.contrib.auth.models import Group

from ledger.access import accounts, groups, sessions
from ledger.access.actors import COMMAND_LINE, Actor
from ledger.access.grants import grants_of_many
from ledger.access.transactions import chain_lock
from ledger.errors import Conflict
from ledger.format import facts as f
from ledger.models import Account
from ledger.store import writer

log = logging.getLogger(__name__)

PROVIDER = Actor("oidc", COMMAND_LINE.grants)
"""The mapping is set beside the keys, so it has a command's authority."""


@dataclass(frozen=True)
class Identity:
    issuer: str
    subject: str
    name: str
    email: str
    groups: frozenset[str]
    """By our names for them."""

    @property
    def key(self) -> str:
        return f"{self.issuer} {self.subject}"


def synchronise(identity: Identity) -> tuple[Account | None, bool]:
    """The identity's account, brought up to date, and whether its groups give it any role."""
    with chain_lock():
        wanted = list(Group.objects.filter(name__in=identity.groups).order_by("name"))
        for name in identity.groups - {group.name for group in wanted}:
            log.warning("COUNTERFOIL_OIDC_GROUPS names the group %s, which does not exist.", name)
        account = accounts.with_identity(identity.key)
        if account is None:
            if not _give_a_role(wanted):
                return None, False
            account = accounts.add(PROVIDER, _free_name(identity), [], identity=identity.key)
        _set_groups(account, wanted)
        email = identity.email if accounts.is_email(identity.email) else ""
        accounts.store_email(PROVIDER, account, email)
        admitted = _give_a_role(list(account.groups.all()))
        if not admitted:
            sessions.end_all(PROVIDER.id, account)
        return account, admitted


def _give_a_role(held: list[Group]) -> bool:
    return any(grants_of_many(held).values())


def _set_groups(account: Account, wanted: list[Group]) -> None:
    held = groups.of(account)
    for group in wanted:
        if group not in held:
            groups.enrol(PROVIDER, group, account)
    for group in held:
        if group not in wanted:
            _leave(account, group)


def _leave(account: Account, group: Group) -> None:
    try:
        groups.remove_member(PROVIDER, group, account)
    except Conflict as refusal:
        if refusal.code != "last_admin":
            raise
        writer.record(PROVIDER.id, f.LastAdminKept(group=group.name, account=account.id))


def _free_name(identity: Identity) -> str:
    name = re.sub(r"[^\w.@+-]+", "-", Account.normalize_username(identity.name))[:120].strip("-")
    if name and accounts.named(name) is None:
        return name
    return f"{name or 'user'}-{hashlib.sha256(identity.key.encode()).hexdigest()[:8]}"
