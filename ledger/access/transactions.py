"""Access changes one step at a time, by someone who still may, and never loses its last admin."""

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
    """A transaction that holds the system chain's lock, which comes before any account's."""
    with transaction.atomic():
        writer.lock_system_chain()
        yield


@contextlib.contextmanager
def administering(actor: Actor) -> Iterator[None]:
    actor.require(May.ADMINISTER)
    with chain_lock():
        if actor.account:  # The role may have gone while this waited for its turn.
            actor_for(Account.objects.get(id=actor.account)).require(May.ADMINISTER)
        with keeping_an_admin():
            yield


@contextlib.contextmanager
def keeping_an_admin() -> Iterator[None]:
    """Undo a change that leaves no admin, whichever way it did. Call it in turn."""
    had_one = has_admin()
    with transaction.atomic():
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
