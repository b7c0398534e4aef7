"""The second factor: an authenticator app, its recovery codes, and whether everyone needs one.

allauth makes the secrets, writes their rows and checks codes. This module binds each row to the
system chain. It does not use allauth's signals for that, because they are sent after the commit.
"""

import contextlib
from collections.abc import Collection, Iterator
from uuid import UUID

from allauth.mfa.models import Authenticator

from ledger.access import integrity, sessions
from ledger.access.actors import Actor
from ledger.access.transactions import administering, chain_lock
from ledger.errors import Conflict
from ledger.format import facts as f
from ledger.format.system_state import SystemState
from ledger.models import Account
from ledger.store import system_chain, writer

_APP, _CODES = Authenticator.Type.TOTP, Authenticator.Type.RECOVERY_CODES


def is_required() -> bool:
    return system_chain.current().totp_required


def require(actor: Actor, required: bool) -> None:
    with administering(actor):
        if required != is_required():
            writer.record(actor.id, f.TotpRequirementSet(required=required))


def is_enabled(account: Account) -> bool:
    return bool(enabled_among([account]))


def enabled_among(accounts: Collection[Account]) -> set[UUID]:
    """Those that have an app. The chain decides, so deleting a row cannot switch one off."""
    known = system_chain.current().accounts
    return {a.id for a in accounts if a.id in known and known[a.id].app is not None}


def is_recorded(row: Authenticator, state: SystemState) -> bool:
    if (known := state.accounts.get(row.user_id)) is None:
        return False
    return {_APP: known.app, _CODES: known.codes}.get(row.type) == integrity.digest(row.data)


def unused_codes(account: Account) -> list[str]:
    row = Authenticator.objects.filter(user=account, type=_CODES).first()
    return row.wrap().get_unused_codes() if row and is_recorded(row, system_chain.current()) else []


def use_code(account: Account, code: str) -> Authenticator | None:
    """Mark the code as used, and return the row that it belongs to. None means a wrong code."""
    with chain_lock():
        state = system_chain.current()
        for row in _lock_rows(account).values():
            if is_recorded(row, state) and row.wrap().validate_code(code):
                if row.type == _CODES:
                    used = f.RecoveryCodeUsed(account=account.id, codes=_digest(account, _CODES))
                    writer.record(account.actor_id, used)
                return row
    return None


@contextlib.contextmanager
def enabling(account: Account, code: str) -> Iterator[None]:
    """Record the app and recovery codes that allauth stores in the block. End all sessions."""
    with chain_lock():
        if is_enabled(account):
            raise Conflict("unchanged", "This account has an authenticator app already.")
        _lock_rows(account)
        Authenticator.objects.filter(user=account).delete()  # The chain records none of them.
        yield
        app, codes = _digest(account, _APP), _digest(account, _CODES)
        writer.record(account.actor_id, f.TotpEnabled(account=account.id, app=app, codes=codes))
        use_code(account, code)  # The code that confirmed the app must not also sign someone in.
        sessions.end_all(account.actor_id, account)


@contextlib.contextmanager
def renewing_codes(account: Account) -> Iterator[None]:
    """Record the recovery codes that allauth stores in the block. The caller checks a code."""
    with chain_lock():
        if _APP not in _lock_rows(account) or not is_enabled(account):
            raise Conflict("unchanged", f"{account} has no authenticator app.")
        Authenticator.objects.filter(user=account, type=_CODES).delete()
        yield
        renewed = f.RecoveryCodesRenewed(account=account.id, codes=_digest(account, _CODES))
        writer.record(account.actor_id, renewed)


def remove(actor: str, account: Account) -> None:
    """Remove the app and its codes. The caller has checked the owner's code, or the admin."""
    with chain_lock():
        if not is_enabled(account):
            raise Conflict("unchanged", f"{account} has no authenticator app.")
        Authenticator.objects.filter(user=account).delete()
        writer.record(actor, f.TotpRemoved(account=account.id))


def reset(actor: Actor, account: Account) -> None:
    """Remove the app of someone who has lost their phone, and sign them out."""
    with administering(actor):
        remove(actor.id, account)
        sessions.end_all(actor.id, account)


def _lock_rows(account: Account) -> dict[str, Authenticator]:
    """Keep anyone else from changing or adding a row, which would then be recorded as ours.

    The lock on the account stops an insert, because the new row's foreign key must wait for it.
    """
    Account.objects.select_for_update().get(id=account.id)
    return {row.type: row for row in Authenticator.objects.filter(user=account).select_for_update()}


def _digest(account: Account, type: str) -> str:
    return integrity.digest(Authenticator.objects.get(user=account, type=type).data)
