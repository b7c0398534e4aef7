"""An admin's list of accounts, and the page of one."""

import functools
from uuid import UUID

from django.db.models import Q
from django.http import HttpResponse
from django.urls import reverse

from console.access import forms
from console.http.api.outputs import absolute
from console.http.pages import listing
from console.http.pages.page import Context, Done, PageRequest, page_view
from ledger.access import accounts, grants, groups, passwords, tokens, totp
from ledger.access.actors import May, actor_for
from ledger.errors import Invalid
from ledger.models import Account


@page_view(form=True)
def index(page: PageRequest) -> HttpResponse:
    page.actor.require(May.ADMINISTER)

    def add() -> Done:
        agent, role, group = (page.field(name).strip() for name in ("agent", "role", "group"))
        if agent and not role:
            raise Invalid("role_required", f"Choose the role that it holds on {agent}.")
        account = accounts.add(
            page.actor,
            page.field("name").strip(),
            [role] if role else [],
            [agent] if agent else [],
            email=page.field("email"),
            groups=[group] if group else [],
        )
        if "service" not in actor_for(account).grants:
            _link(page, account)
        return Done(f"{account} is added.", reverse("account", args=[account.id]))

    def require(required: bool) -> str:
        totp.require(page.actor, required)
        return f"Two-step sign-in is now {'required' if required else 'optional'}."

    acts: forms.Acts = {
        "add": add,
        "require_totp": lambda: require(True),
        "relax_totp": lambda: require(False),
    }
    return forms.respond(page, "access/accounts.html", acts, lambda: _listed(page))


def _listed(page: PageRequest) -> Context:
    asked = listing.parameters(page.request, "q", "after")
    if not "".join(asked.values()).isprintable():
        raise Invalid("invalid_parameter", "No name or address has such a character.")
    rows = accounts.visible(page.actor).filter(username__gt=asked.get("after", ""))
    if words := asked.get("q"):
        rows = rows.filter(Q(username__icontains=words) | Q(email__icontains=words))
    found = list(rows.prefetch_related("groups")[: listing.PAGE + 1])
    shown = found[: listing.PAGE]
    return forms.choices() | {
        "rows": list(grants.grants_of_many(shown).items()),
        "next": shown[-1].username if len(found) > len(shown) else None,
        "asked": asked,
        "protected": totp.enabled_among(shown),
        "groups": groups.visible(page.actor),
        "totp_required": totp.is_required(),
    }


@page_view(form=True)
def detail(page: PageRequest, id: UUID) -> HttpResponse:
    actor = page.actor
    account = accounts.get(actor, id)

    def deactivate() -> str:
        accounts.deactivate(actor, account)
        return f"{account} is deactivated, and its tokens are revoked."

    def reactivate() -> str:
        accounts.reactivate(actor, account)
        return f"{account} is active again."

    def reset_totp() -> str:
        totp.reset(actor, account)
        return f"{account} is signed out, and has no authenticator app now."

    def email() -> str:
        accounts.set_email(actor, account, page.field("email"))
        return "The email address is saved."

    def join() -> str:
        groups.add_member(actor, group := groups.find(actor, page.field("group")), account)
        return f"{account} is now in {group}."

    def leave() -> str:
        groups.remove_member(actor, group := groups.find(actor, page.field("group")), account)
        return f"{account} has left {group}."

    acts: forms.Acts = {
        **{act.__name__: act for act in (deactivate, reactivate, reset_totp, email, join, leave)},
        "link": lambda: _link(page, account),
        **forms.grant_acts(page, account),
        **forms.token_acts(page, functools.partial(tokens.add_token, actor, account)),
    }
    return forms.respond(page, "access/account.html", acts, lambda: _described(page, id))


def _described(page: PageRequest, id: UUID) -> Context:
    account = accounts.get(page.actor, id)  # Afresh, since a refused change was undone.
    joined = list(account.groups.order_by("name"))
    return forms.choices() | {
        "account": account,
        "grants": grants.grants_of(account),
        "joined": list(grants.grants_of_many(joined).items()),
        "joinable": groups.visible(page.actor).exclude(user=account),
        "tokens": tokens.visible(page.actor).filter(account=account),
        **forms.lifetimes(account),
        "has_totp": totp.is_enabled(account),
    }


def _link(page: PageRequest, account: Account) -> str:
    link = absolute(page.request, passwords.password_link(page.actor, account))
    forms.show_once(page.request, "link", link)
    return "The link is made."
