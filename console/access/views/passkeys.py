"""The page on which anyone adds and removes their own passkeys."""

import json

from django.http import HttpResponse
from django.urls import reverse

from console.access import forms
from console.http.pages import passkeys as browser
from console.http.pages.addresses import local_path
from console.http.pages.page import Context, Done, PageRequest, page_view
from ledger.access import passkeys
from ledger.errors import Invalid
from ledger.models import Account


@page_view(form=True)
def overview(page: PageRequest) -> HttpResponse:
    request, owner = page.request, page.actor.id
    assert isinstance(request.user, Account)
    vouching: Context = {}
    if done := page.submit(
        lambda: _remove(page) if page.action == "remove" else _add(page, vouching)
    ):
        return done
    usable = passkeys.usable(owner)
    context = {
        "keys": [
            (
                key,
                label,
                browser.to_sign(usable, passkeys.removal_challenge(owner, key.fingerprint)),
            )
            for key, label in passkeys.labelled(owner)
        ],
        "usable": usable,
        "creates": json.dumps(passkeys.creation_options(request.user)),
        "form": page.form(forms.NewPasskeyForm, "add"),
        "vouching": vouching,
        "wrong_address": browser.wrong_address(request),
    }
    return page.render("access/passkeys.html", context)


def _add(page: PageRequest, vouching: Context) -> Done | None:
    """Enrol the new key. If another must vouch for it first, fill in `vouching` to ask for that."""
    request, label = page.request, page.read(forms.NewPasskeyForm)["label"]
    made, voucher = browser.answer(request, "new_key"), browser.answer(request)
    if made is None:
        message = "The browser sent no passkey. Allow JavaScript on this site, and try again."
        raise Invalid("invalid_passkey", message)
    if usable := passkeys.usable(page.actor.id):
        signs = browser.to_sign(usable, passkeys.voucher_challenge(page.actor, made))
        vouching |= {"new_key": made.json, "label": label, "signs": signs}
        if voucher is None:
            return None
    passkeys.enrol(page.actor, made, label, voucher)
    onward = local_path(request.GET.get("next", ""))
    return Done("Your passkey is added.", onward or reverse("passkeys"))


def _remove(page: PageRequest) -> Done:
    passkeys.remove(page.actor, page.request.POST.get("key", ""), browser.answer(page.request))
    return Done("The passkey is removed. Delete it from its device too.", reverse("passkeys"))
