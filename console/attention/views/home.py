"""Everything that needs this person, oldest first, and below it what they may want to watch."""

from typing import get_args

from django.http import HttpResponse

from console.attention.views import rows
from console.http.pages import listing
from console.http.pages.page import Context, Done, PageRequest, page_view
from ledger.errors import Conflict
from workers.attention import handling
from workers.attention.items import KINDS, Item
from workers.attention.sources import Section

PAGE = 30
GLIMPSE = 10
"""Rows of each other section, until it is opened."""

_SECTIONS: tuple[Section, ...] = get_args(Section)
_HEADINGS = {
    "mine": "Needs you",
    "slow": "Running for a long time",
    "checking": "In doubt, and being checked automatically",
    "others": "Waiting for someone else",
}


@page_view(form=True)
def home(page: PageRequest) -> HttpResponse:
    if not page.sees_anything and page.request.method != "POST":
        return page.live("no_role.html", None, dict)
    if done := page.submit(lambda: _close(page)):
        return done
    asked = listing.parameters(page.request, "section", "kind", "after")
    main = listing.one_of("section", asked.get("section", "mine"), _SECTIONS)
    kind = listing.one_of("kind", asked["kind"], KINDS) if "kind" in asked else None
    counts = page.needs | page.board.counts(*_SECTIONS[1:])
    limits = {s: PAGE if s == main else GLIMPSE for s in _SECTIONS if s == main or not asked}
    found = {
        section: page.board.oldest(
            section,
            [k for s, k in counts if s == section and kind in (None, k)],
            limit + 1,
            asked.get("after"),
        )
        for section, limit in limits.items()
    }
    listed = [item for section, limit in limits.items() for item in found[section][:limit]]
    handled = handling.of(listed)

    def describe() -> Context:
        shown = rows.show(page, listed, handled)
        sections = [
            {
                "name": section,
                "heading": _HEADINGS[section],
                "rows": [row for row in shown if row.item.section == section],
                "total": sum(n for (s, _), n in counts.items() if s == section),
                "next": _next(found[section], limit),
            }
            for section, limit in limits.items()
        ]
        return {
            "main": sections[0],
            "rest": sections[1:],
            "stranded": any(row.is_stranded for row in shown),
            "asked": asked,
            "kinds": [(k, rows.LABELS[k], n) for (s, k), n in counts.items() if s == main],
            "choosing": kind and len(shown) > 1 and any(row.can_close for row in shown),
            "chosen": page.request.POST.getlist("subject"),
        }

    return page.live("attention/home.html", (counts, rows.state(page, listed, handled)), describe)


def _next(found: list[Item], limit: int) -> str | None:
    return found[limit - 1].cursor if len(found) > limit else None


def _close(page: PageRequest) -> Done:
    subjects = list(dict.fromkeys(page.request.POST.getlist("subject")))
    refused = handling.close_all(page.board, page.field("kind"), subjects, page.field("reason"))
    closed = len(subjects) - len(refused)
    if refused:
        why = next(iter(refused.values()))
        raise Conflict(why.code, f"Closed: {closed}. Not closed: {len(refused)}. {why}")
    return Done(f"You closed {closed} item{'s' * (closed != 1)}.", page.request.get_full_path())
