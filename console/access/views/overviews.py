"""Two views across all accounts: their tokens, and their roles at any time."""

import contextlib
from datetime import UTC, datetime
from typing import Any

from django.core.paginator import InvalidPage, Page, Paginator
from django.db.models import Q
from django.http import HttpResponse, QueryDict

from console.access import forms
from console.access.views import panels
from console.http.pages import listing
from console.http.pages.page import PageRequest, page_view
from console.http.pages.schema_forms import SchemaForm
from ledger.access import role_history, tokens
from ledger.access.actors import May
from ledger.errors import Invalid
from ledger.store import clock

_AS_OF = {"anyOf": [{"type": "string", "format": "date-time"}, {"type": "null"}]}


@page_view(form=True)
def every_token(page: PageRequest) -> HttpResponse:
    page.actor.require(May.ADMINISTER)
    if redirect := panels.submit(page, lambda: panels.revoke_token(page)):
        return redirect
    live = tokens.visible(page.actor).filter(revoked_at=None)
    live = live.filter(Q(expires_at=None) | Q(expires_at__gt=clock.now()))
    shown = _page(Paginator(live, listing.PAGE), page.read(forms.TokensQuery))
    return page.render("access/tokens.html", {"tokens": shown})


@page_view()
def roles(page: PageRequest) -> HttpResponse:
    page.actor.require(May.SEE_ROLES)
    asked = page.read(forms.RolesQuery)
    if "at_zone" in page.request.GET:
        field = SchemaForm(_AS_OF, page.request.GET, "at", title="As of")
        try:
            typed = field.read()
            moment = datetime.fromisoformat(typed) if typed else None
        except Invalid as refusal:
            page.refusal = refusal
            return page.render("access/roles.html", {"as_of": field})
    else:
        moment = _linked_moment(asked["at"]) if "at" in asked else None
        shown = moment and moment.isoformat()
        field = SchemaForm(_AS_OF, QueryDict(), "at", title="As of", value=shown)
    held = Paginator(role_history.at(page.actor, moment), 4 * listing.PAGE)
    context = {"rows": _page(held, asked), "as_of": field, "moment": moment}
    return page.render("access/roles.html", context)


def _linked_moment(text: str) -> datetime:
    """Read a time that a link gives in one piece, as the API takes it."""
    with contextlib.suppress(ValueError):
        moment = datetime.fromisoformat(text.removesuffix(" UTC"))
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    message = f"{text[:60]!r} is not a time. Write it as 2026-03-31 17:00, which is read as UTC."
    raise Invalid("invalid_parameter", message)


def _page(pages: "Paginator[Any]", asked: dict[str, str]) -> "Page[Any]":
    try:
        return pages.page(asked.get("page", 1))
    except InvalidPage:
        message = "That is no page of this list. Start from its first page."
        raise Invalid("invalid_cursor", message) from None
