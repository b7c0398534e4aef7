"""The pages on which anyone manages their own email address, authenticator app and tokens."""

from typing import Any

from allauth.mfa.recovery_codes.views import GenerateRecoveryCodesView
from allauth.mfa.totp.views import ActivateTOTPView
from django.contrib.auth import update_session_auth_hash
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse

from console.access import forms
from console.access.views import panels
from console.http.pages.addresses import local_path
from console.http.pages.page import Context, PageRequest, page_view
from ledger.access import accounts, tokens, totp
from ledger.access.transactions import chain_lock
from ledger.errors import Invalid
from ledger.models import Account


@page_view(form=True)
def overview(page: PageRequest) -> HttpResponse:
    account = page.request.user
    assert isinstance(account, Account)
    if done := panels.submit(page, lambda: _act(page, account)):
        return done
    context = panels.credentials(page, account) | {"codes_left": len(totp.unused_codes(account))}
    context |= {"seen": {"email": account.email}, "onward": _onward(page.request)}
    return page.render("access/security.html", context | {"code_form": forms.AppCodeForm()})


def _onward(request: HttpRequest) -> str:
    """The page that was asked for when an app had to be added first, if there was one."""
    return local_path(request.GET.get("next", ""))


def _act(page: PageRequest, account: Account) -> str | None:
    if page.action in ("renew_codes", "disable_totp"):
        form = forms.CodeForm(page.request.POST, user=account)
        if not form.is_valid():
            raise Invalid("wrong_code", " ".join(form.errors["code"]))
    match page.action:
        case "renew_codes":
            with totp.renewing_codes(account):
                GenerateRecoveryCodesView.as_view(success_url=page.request.path)(page.request)
            panels.show_once(page.request, "codes", "\n".join(totp.unused_codes(account)))
            return "Your old recovery codes no longer work."
        case "disable_totp":
            totp.remove(account.actor_id, account)
            return "Your authenticator app is removed."
        case "email":
            with chain_lock():
                account.refresh_from_db()
                page.require_unchanged("Your email address", {"email": account.email})
                accounts.set_email(page.actor, account, page.read(forms.EmailForm)["email"])
            return "Your email address is saved."
        case "add_token":
            secret = tokens.add_own_token(page.actor, **page.read(forms.NewTokenForm))
            return panels.show_token(page, account, secret)
    return panels.revoke_token(page)


@page_view(form=True)
def totp_setup(page: PageRequest) -> HttpResponse:
    assert isinstance(page.request.user, Account)
    if totp.is_enabled(page.request.user):
        return HttpResponseRedirect(_onward(page.request) or reverse("account_security"))
    response: HttpResponse = _AddApp.as_view()(page.request)
    return response


class _AddApp(ActivateTOTPView):  # type: ignore[misc]
    form_class = forms.AddAppForm
    template_name = "mfa/setup.html"

    def get_context_data(self, **given: Any) -> Context:
        context: Context = super().get_context_data(**given)
        svg, secret = context["totp_svg"], context["form"].secret
        return (
            context
            | {
                "qr": svg[svg.index("<svg") :],  # It goes inline, as the CSP allows no data: URL.
                "key": " ".join(secret[at : at + 4] for at in range(0, len(secret), 4)),
                "required": totp.is_required(),
            }
        )

    def get_success_url(self) -> str:
        """The recovery codes come first, and that page leads on."""
        onward = _onward(self.request)
        return reverse("account_security", query={"next": onward} if onward else None)

    def form_valid(self, form: forms.AddAppForm) -> HttpResponse:
        request, account = self.request, self.request.user
        with totp.enabling(account, form.cleaned_data["code"]):
            super().form_valid(form)
        del request.session[forms.PENDING_SECRET]
        update_session_auth_hash(request, account)  # Every other session has ended.
        panels.show_once(request, "codes", "\n".join(totp.unused_codes(account)))
        return HttpResponseRedirect(self.get_success_url(), status=303)

    def form_invalid(self, form: forms.AddAppForm) -> Any:
        return self.render_to_response(self.get_context_data(form=form), status=400)
