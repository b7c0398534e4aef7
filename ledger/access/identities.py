"""Accounts of people who sign in through an identity provider, which owns their groups.

A person is known only by issuer and subject. Matching on a name or an email address would let the
provider's users take over other accounts.
"""

import hashlib
import logging
import re
from dataclasses import dataclass

from django.contrib.auth.models import Group

from ledger.access import accounts, groups, integrity, sessions
from ledger.access.actors import COMMAND_LINE, Actor
from ledger.access.grants import grants_of_many
from ledger.access.transactions import chain_lock
from ledger.errors import Conflict
from ledger.format import facts as f
from ledger.models import Account
from ledger.store import writer

log = logging.getLogger(__name__)

PROVIDER = Actor("oidc", COMMAND_LINE.grants)
"""Acts as an admin, since whoever sets the mapping of groups can also run commands."""


@dataclass(frozen=True)
class Identity:
    issuer: str
    subject: str
    name: str
    email: str
    groups: frozenset[str]
    """Our names for the groups, not the provider's."""

    @property
    def key(self) -> str:
        return f"{self.issuer} {self.subject}"


def synchronise(identity: Identity) -> tuple[Account | None, bool]:
    """Add or update the identity's account. Returns it, and whether its groups give any role."""
    with chain_lock():
        wanted = list(Group.objects.filter(name__in=identity.groups).order_by("name"))
        for name in identity.groups - {group.name for group in wanted}:
            log.warning("COUNTERFOIL_OIDC_GROUPS names the group %s, which does not exist.", name)
        account = Account.objects.filter(identity=identity.key).first()
        if account is None:
            if not any(grants_of_many(wanted).values()):
                return None, False
            account = accounts.add(PROVIDER, _free_name(identity), [], identity=identity.key)
        integrity.require_account(account)
        _set_groups(account, wanted)
        email = identity.email if accounts.is_email(identity.email) else ""
        accounts.store_email(PROVIDER, account, email)
        admitted = any(grants_of_many(list(account.groups.all())).values())
        if not admitted:
            sessions.end_all(PROVIDER.id, account)
        return account, admitted


def _set_groups(account: Account, wanted: list[Group]) -> None:
    held = groups.of(account)
    for group in wanted:
        if group not in held:
            groups.store_member(PROVIDER, group, account)
    for group in held:
        if group in wanted:
            continue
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
