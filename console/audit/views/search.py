"""Searches the whole ledger. It shows what happened, and links to where the payloads are."""

from dataclasses import dataclass
from uuid import UUID

from django.http import HttpResponse

from console.audit.views import events
from console.http.pages import listing
from console.http.pages.visit import Visit, page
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


@page()
def index(visit: Visit) -> HttpResponse:
    search.scope_of(visit.actor)
    context = {"agents": search.agents(visit.actor), "types": _TYPES, "asked": visit.request.GET}
    try:
        asked = listing.parameters(visit.request, *_FILTERS)
        hits, cursor = search.find(visit.actor, search.EventFilters(**asked), listing.PAGE)
    except Invalid as refusal:  # The form is shown again, with what was typed.
        return visit.show("audit/search.html", context | {"refusal": refusal}, refusal.status)
    found = {"rows": _rows(hits), "next": cursor, "filtered": bool(asked)}
    return visit.show("audit/search.html", context | found)


def _rows(hits: list[search.Hit]) -> list[Row]:
    intents = {id for hit in hits if hit.event and (id := getattr(hit.event.facts, "intent", None))}
    tools = dict(Intent.objects.filter(id__in=intents).values_list("id", "tool"))
    lines = events.lines([Entry(hit.seq, hit.event, hit.damage) for hit in hits], tools)
    return [
        Row(None if hit.chain == SYSTEM else hit.chain, line)
        for hit, line in zip(hits, lines, strict=True)
    ]
