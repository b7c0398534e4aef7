"""What the access pages share: several forms on one page, and secrets that are shown once."""

from collections.abc import Callable, Mapping
from uuid import UUID

from django.http import HttpRequest, HttpResponse

from console.http.pages.page import Context, Done, PageRequest
from ledger.access import encryption, grants, tokens
from ledger.access.grants import Holder
from ledger.errors import Invalid
from ledger.models import Account, Agent
from ledger.models.catalog import ROLES

Acts = Mapping[str, Callable[[], str | Done]]
"""By the form's `action`. One that returns only a message stays on the page."""

_SECRET = "shown_once"


def respond(
    page: PageRequest, template: str, acts: Acts, context: Callable[[], Context]
) -> HttpResponse:
    def act() -> Done:
        if page.field("action") not in acts:
            raise Invalid("unknown_action", "That form is not one of this page's. Load it again.")
        done = acts[page.field("action")]()
        return done if isinstance(done, Done) else Done(done, page.request.path)

    return page.submit(act) or page.render(template, context() | _take_secret(page.request))


def show_once(request: HttpRequest, kind: str, secret: str) -> None:
    """It waits, encrypted, for the page that follows the redirect."""
    request.session[_SECRET] = [kind, encryption.encrypt(secret)]


def _take_secret(request: HttpRequest) -> Context:
    if request.method != "GET" or _SECRET not in request.session:
        return {}
    kind, sealed = request.session.pop(_SECRET)
    return {"secret": {kind: encryption.decrypt(sealed)}}


def lifetimes(account: Account) -> Context:
    """What a token's form offers, in days, and which of them it starts with."""
    if account.identity:
        return {"lifetimes": ("7", "30", "90", "365"), "lifetime": str(tokens.PROVIDER_DAYS)}
    return {"lifetimes": ("7", "30", "90", "365", "never"), "lifetime": "90"}


def choices() -> Context:
    """For an admin's pages."""
    published = Agent.objects.exclude(definition=None).order_by("name")
    return {"roles": ROLES, "agents": list(published.values_list("name", flat=True))}


def grant_acts(page: PageRequest, holder: Holder) -> Acts:
    asked = grants.Grant(page.field("role"), page.field("agent").strip() or None)

    def grant() -> str:
        grants.grant(page.actor, holder, asked.role, asked.agent)
        return f"{holder} is now {asked}."

    def revoke() -> str:
        grants.revoke(page.actor, holder, asked.role, asked.agent)
        return f"{holder} is no longer granted {asked}."

    return {"grant": grant, "revoke": revoke}


def token_acts(page: PageRequest, issue: Callable[[str, int | None], str]) -> Acts:
    def add() -> str:
        show_once(page.request, "token", issue(page.field("label"), _days(page.field("days"))))
        return "The token is made."

    return {"add_token": add, **revocation(page)}


def revocation(page: PageRequest) -> Acts:
    def revoke() -> str:
        try:
            id = UUID(page.field("token"))
        except ValueError:
            raise Invalid("invalid_field", "That is no token's id. Load the page again.") from None
        tokens.revoke_token(page.actor, id)
        return "The token is revoked."

    return {"revoke_token": revoke}


def _days(text: str) -> int | None:
    if text == "never":
        return None
    if not text.isdecimal() or len(text) > 9:
        raise Invalid("invalid_expiry", "Choose when the token expires.")
    return int(text)
