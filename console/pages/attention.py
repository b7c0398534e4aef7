"""The home page: what needs this person."""

from django.http import HttpResponse

from console.pages import listing, needs
from console.pages.visit import Visit, page


@page()
def home(visit: Visit) -> HttpResponse:
    if not visit.sees_anything:
        return visit.live("no_role.html", None, dict)
    sections = needs.sections(visit.actor, visit.served)
    state = [
        (section.more, [(i.kind, i.since, listing.columns(i.row)) for i in section.items])
        for section in sections.values()
    ]
    return visit.live("attention/home.html", state, lambda: dict(sections))
