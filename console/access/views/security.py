"""Anyone's own password, email address, authenticator app and tokens."""

import functools

from allauth.mfa.adapter import get_adapter
from allauth.mfa.totp.internal.auth import generate_totp_secret
from django.contrib.auth import update_session_auth_hash
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.safestring import mark_safe

from console.access import forms
from console.access.adapters import CodeForm
from console.http.pages.page import Context, Done, PageRequest, page_view
from ledger.access import accounts, encryption, tokens, totp
from ledger.errors import Invalid
from ledger.models import Account

_PENDING = "pending_totp"


def _own(page: PageRequest) -> Account:
    assert isinstance(page.request.user, Account)
    return page.request.user


@page_view(form=True)
def overview(page: PageRequest) -> HttpResponse:
    account = _own(page)

    def email() -> str:
        accounts.set_email(page.actor, account, page.field("email"))
        return "Your email address is saved."

    def renew_codes() -> str:
        _check_code(page)
        forms.show_once(page.request, "codes", "\n".join(totp.renew_codes(account)))
        return "Your old recovery codes no longer work."

    def disable_totp() -> str:
        _check_code(page)
        totp.disable(account)
        return "Your authenticator app is removed."

    def context() -> Context:
        return {
            "account": account,
            "tokens": tokens.visible(page.actor).filter(account=account),
            **forms.lifetimes(account),
            "has_totp": totp.is_enabled(account),
            "codes_left": totp.codes_left(account),
        }

    acts: forms.Acts = {
        **{act.__name__: act for act in (email, renew_codes, disable_totp)},
        **forms.token_acts(page, functools.partial(tokens.add_own_token, page.actor)),
    }
    return forms.respond(page, "access/security.html", acts, context)


def _check_code(page: PageRequest) -> None:
    form = CodeForm(page.request, _own(page))
    if not form.is_valid():
        raise Invalid("wrong_code", " ".join(form.errors["code"]))


@page_view(form=True)
def totp_setup(page: PageRequest) -> HttpResponse:
    account, session = _own(page), page.request.session
    if totp.is_enabled(account):
        return redirect("account_security")
    secret = encryption.decrypt(
        session.setdefault(_PENDING, encryption.encrypt(generate_totp_secret()))
    )

    def enable() -> Done:
        codes = totp.enable(account, secret, page.field("code"))
        del session[_PENDING]
        update_session_auth_hash(page.request, account)
        forms.show_once(page.request, "codes", "\n".join(codes))
        return Done("Two-step sign-in is on.", reverse("account_security"))

    adapter = get_adapter()
    drawing = adapter.build_totp_svg(adapter.build_totp_url(account, secret))
    context = {
        "qr": mark_safe(drawing[drawing.index("<svg") :]),  # Inline, as the CSP allows no data:.
        "key": " ".join(secret[at : at + 4] for at in range(0, len(secret), 4)),
        "required": totp.is_required(),
        "frame": {},  # Nothing of the console shows before the gate, not even a count.
    }
    return page.submit(enable) or page.render("mfa/setup.html", context)
