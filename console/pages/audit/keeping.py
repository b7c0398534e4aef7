"""What is kept and for how long: retention, legal holds and erasures."""

import re
from typing import Any

from django.http import HttpResponse
from django.urls import reverse

from console.pages import history, listing
from console.pages.audit.fields import number, uuid
from console.pages.visit import Context, Done, Visit, page
from ledger.access import May
from ledger.erasure import copies, holds, requests, retention
from ledger.errors import Conflict, Invalid

_ERASURES = 20
_PREVIEWED = 200


@page(form=True)
def index(visit: Visit) -> HttpResponse:
    actor, unconfirmed = visit.actor, list[str]()
    actor.require(May.INSPECT)
    if done := visit.submit(lambda: _act(visit, unconfirmed)):
        return done
    asked = listing.parameters(visit.request, "task", "before")
    before = number(asked, "before") if "before" in asked else None
    erasures, held = requests.history(actor, before, _ERASURES + 1), holds.visible(actor)
    names = history.who([*(hold.by for hold in held), *(erasure.by for erasure in erasures)])
    words = holds.words(held)
    context = {
        "asked": asked,
        "periods": retention.visible(actor),
        "unconfirmed": unconfirmed,
        "holds": [
            (hold, names[hold.by], {name: words.get(c) for name, c in hold.facts.parts.items()})
            for hold in held
        ],
        "erasures": [(erasure, names[erasure.by]) for erasure in erasures[:_ERASURES]],
        "older": erasures[-2].seq if erasures[_ERASURES:] else None,
    }
    return visit.show("audit/keeping.html", context)


@page(form=True)
def erase(visit: Visit) -> HttpResponse:
    """The preview is a POST too, which keeps the subject out of addresses and logs."""
    visit.actor.require(May.ADMINISTER)
    context: Context = {"asked": listing.parameters(visit.request, "task")}

    def act() -> Done | None:
        scope = _scope(visit, "task", "subject")
        try:
            if "digest" in visit.request.POST:
                done = requests.erase(
                    visit.actor, visit.field("reason"), visit.field("digest"), **scope
                )
                return Done(f"You erased {done.facts.erased:,} payloads.", reverse("keeping"))
        except (Conflict, Invalid):
            context.update(_describe(requests.preview(visit.actor, **scope)))
            raise
        context.update(_describe(requests.preview(visit.actor, **scope)))
        return None

    return visit.submit(act) or visit.show("audit/erase.html", context)


def _describe(plan: requests.Plan) -> Context:
    entries = sorted(plan.entries, key=lambda entry: not entry.obstacle)
    return {
        "plan": plan,
        "entries": [(entry, copies.WORDS[entry.why]) for entry in entries[:_PREVIEWED]],
        "unlisted": len(entries[_PREVIEWED:]),
    }


def _act(visit: Visit, unconfirmed: list[str]) -> Done:
    actor, here = visit.actor, reverse("keeping")
    actor.require(May.ADMINISTER)
    match visit.field("action"):
        case "retain":
            agent, confirmed = visit.field("agent"), bool(visit.field("confirmed"))
            try:
                retention.set_period(actor, agent, _days(visit.field("days")), confirmed=confirmed)
            except Conflict:
                unconfirmed.append(agent)
                raise
            return Done("You set the retention.", here)
        case "hold":
            holds.place(actor, visit.field("reason"), **_scope(visit, "task", "agent", "subject"))
            return Done("You placed the hold.", here)
        case "release":
            holds.release(actor, uuid(visit.field("hold"), "hold"), visit.field("reason"))
            return Done("You released the hold.", here)
    raise Invalid("unknown_action", "Choose one of: retain, hold, release.")


def _scope(visit: Visit, *kinds: str) -> dict[str, Any]:
    kind, name = visit.field("kind"), visit.field("name")
    if kind not in kinds:
        raise Invalid("invalid_scope", f"Choose one of: {', '.join(kinds)}.")
    return {kind: uuid(name, "task") if kind == "task" else name}


def _days(text: str) -> int | None:
    """No separator is taken: 1.000 and 1,000 mean one day to some and a thousand to others."""
    if not re.fullmatch(r"[0-9]{0,9}", text := text.strip()):
        message = f"{text[:30]!r} is not a number of days. Use digits only, or nothing for ever."
        raise Invalid("invalid_period", message)
    return int(text) if text else None
