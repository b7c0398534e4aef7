"""Passwords, and the two links that set one. Each link works once."""

from collections.abc import Collection
from typing import Any, Literal
from uuid import UUID

from django.conf import settings
from django.contrib.auth.hashers import get_hasher, identify_hasher, make_password
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.core import signing

from ledger.access import accounts, integrity
from ledger.access.actors import COMMAND_LINE, Actor
from ledger.access.transactions import administering, chain_lock, has_admin
from ledger.errors import Conflict, NotFound
from ledger.format import facts as f
from ledger.models import Account
from ledger.store import system_chain, writer


class _Links(PasswordResetTokenGenerator):
    """Signs a link over the hash of the event that issued it, so only the latest link works."""

    def __init__(self, issued: str) -> None:
        super().__init__()
        self._issued = issued

    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        return f"{user.pk} {timestamp} {self._issued}"


def password_link(actor: Actor, account: Account) -> str:
    """Return the path of a page that sets the password. Any earlier link stops working."""
    with administering(actor):
        account.require_active()
        integrity.require_account(account)
        if account.identity:
            message = f"{account} signs in through single sign-on, so it takes no password."
            raise Conflict("single_sign_on", message)
        writer.record(actor.id, f.PasswordLinkIssued(account=account.id))
        issued = integrity.require_account(account).link
    assert issued
    token = _Links(issued).make_token(account)
    return f"/welcome/{account.id}/{token}/"


def account_for_link(id: UUID, token: str) -> Account:
    account = Account.objects.filter(id=id, is_active=True).first()
    known = account and integrity.recorded_account(account, system_chain.current())
    if not (account and known and known.link and _Links(known.link).check_token(account, token)):
        message = "It is wrong, has expired, was used, or a newer one has replaced it."
        raise NotFound("bad_link", f"{message} Sign in, or ask an admin for a new one.")
    return account


def set_by_link(id: UUID, token: str, password: str) -> Account:
    hashed = make_password(password)  # Hashing is slow, so do it before taking the lock.
    with chain_lock():
        account = account_for_link(id, token)
        _store(account, hashed, "link")
    return account


def change(account: Account, password: str) -> None:
    """Set a new password at its owner's request. The caller checks the old one."""
    hashed = make_password(password)
    with chain_lock():
        _store(account, hashed, "change")


def strengthen(account: Account, password: str) -> None:
    """Hash a password that was just accepted again, if Django has since raised its work factor."""
    old, hasher = account.password, get_hasher()
    if identify_hasher(old).algorithm == hasher.algorithm and not hasher.must_update(old):
        return
    hashed = make_password(password)
    with chain_lock():
        if integrity.require_account(account).password == integrity.digest(old):
            _store(account, hashed, "rehash")


def _store(
    account: Account, hashed: str, how: Literal["link", "setup", "change", "rehash"]
) -> None:
    # The generation is written too, so that a new link repairs a row that was altered.
    account.password, account.generation = hashed, integrity.require_account(account).generation
    account.save(update_fields=["password", "generation"])
    stored = f.PasswordSet(account=account.id, how=how, digest=integrity.digest(hashed))
    writer.record(account.actor_id, stored)


def setup_link() -> str | None:
    """The path of the page that makes the first admin, for as long as there is none."""
    return None if has_admin() else f"/setup/{_setup_signer().sign('first')}/"


def check_setup_token(token: str) -> None:
    if has_admin():
        raise Conflict("already_set_up", "This link is spent: there is an admin now. Sign in.")
    try:
        _setup_signer().unsign(token, max_age=settings.PASSWORD_RESET_TIMEOUT)
    except signing.BadSignature:
        raise NotFound(
            "bad_link", "This link is wrong or has expired. Start Counterfoil again for a new one."
        ) from None


def add_first_admin(token: str, name: str, password: str, also: Collection[str]) -> Account:
    """A command printed the link, so the account is recorded as added by the command line."""
    hashed = make_password(password)
    with chain_lock():
        check_setup_token(token)
        account = accounts.add(COMMAND_LINE, name, ["admin", *also])
        _store(account, hashed, "setup")
    return account


def _setup_signer() -> signing.TimestampSigner:
    """The salt changes with each admin grant, so hiding admins' rows cannot revive a link."""
    spent_by = system_chain.current().last_admin_grant
    return signing.TimestampSigner(salt=f"setup {spent_by}", sep="~")
