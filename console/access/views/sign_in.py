"""The sign-in pages, and the two links that set a password. Only a POST uses a link up."""

import functools
from collections.abc import Callable
from typing import Any
from uuid import UUID

from allauth.account.utils import perform_login
from allauth.account.views import LoginView, password_change
from allauth.mfa.base.views import AuthenticateView
from django import forms
from django.conf import settings
from django.contrib.auth import logout
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from console.access.adapters import METHOD_KEY
from console.access.forms import CodeForm, PasswordForm, SetupForm
from console.http.pages import errors
from ledger.access import passwords
from ledger.errors import Refusal
from ledger.format.facts import SignInMethod
from ledger.models import Account


class Login(LoginView):  # type: ignore[misc]
    http_method_names = ["get", "head", "post"]

    def get_context_data(self, **given: Any) -> dict[str, Any]:
        provider = settings.OIDC and settings.OIDC.name
        return {**super().get_context_data(**given), "provider": provider}


@require_http_methods(["GET", "HEAD", "POST"])
def second_factor(request: Any) -> HttpResponse:
    # allauth takes a POST without "code" for a passkey's, and would trust a forged passkey row.
    if request.method == "POST" and "code" not in request.POST:
        request.POST = QueryDict("code=")
    response: HttpResponse = AuthenticateView.as_view(form_class=CodeForm)(request)
    if request.method == "POST" and response.status_code == 200:
        response.status_code = 400
    return response


def _secret_link(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Wrap a view whose path holds a token, which must not leave in a Referer header."""

    @require_http_methods(["GET", "HEAD", "POST"])
    @sensitive_post_parameters()
    @functools.wraps(view)
    def respond(request: HttpRequest, /, **path: Any) -> HttpResponse:
        try:
            response = view(request, **path)
        except Refusal as refusal:
            problem = errors.ErrorPage(refusal.status, "This link does not work", str(refusal))
            response = errors.respond(request, problem)
        # Under no-referrer a browser sends "Origin: null", which fails the CSRF check.
        response["Referrer-Policy"] = "strict-origin"
        return response

    return respond


@_secret_link
def welcome(request: HttpRequest, id: UUID, token: str) -> HttpResponse:
    account = passwords.account_for_link(id, token)
    form = PasswordForm(request, account)
    if not form.is_valid():
        return _render(request, "account/welcome.html", form, account=account)
    return sign_in(request, passwords.set_by_link(id, token, form.cleaned_data["password"]), "link")


@_secret_link
def setup(request: HttpRequest, token: str) -> HttpResponse:
    passwords.check_setup_token(token)
    form = SetupForm(request)
    if not form.is_valid():
        return _render(request, "account/setup.html", form)
    data = form.cleaned_data
    also = [role for role in ("approver", "auditor") if data[role]]
    try:
        account = passwords.add_first_admin(token, data["name"], data["password"], also)
    except Refusal as refusal:
        if refusal.code not in ("invalid_name", "account_exists"):
            raise
        form.add_error("name", str(refusal))
        return _render(request, "account/setup.html", form)
    return sign_in(request, account, "link")


@require_http_methods(["GET", "HEAD", "POST"])
def change_password(request: HttpRequest) -> HttpResponse:
    """allauth would send an account with no password to a page that is not routed."""
    if isinstance(request.user, Account) and not request.user.has_usable_password():
        message = "This account has none to change. Ask an admin for a link that sets one."
        if request.user.identity:
            message = "This account signs in through single sign-on. Change its password there."
        return errors.respond(request, errors.ErrorPage(409, "No password", message))
    response: HttpResponse = password_change(request)
    return response


def _render(request: HttpRequest, template: str, form: forms.Form, **context: Any) -> HttpResponse:
    return render(request, template, {"form": form, **context}, status=400 if form.errors else 200)


def sign_in(
    request: HttpRequest, account: Account, method: SignInMethod, after: str = "/"
) -> HttpResponse:
    """Sign in through allauth's stages, so that an account with an app is asked for a code."""
    logout(request)
    request.session[METHOD_KEY] = method
    response: HttpResponse = perform_login(request, account, redirect_url=after)
    return response
