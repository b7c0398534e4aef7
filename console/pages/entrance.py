"""Ways in: allauth's sign-in, and two links that each work once, and only on POST."""

import functools
from collections.abc import Callable
from typing import Any
from uuid import UUID

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.utils import perform_login
from allauth.account.views import password_change
from django import forms
from django.contrib.auth.password_validation import validate_password
from django.contrib.auth.tokens import default_token_generator
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from console.pages import errors
from ledger import accounts
from ledger.errors import NotFound, Refusal
from ledger.models import Account

View = Callable[..., HttpResponse]


class Adapter(DefaultAccountAdapter):  # type: ignore[misc]
    error_messages = DefaultAccountAdapter.error_messages | {
        "username_password_mismatch": "That name and password do not match an account.",
        "too_many_login_attempts": "There were too many wrong tries. Wait five minutes.",
    }

    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def get_password_change_redirect_url(self, request: HttpRequest) -> str:
        return "/"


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
            problem = errors.Problem(refusal.status, "This link does not work", str(refusal))
            response = errors.respond(request, problem)
        # Under no-referrer a browser sends "Origin: null", which fails the CSRF check.
        response["Referrer-Policy"] = "strict-origin"
        return response

    return respond


@_secret_link
def welcome(request: HttpRequest, id: UUID, token: str) -> HttpResponse:
    with transaction.atomic():  # Of two who race with one link, the second finds it spent.
        account = Account.objects.select_for_update().filter(id=id, is_active=True).first()
        if account is None or not default_token_generator.check_token(account, token):
            message = (
                "It is wrong, has expired or was used. Sign in, or ask an admin for a new one."
            )
            raise NotFound("bad_link", message)
        form = PasswordForm(request, account)
        if not form.is_valid():
            return _ask(request, "account/welcome.html", form, account=account)
        account.set_password(form.cleaned_data["password"])
        account.save(update_fields=["password"])
    return _sign_in(request, account)


@_secret_link
def setup(request: HttpRequest, token: str) -> HttpResponse:
    accounts.check_setup_token(token)
    form = SetupForm(request)
    if not form.is_valid():
        return _ask(request, "account/setup.html", form)
    data = form.cleaned_data
    also = [role for role in ("approver", "auditor") if data[role]]
    try:
        account = accounts.add_first_admin(token, data["name"], data["password"], also)
    except Refusal as refusal:
        if refusal.code not in ("invalid_name", "account_exists"):
            raise
        form.add_error("name", str(refusal))
        return _ask(request, "account/setup.html", form)
    return _sign_in(request, account)


def change_password(request: HttpRequest) -> HttpResponse:
    """allauth would send an account with no password to a page that is not routed."""
    if isinstance(request.user, Account) and not request.user.has_usable_password():
        message = "This account has none to change. Ask an admin for a link that sets one."
        return errors.respond(request, errors.Problem(409, "No password", message))
    response: HttpResponse = password_change(request)
    return response


def _ask(request: HttpRequest, template: str, form: forms.Form, **context: Any) -> HttpResponse:
    return render(request, template, {"form": form, **context}, status=400 if form.errors else 200)


def _sign_in(request: HttpRequest, account: Account) -> HttpResponse:
    response: HttpResponse = perform_login(request, account, redirect_url="/")
    return response
