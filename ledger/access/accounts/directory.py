"""Finds accounts, and says what they are called."""

import re
from collections.abc import Iterable
from uuid import UUID

from django.db.models import QuerySet

from ledger.access.accounts import genuine
from ledger.access.actors import COMMAND_LINE, Actor, May
from ledger.errors import NotFound, not_found
from ledger.models import Account
from ledger.store import system_chain

_ACCOUNT = re.compile(r"user:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def named(name: str) -> Account | None:
    if not name.isprintable():  # PostgreSQL cannot even be asked about a NUL.
        return None
    row = Account.objects.filter(username__iexact=Account.normalize_username(name)).first()
    # A row that was renamed in the database must not get what is meant for that name.
    return row if row and genuine.account(row, system_chain.current()) else None


def with_identity(identity: str) -> Account | None:
    """The account of someone whom the identity provider has vouched for."""
    row = Account.objects.filter(identity=identity).first()
    if row:
        genuine.require_account(row)
    return row


def find(name: str) -> Account:
    account = named(name)
    if account is None:
        raise NotFound(
            "not_found", f"There is no account {name}. Add it with: counterfoil user add NAME"
        )
    return account


def everyone(actor: Actor) -> QuerySet[Account]:
    actor.require(May.ADMINISTER)
    return Account.objects.order_by("username")


def get(actor: Actor, id: UUID) -> Account:
    account = everyone(actor).filter(id=id).first()
    if account is None:
        raise not_found("account", id)
    return account


def names(actors: Iterable[str]) -> dict[str, str]:
    """What to call each of these actors: an account by its name, anything else by its id."""
    called = {actor: "command line" if actor == COMMAND_LINE.id else actor for actor in actors}
    ids = [actor.removeprefix("user:") for actor in called if _ACCOUNT.fullmatch(actor)]
    rows = Account.objects.filter(id__in=ids).values_list("id", "username")
    return called | {f"user:{id}": name for id, name in rows}
