"""What is kept and for how long: retention, legal holds and erasures."""

import re
from typing import Any

from django.http import HttpResponse
from django.urls import reverse

from console.audit.views.fields import number, uuid
from console.http.pages import listing
from console.http.pages.page import Context, Done, PageRequest, page_view
from console.timeline import history
from ledger.access import encryption
from ledger.access.actors import May
from ledger.erasure import copies, holds, requests, retention
from ledger.errors import Conflict, Invalid

_ERASURES = 20
_PREVIEWED = 200
_JUST_ERASED = "just_erased"


@page_view(form=True)
def index(page: PageRequest) -> HttpResponse:
    actor, unconfirmed = page.actor, list[str]()
    actor.require(May.INSPECT)
    if done := page.submit(lambda: _act(page, unconfirmed)):
        return done
    asked = listing.parameters(page.request, "task", "before")
    before = number(asked, "before") if "before" in asked else None
    erasures, held = requests.history(actor, before, _ERASURES + 1), holds.visible(actor)
    names = history.who([*(hold.by for hold in held), *(erasure.by for erasure in erasures)])
    words = holds.words(held)
    just_erased = page.request.session.pop(_JUST_ERASED, None)
    context = {
        "asked": asked,
        "just_erased": just_erased and encryption.decrypt(just_erased),
        "may_remain": requests.MAY_REMAIN,
        "periods": retention.visible(actor),
        "unconfirmed": unconfirmed,
        "holds": [
            (hold, names[hold.by], {name: words.get(c) for name, c in hold.facts.parts.items()})
            for hold in held
        ],
        "erasures": [(erasure, names[erasure.by]) for erasure in erasures[:_ERASURES]],
        "older": erasures[-2].seq if erasures[_ERASURES:] else None,
    }
    return page.render("erasure/overview.html", context)


@page_view(form=True)
def erase(page: PageRequest) -> HttpResponse:
    """The preview is a POST too, which keeps the subject out of addresses and logs.

    One form has the box and both buttons, so what is erased is always what the box says. The
    digest is that of one subject's preview, and erases no other.
    """
    page.actor.require(May.ADMINISTER)
    context: Context = {"asked": listing.parameters(page.request, "task")}

    def act() -> Done | None:
        scope = _scope(page, "task", "subject")
        whom = f"task {scope['task']}" if "task" in scope else " ".join(scope["subject"].split())
        plan = requests.preview(page.actor, **scope)
        context.update(_describe(plan), whom=whom)
        if "digest" not in page.request.POST or page.field("action") == "preview":
            return None
        if page.request.POST.get("previewed", plan.scope) != plan.scope:
            message = f"Nothing was erased: the box changed after the preview. This is for {whom}."
            raise Conflict("stale_preview", message)
        done = requests.erase(page.actor, page.field("reason"), page.field("digest"), **scope)
        # Sessions are stored in clear, so the name is encrypted until the next page has shown it.
        page.request.session[_JUST_ERASED] = encryption.encrypt(whom)
        count = done.facts.erased
        return Done(f"You erased {count:,} payload{'s' * (count != 1)}.", reverse("retention"))

    return page.submit(act) or page.render("erasure/erase.html", context)


def _describe(plan: requests.Plan) -> Context:
    entries = sorted(plan.entries, key=lambda entry: not entry.obstacle)
    return {
        "plan": plan,
        "may_remain": requests.MAY_REMAIN,
        "entries": [(entry, copies.WORDS[entry.why]) for entry in entries[:_PREVIEWED]],
        "unlisted": len(entries[_PREVIEWED:]),
    }


def _act(page: PageRequest, unconfirmed: list[str]) -> Done:
    actor, here = page.actor, reverse("retention")
    actor.require(May.ADMINISTER)
    match page.field("action"):
        case "retain":
            agent, days = page.field("agent"), _days(page.field("days"))
            # The tick is for the period whose tasks were counted, and no other.
            is_same = _days(page.field("previewed") or page.field("days")) == days
            confirmed = is_same and bool(page.field("confirmed"))
            try:
                agent = retention.set_period(actor, agent, days, confirmed=confirmed)
            except Conflict:
                unconfirmed.append(agent)
                raise
            kept = f"for {days:,} day{'s' * (days != 1)}" if days else "for ever"
            return Done(f"You set the retention. Tasks of {agent} keep payloads {kept}.", here)
        case "hold":
            scope = _scope(page, "task", "agent", "subject")
            hold = holds.place(actor, page.field("reason"), **scope)
            return Done(f"You placed the hold. {hold.in_words()}", here)
        case "release":
            holds.release(actor, uuid(page.field("hold"), "hold"), page.field("reason"))
            return Done("You released the hold.", here)
    raise Invalid("unknown_action", "Choose one of: retain, hold, release.")


def _scope(page: PageRequest, *kinds: str) -> dict[str, Any]:
    kind, name = page.field("kind"), page.field("name")
    if kind not in kinds:
        raise Invalid("invalid_scope", f"Choose one of: {', '.join(kinds)}.")
    return {kind: uuid(name, "task") if kind == "task" else name}


def _days(text: str) -> int | None:
    """No separator is taken: 1.000 and 1,000 mean one day to some and a thousand to others."""
    if not re.fullmatch(r"[0-9]{0,9}", text := text.strip()):
        message = f"{text[:30]!r} is not a number of days. Use digits only, or nothing for ever."
        raise Invalid("invalid_period", message)
    return int(text) if text else None
