"""Retention periods, legal holds and erasures."""

from django.db import transaction
from django.http import HttpResponse
from django.urls import reverse

from console.audit.forms import PrefillQuery
from console.erasure import forms
from console.http.pages import actors
from console.http.pages.page import Context, Done, PageRequest, page_view
from ledger.access import encryption
from ledger.access.actors import May
from ledger.erasure import copies, holds, requests, retention
from ledger.errors import Conflict, Invalid
from ledger.format.plurals import counted

_ERASURES = 20
_PREVIEWED = 200
_JUST_ERASED = "just_erased"


@page_view(form=True)
def index(page: PageRequest) -> HttpResponse:
    actor = page.actor
    actor.require(May.INSPECT)
    if done := page.submit(lambda: _act(page)):
        return done
    asked = page.read(forms.ErasuresQuery)
    erasures = requests.history(actor, asked.get("before"), _ERASURES + 1)
    held = holds.visible(actor)
    names = actors.names([*(hold.by for hold in held), *(erasure.by for erasure in erasures)])
    words = holds.words(held)
    just_erased = page.request.session.pop(_JUST_ERASED, None)
    context = {
        "hold_form": page.form(forms.HoldForm, "hold", initial=_prefilled(asked)),
        "just_erased": just_erased and encryption.decrypt(just_erased),
        "may_remain": requests.MAY_REMAIN,
        "periods": [
            (
                agent,
                days,
                _period(agent, days),
                page.form(forms.RetentionForm, about={"agent": agent}, initial={"days": days}),
            )
            for agent, days in retention.visible(actor).items()
        ],
        "unconfirmed": page.refusal and page.refusal.code == "would_erase",
        "holds": [
            (
                hold,
                names[hold.by],
                {name: words.get(c) for name, c in hold.facts.parts.items()},
                page.form(forms.ReleaseForm, about={"hold": hold.facts.hold}),
            )
            for hold in held
        ],
        "erasures": [(erasure, names[erasure.by]) for erasure in erasures[:_ERASURES]],
        "older": erasures[-2].seq if erasures[_ERASURES:] else None,
    }
    return page.render("erasure/overview.html", context)


@page_view(form=True)
def erase(page: PageRequest) -> HttpResponse:
    """Preview an erasure, or carry it out.

    The preview is a POST too, which keeps the subject's name out of URLs and logs. One form holds
    the name and both buttons, so what is erased is always what the box says. The digest belongs to
    one preview, and cannot erase anything else.
    """
    page.actor.require(May.ADMINISTER)
    shown = page.form(forms.EraseForm, initial=_prefilled(page.read(PrefillQuery)))
    context: Context = {"form": shown, "may_remain": requests.MAY_REMAIN}

    def act() -> Done | None:
        form = page.read(forms.EraseForm)
        scope = {form["kind"]: form["name"]}
        whom = f"task {form['name']}" if "task" in scope else " ".join(form["name"].split())
        plan = requests.preview(page.actor, **scope)
        entries = sorted(plan.entries, key=lambda entry: not entry.obstacle)
        listed = [(entry, copies.WORDS[entry.why]) for entry in entries[:_PREVIEWED]]
        context.update(plan=plan, whom=whom, entries=listed, unlisted=len(entries) - len(listed))
        if form["digest"] is None or page.action == "preview":
            return None
        if form["previewed"] not in (None, plan.scope):
            message = f"Nothing was erased: the box changed after the preview. This is for {whom}."
            raise Conflict("stale_preview", message)
        done = requests.erase(page.actor, form["reason"], form["digest"], **scope)
        # Sessions are stored in clear, so the name is encrypted until the next page has shown it.
        page.request.session[_JUST_ERASED] = encryption.encrypt(whom)
        return Done(f"You erased {counted(done.facts.erased, 'payload')}.", reverse("retention"))

    return page.submit(act) or page.render("erasure/erase.html", context)


def _period(agent: str, days: int | None) -> Context:
    return {"agent": agent, "days": days}


def _prefilled(asked: Context) -> Context:
    return {"kind": "task", "name": asked["task"]} if "task" in asked else {}


def _act(page: PageRequest) -> Done:
    actor, here = page.actor, reverse("retention")
    actor.require(May.ADMINISTER)
    match page.action:
        case "retain":
            form = page.read(forms.RetentionForm)
            agent, days = form["agent"], form["days"]
            with transaction.atomic():
                holds.take_lock()
                subject = f"The retention of {agent[:100]}"
                page.require_unchanged(subject, _period(agent, retention.periods().get(agent)))
                agent = retention.set_period(actor, agent, days, confirmed=form["confirmed"])
            kept = f"for {counted(days, 'day')}" if days else "for ever"
            return Done(f"You set the retention. Tasks of {agent} keep payloads {kept}.", here)
        case "hold":
            form = page.read(forms.HoldForm)
            hold = holds.place(actor, form["reason"], **{form["kind"]: form["name"]})
            return Done(f"You placed the hold. {hold.in_words()}", here)
        case "release":
            form = page.read(forms.ReleaseForm)
            holds.release(actor, form["hold"], form["reason"])
            return Done(f"You released hold {str(form['hold'])[:8]}.", here)
    raise Invalid("unknown_action", "Choose one of: retain, hold, release.")
