"""allauth's adapters. They check each sign-in against the system chain, and record it there."""

import logging
from datetime import timedelta
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.authentication import get_authentication_records
from allauth.core import ratelimit
from allauth.mfa.adapter import DefaultMFAAdapter
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, PermissionDenied, ValidationError
from django.http import HttpRequest, HttpResponse

from console.http.pages import errors
from ledger.access import accounts, encryption, integrity, passwords, totp
from ledger.errors import CHECK_ADVICE
from ledger.format import facts as f
from ledger.models import Account
from ledger.store import system_chain, writer
from ledger.store.draft import text

log = logging.getLogger(__name__)

_ALTERED = errors.ErrorPage(
    403,
    "This account cannot sign in",
    "Its row in the database is not what the ledger records.",
    CHECK_ADVICE,
)
METHOD_KEY = "sign_in_method"
"""The session key that says how a sign-in began, if it was not with allauth's password form."""


def record_failure(request: HttpRequest, account: Account | None, why: f.SignInFault) -> None:
    """Record a failed sign-in, up to a rate, so that a stranger cannot flood the ledger."""
    id = account.id if account else None
    action = "record_throttled" if why == "throttled" else "record_failure"
    # allauth never counts a GET, such as the provider's callback, so it is given a blank request.
    if ratelimit.consume(HttpRequest(), action=action, key=f"{why} {id}"):
        writer.record("anonymous", f.SignInFailed(account=id, why=why), address=_address(request))


def _address(request: HttpRequest) -> bytes | None:
    return text(AccountAdapter(request).get_client_ip(request))


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    error_messages = DefaultAccountAdapter.error_messages | {
        "username_password_mismatch": "That name and password do not match an account.",
        "too_many_login_attempts": "There were too many wrong tries. Wait five minutes.",
    }

    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def get_password_change_redirect_url(self, request: HttpRequest) -> str:
        return "/"

    def set_password(self, user: Account, password: str) -> None:
        passwords.change(user, password)

    def get_client_ip(self, request: HttpRequest) -> str:
        try:
            return str(super().get_client_ip(request))
        except (ImproperlyConfigured, PermissionDenied):  # It bypassed the trusted proxies.
            return str(request.META.get("REMOTE_ADDR", ""))

    def _get_login_attempts_cache_key(self, request: HttpRequest, **credentials: Any) -> str:
        """allauth's own key contains the Host header, which a guesser could vary."""
        name = credentials.get("username", "")
        account = accounts.named(name)
        return account.actor_id if account else Account.normalize_username(name).upper()

    def pre_authenticate(self, request: HttpRequest, **credentials: Any) -> None:
        try:
            super().pre_authenticate(request, **credentials)
        except ValidationError:
            record_failure(request, accounts.named(credentials.get("username", "")), "throttled")
            raise

    def authenticate(self, request: HttpRequest, **credentials: Any) -> Account | None:
        account: Account | None = super().authenticate(request, **credentials)
        if account is None or not account.is_active:
            return account
        if not integrity.may_sign_in(account, system_chain.current()):
            log.warning("Account %s was altered in the database. Run: counterfoil verify", account)
            record_failure(request, account, "password")
            return None
        passwords.strengthen(account, credentials["password"])
        return account

    def pre_login(self, request: HttpRequest, user: Account, **options: Any) -> HttpResponse | None:
        refusal: HttpResponse | None = super().pre_login(request, user, **options)
        if refusal is None and not integrity.may_sign_in(user, system_chain.current()):
            return errors.respond(request, _ALTERED)
        return refusal

    def authentication_failed(self, request: HttpRequest, **credentials: Any) -> None:
        record_failure(request, accounts.named(credentials.get("username", "")), "password")

    def respond_user_inactive(self, request: HttpRequest, user: Account) -> HttpResponse:
        record_failure(request, user, "deactivated")
        message = "An admin has deactivated it, and only an admin can bring it back."
        page = errors.ErrorPage(403, "This account is deactivated", message)
        return errors.respond(request, page)

    def login(self, request: HttpRequest, user: Account) -> None:
        steps = get_authentication_records(request, user)
        methods = [request.session.pop(METHOD_KEY, None)]
        methods += [step["method"] for step in steps if step["method"] != "mfa"]
        second_factor = steps[-1].get("type") if steps else None
        facts = f.SignInSucceeded(account=user.id, method=methods[-1], second_factor=second_factor)
        writer.record(user.actor_id, facts, address=_address(request))
        super().login(request, user)
        if user.identity:
            request.session.set_expiry(timedelta(seconds=settings.OIDC_SESSION_SECONDS))


class TotpAdapter(DefaultMFAAdapter):  # type: ignore[misc]
    error_messages = DefaultMFAAdapter.error_messages | {
        "incorrect_code": "That code is wrong, or has been used. "
        "Check your phone's clock, and try the app's next code."
    }

    def is_mfa_enabled(self, user: Account, types: Any = None) -> bool:
        return totp.is_enabled(user)

    def get_totp_label(self, user: Account) -> str:
        return user.username

    encrypt = staticmethod(encryption.encrypt)
    decrypt = staticmethod(encryption.decrypt)
