"""The second factor: an authenticator app, its recovery codes, and whether everyone needs one."""

from collections.abc import Collection
from uuid import UUID

from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP

from ledger import reading, writer
from ledger.access import Actor
from ledger.accounts.changes import administering, in_turn
from ledger.errors import Conflict, Invalid
from ledger.models import Account
from ledger.pure import facts as f
from ledger.pure.events import Damaged


def is_required() -> bool:
    """Read from the system chain itself, so the setting cannot differ from its record."""
    try:
        changes = reading.system_events([f.TotpRequirementSet.TYPE])
    except Damaged:  # Damage must neither lift it nor shut out those who would look into it.
        return True
    last = changes[-1].facts if changes else None
    return isinstance(last, f.TotpRequirementSet) and last.required


def require(actor: Actor, required: bool) -> None:
    with administering(actor):
        if required != is_required():
            writer.record(actor.id, f.TotpRequirementSet(required=required))


def is_enabled(account: Account) -> bool:
    return bool(enabled_among([account]))


def enabled_among(accounts: Collection[Account]) -> set[UUID]:
    apps = Authenticator.objects.filter(user__in=accounts, type=Authenticator.Type.TOTP)
    return set(apps.values_list("user", flat=True))


def codes_left(account: Account) -> int:
    rows = Authenticator.objects.filter(user=account, type=Authenticator.Type.RECOVERY_CODES)
    return sum(len(RecoveryCodes(row).get_unused_codes()) for row in rows)


def enable(account: Account, secret: str, code: str) -> list[str]:
    """The recovery codes. Sessions that began without the second factor end."""
    with in_turn():
        if is_enabled(account):
            raise Conflict("unchanged", "This account has an authenticator app already.")
        if not TOTP.activate(account, secret).validate_code(code):
            message = "That is not the app's code. Check your phone's clock, and try the next."
            raise Invalid("wrong_code", message)
        account.end_sessions()
        writer.record(account.actor_id, f.TotpEnabled(account=account.id))
        return _new_codes(account)


def renew_codes(account: Account) -> list[str]:
    """For the account's owner, who has just given a code."""
    with in_turn():
        _check_enabled(account)
        writer.record(account.actor_id, f.RecoveryCodesRenewed(account=account.id))
        return _new_codes(account)


def disable(account: Account) -> None:
    """For the account's owner, who has just given a code. If one is required, a new one is next."""
    with in_turn():
        _remove(account.actor_id, account)


def reset(actor: Actor, account: Account) -> None:
    """For a lost phone, so the account is signed out too."""
    with administering(actor):
        _remove(actor.id, account)
        account.end_sessions()


def _remove(actor: str, account: Account) -> None:
    _check_enabled(account)
    Authenticator.objects.filter(user=account).delete()
    writer.record(actor, f.TotpRemoved(account=account.id))


def _check_enabled(account: Account) -> None:
    if not is_enabled(account):
        raise Conflict("unchanged", f"{account} has no authenticator app.")


def _new_codes(account: Account) -> list[str]:
    Authenticator.objects.filter(user=account, type=Authenticator.Type.RECOVERY_CODES).delete()
    return list(RecoveryCodes.activate(account).get_unused_codes())
