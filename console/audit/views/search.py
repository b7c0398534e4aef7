"""Searches the whole ledger. It shows what happened, and links to where the payloads are."""

from dataclasses import dataclass
from uuid import UUID

from django.http import HttpResponse

from console.audit.views import events
from console.http.pages import listing
from console.http.pages.page import PageRequest, page_view
from console.timeline import history
from ledger.errors import Invalid
from ledger.format import facts as f
from ledger.format.events import SYSTEM
from ledger.models import Intent
from ledger.viewing import search
from ledger.viewing.timeline import Entry

_FILTERS = ("actor", "type", "agent", "since", "until", "cursor")
_TYPES = sorted({*f.TYPES, *(type.partition(".")[0] for type in f.TYPES)})


@dataclass(frozen=True)
class Row:
    task: UUID | None
    line: history.Line


@page_view()
def index(page: PageRequest) -> HttpResponse:
    search.scope_of(page.actor)
    context = {"agents": search.agents(page.actor), "types": _TYPES, "asked": page.request.GET}
    try:
        asked = listing.parameters(page.request, *_FILTERS)
        hits, cursor = search.find(page.actor, search.EventFilters(**asked), listing.PAGE)
    except Invalid as refusal:  # The form is shown again, with what was typed.
        return page.render("audit/search.html", context | {"refusal": refusal}, refusal.status)
    found = {"rows": _rows(hits), "next": cursor, "filtered": bool(asked)}
    return page.render("audit/search.html", context | found)


def _rows(hits: list[search.Hit]) -> list[Row]:
    intents = {id for hit in hits if hit.event and (id := getattr(hit.event.facts, "intent", None))}
    tools = dict(Intent.objects.filter(id__in=intents).values_list("id", "tool"))
    lines = events.lines([Entry(hit.seq, hit.event, hit.damage) for hit in hits], tools)
    return [
        Row(None if hit.chain == SYSTEM else hit.chain, line)
        for hit, line in zip(hits, lines, strict=True)
    ]
