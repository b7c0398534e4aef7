"""Finds, adds, deactivates and reactivates accounts, and sets their email addresses."""

import re
from collections.abc import Collection, Iterable, Sequence
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.db.models import QuerySet

from ledger.access import groups as memberships
from ledger.access import integrity, sessions, tokens
from ledger.access.actors import COMMAND_LINE, Actor, May
from ledger.access.grants import grant_each
from ledger.access.transactions import administering, chain_lock
from ledger.errors import Conflict, Invalid, NotFound, not_found
from ledger.format import facts as f
from ledger.models import Account
from ledger.store import system_chain, writer
from ledger.store.draft import text

_ACCOUNT = re.compile(r"user:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def named(name: str) -> Account | None:
    if not name.isprintable():  # PostgreSQL refuses a query that contains a NUL.
        return None
    row = Account.objects.filter(username__iexact=Account.normalize_username(name)).first()
    # A row that was renamed in the database must not get what is meant for that name.
    return row if row and integrity.recorded_account(row, system_chain.current()) else None


def find(name: str) -> Account:
    account = named(name)
    if account is None:
        message = f"There is no account {name}. Check its spelling, or have an admin add it."
        raise NotFound("not_found", message)
    return account


def visible(actor: Actor) -> QuerySet[Account]:
    actor.require(May.ADMINISTER)
    return Account.objects.order_by("username")


def get(actor: Actor, id: UUID) -> Account:
    account = visible(actor).filter(id=id).first()
    if account is None:
        raise not_found("account", id)
    return account


def names(actors: Iterable[str]) -> dict[str, str]:
    """Map each actor's id to a name to show. One that is not an account keeps its id."""
    called = {actor: "command line" if actor == COMMAND_LINE.id else actor for actor in actors}
    ids = [actor.removeprefix("user:") for actor in called if _ACCOUNT.fullmatch(actor)]
    rows = Account.objects.filter(id__in=ids).values_list("id", "username")
    return called | {f"user:{id}": name for id, name in rows}


def add(
    actor: Actor,
    name: str,
    granted: Collection[str],
    agents: Sequence[str] = (),
    *,
    email: str = "",
    groups: Sequence[str] = (),
    identity: str | None = None,
) -> Account:
    """Add an account with no password. With no `agents`, it holds its roles on every agent."""
    with administering(actor):
        name = Account.normalize_username(name)
        account = Account(username=name, identity=identity)
        account.set_unusable_password()
        try:
            account.clean_fields()
            account.save()
        except ValidationError:
            message = f"{name!r} cannot be a name. Use up to 150 letters, digits or @.+-_"
            raise Invalid("invalid_name", message) from None
        except IntegrityError:
            raise Conflict("account_exists", f"An account named {name} exists already.") from None
        parts = {"name": text(account.username), "identity": text(identity)}
        writer.record(actor.id, f.AccountCreated(account=account.id, bound=True), **parts)
        store_email(actor, account, email)
        grant_each(actor, account, granted, agents)
        for group in dict.fromkeys(groups):
            memberships.add_member(actor, memberships.find(actor, group), account)
    return account


def deactivate(actor: Actor, account: Account) -> None:
    """End its sessions, links and tokens for good. Roles and groups return on reactivation."""
    with administering(actor):
        _set_active(account, False)
        writer.record(actor.id, f.AccountDeactivated(account=account.id))
        sessions.end_all(actor.id, account)
        for token in account.tokens.filter(revoked_at=None):
            tokens.revoke_token(actor, token.id)


def reactivate(actor: Actor, account: Account) -> None:
    with administering(actor):
        integrity.require_account(account)
        _set_active(account, True)
        writer.record(actor.id, f.AccountReactivated(account=account.id))


def _set_active(account: Account, active: bool) -> None:
    changed = Account.objects.filter(id=account.id, is_active=not active).update(is_active=active)
    was_active = account.id not in system_chain.current().access.deactivated
    if not changed and was_active == active:
        state = "active" if active else "deactivated"
        raise Conflict("unchanged", f"{account} is {state} already.")
    account.is_active = active


def set_email(actor: Actor, account: Account, email: str) -> None:
    """Set the address, as an admin or as its owner. An empty string removes it."""
    with chain_lock() if actor.account == account.id else administering(actor):
        if account.identity:
            message = f"The address of {account} comes from single sign-on. Change it there."
            raise Conflict("single_sign_on", message)
        store_email(actor, account, email)


def store_email(actor: Actor, account: Account, email: str) -> None:
    """Save and record the address. The caller holds `chain_lock` and has checked the actor."""
    email = email.strip()
    if not is_email(email):
        message = f"{email[:300]!r} is not an email address. Give one, such as name@example.com."
        raise Invalid("invalid_email", message)
    changed = Account.objects.filter(id=account.id).exclude(email=email).update(email=email)
    account.email = email
    if changed or not integrity.email_is_recorded(account):
        writer.record(actor.id, f.EmailChanged(account=account.id), email=text(email))


def is_email(address: str) -> bool:
    try:
        Account._meta.get_field("email").clean(address, None)
    except ValidationError:
        return False
    return address.isprintable()
