"""The forms of the sign-in pages, and of the pages that manage access."""

from typing import Any

from allauth.account import adapter as account_adapter
from allauth.core import context, ratelimit
from allauth.mfa import adapter as mfa_adapter
from allauth.mfa.base.forms import AuthenticateForm
from allauth.mfa.totp.forms import ActivateTOTPForm
from django import forms
from django.contrib.auth.password_validation import validate_password
from django.http import HttpRequest

from console.access.adapters import record_failure
from console.http.pages.forms import (
    VERBATIM,
    IdField,
    NumberField,
    PageForm,
    QueryForm,
    SuggestingInput,
    TextField,
    select,
)
from ledger.access import encryption, totp
from ledger.access.passkeys import LONGEST_LABEL
from ledger.models import Account

PENDING_SECRET = "pending_totp"


class PasswordForm(forms.Form):
    _widget = forms.PasswordInput({"autocomplete": "new-password"})
    password = forms.CharField(label="Password", strip=False, widget=_widget)
    again = forms.CharField(label="Password again", strip=False, widget=_widget)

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


class CodeForm(AuthenticateForm):  # type: ignore[misc]
    """A code from the app, or a recovery code. Each works once, and guesses are throttled."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["code"].widget.attrs |= {"autofocus": True, "inputmode": "numeric"}

    def clean_code(self) -> str:
        """allauth's own check would accept a code from any row, including a forged one."""
        request, code = context.request, str(self.cleaned_data["code"])
        throttle = {"action": "login_failed", "key": f"mfa-auth-user-{self.user.id}"}
        if not ratelimit.consume(request, **throttle):
            record_failure(request, self.user, "throttled")
            raise account_adapter.get_adapter().validation_error("too_many_login_attempts")
        self.authenticator = totp.use_code(self.user, code)
        if self.authenticator is None:
            record_failure(request, self.user, "code")
            raise mfa_adapter.get_adapter().validation_error("incorrect_code")
        ratelimit.clear(request, **throttle)
        return code


class AddAppForm(ActivateTOTPForm):  # type: ignore[misc]
    secret: str

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["code"].label = "Code"
        self.fields["code"].widget.attrs["inputmode"] = "numeric"
        # allauth keeps the new secret in the session in clear, where a reader of the database would
        # find it. Keep it encrypted instead, and keep the same one if the page is loaded again.
        session = context.request.session
        for key in [key for key, value in session.items() if value == self.secret]:
            del session[key]
        pending = session.setdefault(PENDING_SECRET, encryption.encrypt(self.secret))
        self.secret = encryption.decrypt(pending)


class AppCodeForm(PageForm):
    """What the security page asks before the app is changed. `CodeForm` checks it."""

    code = TextField(
        "Code, to change it", inputmode="numeric", autocomplete="one-time-code", required=True
    )


class NewGroupForm(PageForm):
    name = TextField(
        "Name", "cannot be changed later", strip=True, maxlength=100, required=True, **VERBATIM
    )


class MemberForm(PageForm):
    name = TextField("Account", widget=SuggestingInput, strip=True, required=True, **VERBATIM)


class GroupForm(PageForm):
    group = select("Group", "Choose a group", strip=True, required=True)


class EmailForm(PageForm):
    email = TextField("Email address", inputmode="email", **VERBATIM)


class GrantForm(PageForm):
    role = select("Role", "Choose a role", strip=True, required=True)
    agent = TextField(
        "On agent",
        widget=SuggestingInput,
        strip=True,
        empty_value=None,
        placeholder="Every agent",
        **VERBATIM,
    )


class NewAccountForm(GrantForm):
    name = TextField("Name", strip=True, maxlength=150, required=True, **VERBATIM)
    email = TextField("Email", "optional, for notifications", inputmode="email", **VERBATIM)
    role = select("Role", "None of its own", strip=True)
    group = select("Group", "None", strip=True)

    field_order = ["name", "email"]

    def clean(self) -> None:
        if (agent := self.cleaned_data["agent"]) and not self.cleaned_data["role"]:
            message = f"Choose the role that it holds on {agent}."
            raise forms.ValidationError(message, "role_required")


class _LifetimeField(NumberField):
    def clean(self, value: Any) -> Any:
        return None if value == "never" else super().clean(value)


class NewTokenForm(PageForm):
    label = TextField("Label", maxlength=100, placeholder="What it is for", autocomplete="off")
    days = _LifetimeField(
        "invalid_expiry", "Choose when the token expires.", label="Expires", widget=forms.Select
    )


class AccountTokenForm(NewTokenForm):
    person = TextField(
        "Used by", "cannot approve its MCP calls", strip=True, placeholder="You", autocomplete="off"
    )


class RevokeTokenForm(PageForm):
    token = IdField("invalid_field", "That is no token's id. Load the page again.")


class AccountsQuery(QueryForm):
    q = TextField()
    after = TextField()


class TokensQuery(QueryForm):
    page = TextField()


class RolesQuery(TokensQuery):
    at = TextField()
    at_zone = TextField()


class NewPasskeyForm(PageForm):
    label = TextField("Name", "optional, such as Work phone", maxlength=LONGEST_LABEL)
