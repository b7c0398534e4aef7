"""While a second factor is required, an account without one reaches only the page that adds it."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.deprecation import MiddlewareMixin

from console.http.pages import errors
from ledger.models import Account
from ledger.store.database import Unreachable

_OPEN = ("totp_setup", "account_logout", "welcome")
_NEEDED = errors.ErrorPage(
    403,
    "Set up two-step sign-in first",
    "Nothing was changed. An admin now requires an authenticator app for every account.",
    retry=True,
)


class SecondFactorGate(MiddlewareMixin):
    def process_view(
        self, request: HttpRequest, view: Callable[..., Any], *arguments: Any
    ) -> HttpResponse | None:
        assert request.resolver_match
        if request.path_info.startswith("/api/") or request.resolver_match.url_name in _OPEN:
            return None
        try:
            if not (isinstance(request.user, Account) and getattr(request, "lacks_app", True)):
                return None
        except Unreachable:  # Django shows `process_exception` only what a view raises.
            return errors.database_away(request)
        if getattr(request, "htmx", False):
            return HttpResponse(status=401)
        if request.method == "POST":
            return errors.respond(request, _NEEDED)
        return redirect("totp_setup")
