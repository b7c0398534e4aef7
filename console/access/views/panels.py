"""What several access pages share. Each page has many forms, told apart by `page.action`."""

from collections.abc import Callable

from django.contrib.auth.models import Group
from django.http import HttpRequest, HttpResponse

from console.access import forms
from console.http.pages.page import Context, Done, PageRequest
from ledger.access import encryption, grants, groups, passkeys, tokens, totp
from ledger.access.transactions import chain_lock
from ledger.errors import Invalid
from ledger.format.plurals import counted
from ledger.models import Account, Agent
from ledger.models.catalog import ROLES

_SECRET = "shown_once"


def submit(page: PageRequest, act: Callable[[], str | Done | None]) -> HttpResponse | None:
    """Like `page.submit`. A message stays on this page, and None means an unknown action."""

    def checked() -> Done:
        if (done := act()) is None:
            raise Invalid("unknown_action", "That form is not one of this page's. Load it again.")
        return done if isinstance(done, Done) else Done(done, page.request.path)

    return page.submit(checked)


def submit_as_seen(
    page: PageRequest,
    subject: str,
    seen: Callable[[], Context],
    act: Callable[[], str | Done | None],
) -> HttpResponse | None:
    """Like `submit`, for a page whose forms carry its version. `seen` reads that afresh."""

    def checked() -> str | Done | None:
        with chain_lock():
            page.require_unchanged(subject, seen())
            return act()

    return submit(page, checked)


def show_once(request: HttpRequest, kind: str, secret: str) -> None:
    """Keep the secret in the session, encrypted, for the page that follows the redirect."""
    request.session[_SECRET] = [kind, encryption.encrypt(secret)]


def grant_choices() -> Context:
    published = Agent.objects.exclude(definition=None).order_by("name")
    roles = [(role, role.capitalize()) for role in ROLES]
    return {"role": roles, "agent": list(published.values_list("name", flat=True))}


def grants_panel(page: PageRequest, holder: grants.Holder) -> Context:
    choices = grant_choices()
    form = page.form(forms.GrantForm, "grant", choices=choices)
    return {"grants": grants.grants_of(holder), "agents": choices["agent"], "grant_form": form}


def change_grant(page: PageRequest, holder: grants.Holder) -> str:
    grant = grants.RoleGrant(**page.read(forms.GrantForm))
    if page.action == "grant":
        grants.grant(page.actor, holder, grant.role, grant.agent)
        return f"{holder} is now {grant}."
    grants.revoke(page.actor, holder, grant.role, grant.agent)
    return f"{holder} is no longer granted {grant}."


def change_membership(page: PageRequest, group: Group, account: Account) -> str:
    if page.action == "join":
        groups.add_member(page.actor, group, account)
        return f"{account} is now in {group}."
    groups.remove_member(page.actor, group, account)
    return f"{account} has left {group}."


def credentials(
    page: PageRequest, account: Account, token_form: type[forms.NewTokenForm] = forms.NewTokenForm
) -> Context:
    """The context for an account's credentials, and for any secret that is to be shown once."""
    secret: dict[str, str] = {}
    lifetimes = [(str(days), f"In {counted(days, 'day')}") for days in (7, 30, 90, 365)]
    lifetimes += [] if account.identity else [("never", "Never")]
    usual = {"days": tokens.PROVIDER_DAYS if account.identity else 90}
    if page.request.method == "GET" and _SECRET in page.request.session:
        kind, encrypted = page.request.session.pop(_SECRET)
        secret[kind] = encryption.decrypt(encrypted)
    return {
        "secret": secret,
        "account": account,
        "has_totp": totp.is_enabled(account),
        "passkeys": passkeys.labelled(account.actor_id),
        "tokens": tokens.visible(page.actor).filter(account=account),
        "token_form": page.form(
            token_form, "add_token", initial=usual, choices={"days": lifetimes}
        ),
        "email_form": page.form(forms.EmailForm, "email", initial={"email": account.email}),
    }


def show_token(page: PageRequest, account: Account, secret: str) -> str:
    show_once(page.request, "token", secret)
    return f"The token is made for {account}."


def revoke_token(page: PageRequest) -> str | None:
    if page.action != "revoke_token":
        return None
    id = page.read(forms.RevokeTokenForm)["token"]
    tokens.revoke_token(page.actor, id)
    return f"Token {str(id)[:8]} is revoked."
