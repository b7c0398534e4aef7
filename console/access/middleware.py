"""Says who is signed in: whoever Django finds in the session, if the system chain agrees."""

from collections.abc import Callable
from typing import Any

from django.contrib import auth
from django.contrib.auth.models import AnonymousUser
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.utils.functional import SimpleLazyObject

from ledger.access import integrity, sessions, totp
from ledger.models import Account
from ledger.store import system_chain

Handler = Callable[[HttpRequest], HttpResponse]


def middleware(get_response: Handler) -> Handler:
    """In place of Django's `AuthenticationMiddleware`."""

    def respond(request: Any) -> HttpResponse:
        request.user = SimpleLazyObject(lambda: _signed_in(request))
        return get_response(request)

    return respond


def _signed_in(request: Any) -> Account | AnonymousUser:
    account = auth.get_user(request)
    if not isinstance(account, Account):
        return AnonymousUser()
    state = system_chain.current()
    signed_out = sessions.row_key(request.session.session_key) in state.signed_out
    if signed_out or not integrity.may_sign_in(account, state):
        return AnonymousUser()
    # For the gate, which would otherwise have to read the chain again.
    request.lacks_app = totp.is_required(state) and state.accounts[account.id].app is None
    return account


@receiver(auth.user_logged_out)
def _record_sign_out(request: HttpRequest, user: object, **_: object) -> None:
    if isinstance(user, Account) and request.session.session_key:
        sessions.record_sign_out(user, request.session.session_key)
