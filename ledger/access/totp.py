"""The second factor: an authenticator app, its recovery codes, and whether everyone needs one."""

from collections.abc import Collection
from uuid import UUID

from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP

from ledger.access import integrity, sessions
from ledger.access.actors import Actor
from ledger.access.transactions import administering, chain_lock
from ledger.errors import Conflict, Invalid
from ledger.format import facts as f
from ledger.format.system_state import SystemState
from ledger.models import Account
from ledger.store import system_chain, writer


def is_required(state: SystemState | None = None) -> bool:
    return (state or system_chain.current()).totp_required


def require(actor: Actor, required: bool) -> None:
    with administering(actor):
        if required != is_required():
            writer.record(actor.id, f.TotpRequirementSet(required=required))


def is_enabled(account: Account) -> bool:
    return bool(enabled_among([account]))


def enabled_among(accounts: Collection[Account]) -> set[UUID]:
    """By the system chain, so deleting an app's row does not let a password in by itself."""
    known = system_chain.current().accounts
    return {a.id for a in accounts if a.id in known and known[a.id].app is not None}


def is_genuine(row: Authenticator, state: SystemState) -> bool:
    if (known := state.accounts.get(row.user_id)) is None:
        return False
    digests = {Authenticator.Type.TOTP: known.app, Authenticator.Type.RECOVERY_CODES: known.codes}
    return digests.get(row.type) == integrity.digest(row.data)


def codes_left(account: Account) -> int:
    rows = Authenticator.objects.filter(user=account, type=Authenticator.Type.RECOVERY_CODES)
    usable = (row for row in rows if is_genuine(row, system_chain.current()))
    return sum(len(RecoveryCodes(row).get_unused_codes()) for row in usable)


def accept(account: Account, code: str) -> Authenticator | None:
    """The app or the recovery codes that this code belongs to. It cannot be used again."""
    with chain_lock():
        state = system_chain.current()
        # allauth reads the row again, so it is locked against a change after the check.
        for row in Authenticator.objects.filter(user=account).select_for_update():
            if is_genuine(row, state) and row.wrap().validate_code(code):
                if row.type == Authenticator.Type.RECOVERY_CODES:
                    row.refresh_from_db()
                    used = f.RecoveryCodeUsed(account=account.id, codes=integrity.digest(row.data))
                    writer.record(account.actor_id, used)
                return row
    return None


def enable(account: Account, secret: str, code: str) -> list[str]:
    """The recovery codes. Sessions that began without the second factor end."""
    with chain_lock():
        if is_enabled(account):
            raise Conflict("unchanged", "This account has an authenticator app already.")
        Authenticator.objects.filter(user=account).delete()  # No event accounts for any of them.
        app = TOTP.activate(account, secret)
        if not app.validate_code(code):
            message = "That is not the app's code. Check your phone's clock, and try the next."
            raise Invalid("wrong_code", message)
        codes, digest = _new_codes(account)
        secret_digest = integrity.digest(app.instance.data)
        enabled = f.TotpEnabled(account=account.id, app=secret_digest, codes=digest)
        writer.record(account.actor_id, enabled)
        sessions.end_all(account.actor_id, account)
        return codes


def renew_codes(account: Account) -> list[str]:
    """For the account's owner, who has just given a code."""
    with chain_lock():
        _check_enabled(account)
        codes, digest = _new_codes(account)
        writer.record(account.actor_id, f.RecoveryCodesRenewed(account=account.id, codes=digest))
        return codes


def disable(account: Account) -> None:
    """For the account's owner, who has just given a code. If one is required, a new one is next."""
    with chain_lock():
        _remove(account.actor_id, account)


def reset(actor: Actor, account: Account) -> None:
    """For a lost phone, so the account is signed out too."""
    with administering(actor):
        _remove(actor.id, account)
        sessions.end_all(actor.id, account)


def _remove(actor: str, account: Account) -> None:
    _check_enabled(account)
    Authenticator.objects.filter(user=account).delete()
    writer.record(actor, f.TotpRemoved(account=account.id))


def _check_enabled(account: Account) -> None:
    if not is_enabled(account):
        raise Conflict("unchanged", f"{account} has no authenticator app.")


def _new_codes(account: Account) -> tuple[list[str], str]:
    """The codes, and the digest of their row."""
    Authenticator.objects.filter(user=account, type=Authenticator.Type.RECOVERY_CODES).delete()
    made = RecoveryCodes.activate(account)
    return list(made.get_unused_codes()), integrity.digest(made.instance.data)
