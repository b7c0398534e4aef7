"""Ways in: allauth's sign-in, and two links that each work once, and only on POST."""

import functools
from collections.abc import Callable
from typing import Any
from uuid import UUID

from allauth.account.internal.decorators import login_stage_required
from allauth.account.internal.flows.login import record_authentication
from allauth.account.utils import perform_login
from allauth.account.views import LoginView, password_change
from allauth.mfa.stages import AuthenticateStage
from django import forms
from django.conf import settings
from django.contrib.auth import logout
from django.contrib.auth.password_validation import validate_password
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from console.access.adapters import CodeForm
from console.http.pages import errors
from ledger.access import passwords
from ledger.errors import Refusal
from ledger.format.facts import SignInMethod
from ledger.models import Account

View = Callable[..., HttpResponse]


class Login(LoginView):  # type: ignore[misc]
    http_method_names = ["get", "head", "post"]

    def get_context_data(self, **given: Any) -> dict[str, Any]:
        provider = settings.OIDC and settings.OIDC.name
        return {**super().get_context_data(**given), "provider": provider}


@require_http_methods(["GET", "HEAD", "POST"])
@login_stage_required(AuthenticateStage.key, "account_login")  # type: ignore[untyped-decorator]
def second_factor(request: Any) -> HttpResponse:
    stage = request._login_stage
    form = CodeForm(request, stage.login.user)
    if not form.is_valid():
        return _ask(request, "mfa/authenticate.html", form)
    form.save()
    response: HttpResponse = stage.exit()
    return response


def _password(label: str) -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password"})
    return forms.CharField(label=label, strip=False, widget=widget)


class PasswordForm(forms.Form):
    password = _password("Password")
    again = _password("Password again")

    def __init__(self, request: HttpRequest, account: Account | None = None) -> None:
        super().__init__(request.POST if request.method == "POST" else None)
        self._account = account

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if password := data.get("password"):
            try:
                validate_password(password, self._account or Account(username=data.get("name", "")))
            except forms.ValidationError as error:
                self.add_error("password", error)
            if data.get("again", password) != password:
                self.add_error("again", "The two passwords differ.")
        return data


class SetupForm(PasswordForm):
    name = forms.CharField(
        label="Account name",
        widget=forms.TextInput({"autocomplete": "username", "autocapitalize": "none"}),
    )
    approver = forms.BooleanField(label="Also decide approvals", initial=True, required=False)
    auditor = forms.BooleanField(label="Also audit the ledger", initial=True, required=False)

    field_order = ["name"]


def _secret_link(view: View) -> View:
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
    account = passwords.linked(id, token)
    form = PasswordForm(request, account)
    if not form.is_valid():
        return _ask(request, "account/welcome.html", form, account=account)
    return sign_in(request, passwords.set_by_link(id, token, form.cleaned_data["password"]), "link")


@_secret_link
def setup(request: HttpRequest, token: str) -> HttpResponse:
    passwords.check_setup_token(token)
    form = SetupForm(request)
    if not form.is_valid():
        return _ask(request, "account/setup.html", form)
    data = form.cleaned_data
    also = [role for role in ("approver", "auditor") if data[role]]
    try:
        account = passwords.add_first_admin(token, data["name"], data["password"], also)
    except Refusal as refusal:
        if refusal.code not in ("invalid_name", "account_exists"):
            raise
        form.add_error("name", str(refusal))
        return _ask(request, "account/setup.html", form)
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


def _ask(request: HttpRequest, template: str, form: forms.Form, **context: Any) -> HttpResponse:
    return render(request, template, {"form": form, **context}, status=400 if form.errors else 200)


def sign_in(
    request: HttpRequest, account: Account, method: SignInMethod, after: str = "/"
) -> HttpResponse:
    """Through allauth's stages, so an account with a second factor is asked for it."""
    logout(request)
    record_authentication(request, account, method)
    response: HttpResponse = perform_login(request, account, redirect_url=after)
    return response
