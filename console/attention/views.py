"""The home page, which lists what needs this person, and the page of one item."""

from functools import partial
from typing import get_args

from django.http import HttpResponse
from django.urls import reverse

from console.attention.forms import BoardQuery, CloseManyForm, ItemForm
from console.http.pages import actors, attention, errors
from console.http.pages.page import Context, Done, PageRequest, page_view
from console.timeline import history
from ledger.errors import Conflict, Invalid
from ledger.format.plurals import counted
from workers.attention import handling
from workers.attention.items import Board, Item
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
            "seen": attention.seen_of(*listed),
            "chosen": page.read(CloseManyForm)["subject"],
        }

    state = (counts, attention.live_state(page, listed, handled))
    return page.live("attention/home.html", state, describe)


def _close_many(page: PageRequest) -> Done:
    form = page.read(CloseManyForm)
    subjects = list(dict.fromkeys(form["subject"]))
    as_seen = page.unchanged("One of the items", attention.seen_of)
    # Refuse them all while that is still possible. Each commit then checks its own item.
    for subject in subjects[: handling.MOST_CLOSED]:
        if item := page.board.find(form["kind"], subject):  # `close_all` says which have gone.
            as_seen(item)
    refused = handling.close_all(page.board, form["kind"], subjects, form["reason"], as_seen)
    closed = len(subjects) - len(refused)
    if refused:
        why = next(iter(refused.values()))
        raise Conflict(why.code, f"Closed: {closed}. Not closed: {len(refused)}. {why}")
    return Done(f"You closed {counted(closed, 'item')}.", page.request.get_full_path())


@page_view(form=True)
def detail(page: PageRequest, kind: str, subject: str) -> HttpResponse:
    found = page.board.find(kind, subject)
    if found and (done := page.submit(partial(_act, page, found))):
        return done
    # A refusal may be because it has just changed.
    item = Board(page.actor, page.served).find(kind, subject) if page.refusal else found
    if item is None:
        return _settled(page, kind, subject)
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
    match page.action:
        case "claim":
            handling.claim(page.actor, item)
            return Done(f"You claimed {named}.", back, item.task)
        case "take_over":
            same_claim = page.unchanged("Its claim", attention.claim_of)
            handling.claim(page.actor, item, take_over=True, precondition=same_claim)
            return Done(f"You claimed {named}.", back, item.task)
        case "release":
            handling.release(page.actor, item)
            return Done(f"You gave up your claim to {named}.", back, item.task)
        case "note":
            handling.annotate(page.actor, item, form["note"])
            return Done(f"You added a note to {named}.", back, item.task)
        case "close":
            as_seen = page.unchanged("This item", attention.seen_of)
            handling.close(page.actor, item, form["reason"], as_seen)
            return Done(f"You closed {named}.", reverse("attention"), item.task)
    raise Invalid("unknown_action", "Choose to claim it, release it, add a note or close it.")
