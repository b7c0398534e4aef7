"""One item: who has claimed it, its notes, and closing it."""

from django.http import HttpResponse
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from console.attention.views import rows
from console.http.pages.page import Context, Done, PageRequest, page_view
from ledger.errors import Invalid
from workers.attention import handling
from workers.attention.items import Item


@page_view(form=True)
def detail(page: PageRequest, kind: str, subject: str) -> HttpResponse:
    item = page.board.get(kind, subject)
    if done := page.submit(lambda: _act(page, item)):
        return done
    handled = handling.of([item])

    def describe() -> Context:
        return {"shown": rows.show(page, [item], handled, all_notes=True)[0]}

    return page.live("attention/item.html", rows.state(page, [item], handled), describe)


def _act(page: PageRequest, item: Item) -> Done:
    back = page.field("back")
    if not (back.startswith("/") and url_has_allowed_host_and_scheme(back, None)):
        back = page.request.path
    match page.field("action"):
        case "claim" | "take_over" as action:
            handling.claim(page.actor, item, take_over=action == "take_over")
            return Done("You claimed it.", back)
        case "release":
            handling.release(page.actor, item)
            return Done("You gave up your claim.", back)
        case "note":
            handling.annotate(page.actor, item, page.field("note"))
            return Done("You added a note.", back)
        case "close":
            handling.close(page.actor, item, page.field("reason"))
            return Done("You closed it.", reverse("attention"))
    raise Invalid("unknown_action", "Choose to claim it, release it, add a note or close it.")
