"""The home page: what needs this person."""

from django.http import HttpResponse

from console.pages import listing, needs, values
from console.pages.visit import Context, Visit, page
from ledger.models import Task


@page()
def home(visit: Visit) -> HttpResponse:
    if not visit.sees_anything:
        return visit.live("no_role.html", None, dict)
    sections = needs.sections(visit.actor, visit.served)
    state = [
        (section.more, [(i.kind, i.since, listing.columns(i.row)) for i in section.items])
        for section in sections.values()
    ]

    def describe() -> Context:
        rows = [item.row for section in sections.values() for item in section.items]
        values.add_previews(visit.actor, [row for row in rows if not isinstance(row, Task)])
        return dict(sections)

    return visit.live("attention/home.html", state, describe)
