"""An admin's list of accounts, and the page of one."""

from uuid import UUID

from django.db.models import Q
from django.http import HttpResponse
from django.urls import reverse

from console.access import forms
from console.access.views import panels
from console.http.api.outputs import page_link
from console.http.pages import listing
from console.http.pages.page import Context, Done, PageRequest, page_view
from ledger.access import accounts, grants, groups, passkeys, passwords, tokens, totp
from ledger.access.actors import May, actor_for
from ledger.errors import Invalid
from ledger.models import Account


@page_view(form=True)
def index(page: PageRequest) -> HttpResponse:
    page.actor.require(May.ADMINISTER)
    if redirect := panels.submit(page, lambda: _act_on_list(page)):
        return redirect
    asked = page.read(forms.AccountsQuery)
    if not "".join(asked.values()).isprintable():
        raise Invalid("invalid_parameter", "No name or address has such a character.")
    rows = accounts.visible(page.actor).filter(username__gt=asked.get("after", ""))
    if words := asked.get("q"):
        rows = rows.filter(Q(username__icontains=words) | Q(email__icontains=words))
    found = list(rows.prefetch_related("groups")[: listing.PAGE + 1])
    shown = found[: listing.PAGE]
    names = groups.visible(page.actor).values_list("name", flat=True)
    context = {
        "form": page.form(
            forms.NewAccountForm, "add", choices=panels.grant_choices() | {"group": names}
        ),
        "rows": list(grants.grants_of_many(shown).items()),
        "next": shown[-1].username if len(found) > len(shown) else None,
        "asked": asked,
        "protected": totp.enabled_among(shown),
        "totp_required": totp.is_required(),
    }
    return page.render("access/accounts.html", context)


def _act_on_list(page: PageRequest) -> str | Done | None:
    if page.action in ("require_totp", "relax_totp"):
        required = page.action == "require_totp"
        totp.require(page.actor, required)
        return f"Two-step sign-in is now {'required' if required else 'optional'}."
    if page.action != "add":
        return None
    new = page.read(forms.NewAccountForm)
    roles, agents, joined = ([new[key]] if new[key] else [] for key in ("role", "agent", "group"))
    account = accounts.add(
        page.actor, new["name"], roles, agents, email=new["email"], groups=joined
    )
    if "service" not in actor_for(account).grants:
        _show_password_link(page, account)
    return Done(f"{account} is added.", reverse("account", args=[account.id]))


@page_view(form=True)
def detail(page: PageRequest, id: UUID) -> HttpResponse:
    account = accounts.get(page.actor, id)
    if redirect := panels.submit_as_seen(
        page, f"Account {account}", lambda: _seen(account), lambda: _act(page, account)
    ):
        return redirect
    seen = _seen(account)
    joined = list(account.groups.order_by("name"))
    context = panels.grants_panel(page, account) | panels.credentials(
        page, account, forms.AccountTokenForm
    )
    context["joined"] = list(grants.grants_of_many(joined).items())
    if names := groups.visible(page.actor).exclude(user=account).values_list("name", flat=True):
        context["group_form"] = page.form(forms.GroupForm, "join", choices={"group": names})
    return page.render("access/account.html", context | {"seen": seen})


def _seen(account: Account) -> Context:
    account.refresh_from_db()  # A colleague, or a change that was refused, may have altered it.
    return {
        "active": account.is_active,
        "email": account.email,
        "grants": list(grants.grants_of(account)),
        "groups": list(account.groups.all()),
        "app": totp.is_enabled(account),
        "passkeys": [key.fingerprint for key in passkeys.of(account.actor_id)],
    }


def _act(page: PageRequest, account: Account) -> str | None:
    actor = page.actor
    match page.action:
        case "deactivate":
            accounts.deactivate(actor, account)
            return f"{account} is deactivated, and its tokens are revoked."
        case "reactivate":
            accounts.reactivate(actor, account)
            return f"{account} is active again."
        case "reset_totp":
            totp.reset(actor, account)
            return f"{account} is signed out, and has no authenticator app now."
        case "reset_passkeys":
            passkeys.reset(actor, account)
            return f"{account} is signed out, and has no passkey now."
        case "email":
            accounts.set_email(actor, account, page.read(forms.EmailForm)["email"])
            return f"The email address of {account} is saved."
        case "join" | "leave":
            group = groups.find(actor, page.read(forms.GroupForm)["group"])
            return panels.change_membership(page, group, account)
        case "link":
            return _show_password_link(page, account)
        case "grant" | "revoke":
            return panels.change_grant(page, account)
        case "add_token":
            form = page.read(forms.AccountTokenForm)
            person = accounts.find(form["person"]) if form["person"] else None
            secret = tokens.add_token(actor, account, form["label"], form["days"], person)
            return panels.show_token(page, account, secret)
    return panels.revoke_token(page)


def _show_password_link(page: PageRequest, account: Account) -> str:
    path = passwords.password_link(page.actor, account)
    panels.show_once(page.request, "link", page_link(page.request, path))
    return f"A password link for {account} is made."
