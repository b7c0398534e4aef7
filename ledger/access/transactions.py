"""The transactions in which access is changed.

Each holds the system chain's lock, so changes happen one at a time and each sees all earlier ones.
That is why two admins cannot remove each other at the same moment.
"""

import contextlib
from collections.abc import Iterator

from django.db import transaction
from django.db.models import Q

from ledger.access.actors import Actor, May, actor_for, roles
from ledger.errors import Conflict
from ledger.models import Account
from ledger.store import writer


@contextlib.contextmanager
def chain_lock() -> Iterator[None]:
    """Open a transaction and lock the system chain. Lock an account's row only after this."""
    with transaction.atomic():
        writer.lock_system_chain()
        yield


@contextlib.contextmanager
def administering(actor: Actor) -> Iterator[None]:
    """`chain_lock` for an admin's change. It is undone if it leaves no active admin."""
    actor.require(May.ADMINISTER)
    with chain_lock():
        if actor.account:  # The role may have been revoked while we waited for the lock.
            actor_for(Account.objects.get(id=actor.account)).require(May.ADMINISTER)
        had_one = has_admin()
        yield
        if had_one and not has_admin():
            raise Conflict(
                "last_admin",
                "That would leave no active admin, so nothing was changed. "
                "Make someone else an admin of every agent first.",
            )


def has_admin() -> bool:
    admin = roles().get(codename="admin")
    holders = Q(user_permissions=admin) | Q(groups__permissions=admin)
    return Account.objects.filter(holders, is_active=True).exists()
