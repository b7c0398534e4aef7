"""One item: who has claimed it, its notes, and closing it."""

from django.http import HttpResponse
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from console.attention.views import rows
from console.http.pages.visit import Context, Done, Visit, page
from ledger.errors import Invalid
from workers.attention import handling
from workers.attention.items import Item


@page(form=True)
def detail(visit: Visit, kind: str, subject: str) -> HttpResponse:
    item = visit.board.get(kind, subject)
    if done := visit.submit(lambda: _act(visit, item)):
        return done
    handled = handling.of([item])

    def describe() -> Context:
        return {"shown": rows.show(visit, [item], handled, all_notes=True)[0]}

    return visit.live("attention/item.html", rows.state(visit, [item], handled), describe)


def _act(visit: Visit, item: Item) -> Done:
    back = visit.field("back")
    if not (back.startswith("/") and url_has_allowed_host_and_scheme(back, None)):
        back = visit.request.path
    match visit.field("action"):
        case "claim" | "take_over" as action:
            handling.claim(visit.actor, item, take_over=action == "take_over")
            return Done("You claimed it.", back)
        case "release":
            handling.release(visit.actor, item)
            return Done("You gave up your claim.", back)
        case "note":
            handling.annotate(visit.actor, item, visit.field("note"))
            return Done("You added a note.", back)
        case "close":
            handling.close(visit.actor, item, visit.field("reason"))
            return Done("You closed it.", reverse("attention"))
    raise Invalid("unknown_action", "Choose to claim it, release it, add a note or close it.")
