"""The home page, which lists what needs this person, and the page of one item."""

import contextlib
from typing import get_args

from django.http import HttpResponse
from django.urls import reverse

from console.attention.forms import BoardQuery, CloseManyForm, ItemForm
from console.http.pages import actors, attention, errors
from console.http.pages.page import Context, Done, PageRequest, page_view
from console.timeline import history
from ledger.errors import Conflict, Invalid, NotFound, Refusal
from ledger.format.plurals import counted
from workers.attention import handling
from workers.attention.items import Item
from workers.attention.sources import Kind, Section

PAGE = 30
GLIMPSE = 10  # Rows of each section below the main one.
_SECTIONS: tuple[Section, ...] = get_args(Section)
_HEADINGS = {
    "mine": "Needs you",
    "slow": "Running for a long time",
    "checking": "In doubt, and being checked automatically",
    "others": "Waiting for someone else",
}
_LABELS: dict[Kind, str] = {
    "alarm": "Alarms",
    "approval": "Approvals",
    "question": "Questions",
    "doubt": "In doubt",
    "conflict": "Conflicts",
    "verification": "Failed checks",
    "compensation": "Not undone",
    "difference": "Differences",
    "blocked": "Blocked",
    "failed": "Failed",
    "partial": "Partly done",
    "standing": "Left standing",
    "retrying": "Retrying",
    "paused": "Paused",
    "overdue": "Overdue",
    "queued": "Backlogs",
    "unserved": "No worker",
    "skipping": "Skipping ticks",
    "slow": "Slow",
    "checking": "Being checked",
    "restore": "Open restore",
    "undelivered": "Not delivered",
}


@page_view(form=True)
def home(page: PageRequest) -> HttpResponse:
    if not page.sees_anything and not page.is_post:
        return page.live("no_role.html", None, dict)
    if done := page.submit(lambda: _close_many(page)):
        return done
    asked = page.read(BoardQuery)
    main, kind = asked.get("section", "mine"), asked.get("kind")
    counts = page.my_counts | page.board.counts(*_SECTIONS[1:])
    sections: list[Context] = []
    listed: list[Item] = []
    folded_away: dict[Section, int] = {}
    for section in [main] if asked else _SECTIONS:
        limit = PAGE if section == main else GLIMPSE
        kinds = [k for s, k in counts if s == section and kind in (None, k)]
        # One statement can bring thousands, which would bury everything else. They have a tab.
        folded = 0 if kind else counts.get((section, "difference"), 0)
        if folded > GLIMPSE:
            kinds.remove("difference")
            folded_away[section] = folded
        found = page.board.oldest(section, kinds, limit + 1, asked.get("after"))
        listed += found[:limit]
        cursor = found[limit - 1].cursor if len(found) > limit else None
        total = sum(count for (s, _), count in counts.items() if s == section)
        sections.append(
            {"name": section, "heading": _HEADINGS[section], "total": total, "next": cursor}
        )
    handled = handling.of(listed)

    def describe() -> Context:
        entries = attention.entries(page, listed, handled)
        for section in sections:
            section["rows"] = [entry for entry in entries if entry.item.section == section["name"]]
        return {
            "main": sections[0],
            "rest": sections[1:],
            "lacks_decider": any(entry.has_no_decider for entry in entries),
            "asked": asked,
            "folded_away": folded_away,
            "kinds": [(k, _LABELS[k], count) for (s, k), count in counts.items() if s == main],
            "choosing": kind and len(entries) > 1 and any(entry.can_close for entry in entries),
            "form": page.form(CloseManyForm),
            "seen": attention.seen_of(listed),
            "chosen": page.read(CloseManyForm)["subject"],
        }

    state = (counts, attention.live_state(page, listed, handled))
    return page.live("attention/home.html", state, describe)


def _close_many(page: PageRequest) -> Done:
    form = page.read(CloseManyForm)
    subjects = list(dict.fromkeys(form["subject"]))
    still_open = []
    for subject in subjects[: handling.MOST_CLOSED]:
        with contextlib.suppress(Refusal):  # `close_all` says which have gone.
            still_open.append(page.board.get(form["kind"], subject))
    page.require_unchanged("One of the items", attention.seen_of(still_open))
    refused = handling.close_all(page.board, form["kind"], subjects, form["reason"])
    closed = len(subjects) - len(refused)
    if refused:
        why = next(iter(refused.values()))
        raise Conflict(why.code, f"Closed: {closed}. Not closed: {len(refused)}. {why}")
    return Done(f"You closed {counted(closed, 'item')}.", page.request.get_full_path())


@page_view(form=True)
def detail(page: PageRequest, kind: str, subject: str) -> HttpResponse:
    try:
        item = page.board.get(kind, subject)
    except NotFound:
        return _settled(page, kind, subject)
    if done := page.submit(lambda: _act(page, item)):
        return done
    handled = handling.of([item])

    def describe() -> Context:
        [entry] = attention.entries(page, [item], handled, all_notes=True)
        return {"entry": entry, "form": page.form(ItemForm)}

    return page.live("attention/item.html", attention.live_state(page, [item], handled), describe)


def _settled(page: PageRequest, kind: str, subject: str) -> HttpResponse:
    """The page of an item that is not open. One that was being watched turns into this."""
    closing = handling.closing(page.actor, kind, subject)
    context: Context = {
        "was_watched": page.is_htmx,
        "was_sent": page.is_post,
        "typed": errors.typed(page.request),
    }
    if closing:
        by, task = closing.header.actor, closing.header.task
        context |= {"closer": actors.names([by])[by], "closed_at": closing.header.at}
        context["link"] = task and history.link(task, closing.header.seq)
    response = page.live("attention/settled.html", closing and closing.hash, lambda: context)
    if not page.is_htmx:  # htmx does not swap an error in.
        response.status_code = 404
    return response


def _act(page: PageRequest, item: Item) -> Done:
    form = page.read(ItemForm)
    back = form["back"] or page.request.path
    about = f"task {str(item.task)[:8]}" if item.task else item.agent
    named = f"the item under {_LABELS[item.kind]}" + (f" about {about}" if about else "")
    if page.action == "take_over":
        page.require_unchanged("Its claim", {"claimant": handling.of([item])[0].claimant})
    match page.action:
        case "claim" | "take_over":
            handling.claim(page.actor, item, take_over=page.action == "take_over")
            return Done(f"You claimed {named}.", back, item.task)
        case "release":
            handling.release(page.actor, item)
            return Done(f"You gave up your claim to {named}.", back, item.task)
        case "note":
            handling.annotate(page.actor, item, form["note"])
            return Done(f"You added a note to {named}.", back, item.task)
        case "close":
            page.require_unchanged("This item", attention.seen_of([item]))
            handling.close(page.actor, item, form["reason"])
            return Done(f"You closed {named}.", reverse("attention"), item.task)
    raise Invalid("unknown_action", "Choose to claim it, release it, add a note or close it.")
