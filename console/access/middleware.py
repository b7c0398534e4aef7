"""Decides who is signed in, and keeps out an account that lacks a required second factor."""

from typing import Any

from django.contrib import auth
from django.contrib.auth.models import AnonymousUser
from django.contrib.auth.views import redirect_to_login
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin
from django.utils.functional import SimpleLazyObject

from console.http.pages import errors
from ledger.access import integrity, sessions
from ledger.models import Account
from ledger.store import system_chain
from ledger.store.database import Unreachable

_OPEN = ("totp_setup", "account_logout", "welcome")
_NEEDED = errors.ErrorPage(
    403,
    "Set up two-step sign-in first",
    "Nothing was changed. An admin now requires an authenticator app for every account.",
    retry=True,
)


class SignInMiddleware(MiddlewareMixin):
    """Replaces Django's `AuthenticationMiddleware`, so that the system chain must agree too."""

    def process_request(self, request: Any) -> None:
        request.user = SimpleLazyObject(lambda: _signed_in(request))

    def process_view(self, request: HttpRequest, *_: Any) -> HttpResponse | None:
        """While an app is required, an account without one reaches only the page that adds it."""
        assert request.resolver_match
        if request.resolver_match.url_name in _OPEN:
            return None
        try:
            if not (isinstance(request.user, Account) and getattr(request, "lacks_app", True)):
                return None
        except Unreachable:  # The error pages' middleware sees only what a view raises.
            return errors.database_away(request)
        setup = redirect_to_login(request.get_full_path(), "totp_setup")
        return errors.send_elsewhere(request, setup, _NEEDED)


def _signed_in(request: Any) -> Account | AnonymousUser:
    account = auth.get_user(request)
    if not isinstance(account, Account):
        return AnonymousUser()
    state = system_chain.current()
    signed_out = sessions.row_key(request.session.session_key) in state.signed_out
    if signed_out or not integrity.may_sign_in(account, state):
        return AnonymousUser()
    # This saves `process_view` a second read of the chain.
    request.lacks_app = state.totp_required and state.accounts[account.id].app is None
    return account


@receiver(auth.user_logged_out)
def _record_sign_out(request: HttpRequest, user: object, **_: object) -> None:
    if isinstance(user, Account) and request.session.session_key:
        sessions.record_sign_out(user, request.session.session_key)
