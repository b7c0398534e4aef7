"""The pages for uploading a statement, for one match, and for one difference."""

from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.urls import reverse

from console.calls.forms import result_forms
from console.http.pages import actors, attention, confirmations
from console.http.pages.page import Context, Done, PageRequest, page_view, why_not
from console.http.pages.schema_forms.fields import ABSENT
from console.statements import forms
from ledger.access.actors import May
from ledger.errors import Invalid
from ledger.models import Difference, Intent
from ledger.statements import calls, differences, matches, presenting, suggesting, summaries, tables
from ledger.statements.comparing import KINDS
from ledger.statements.matches import Match
from workers.actions import statements

PAGE = 50


@page_view(form=True)
def index(page: PageRequest) -> HttpResponse:
    """The file stays in the browser, which sends it with each step. So no copy of it is kept."""
    actor, start = page.actor, page.read(forms.PageNumberQuery).get("after", 0)
    tasks = list(matches.visible(actor)[start : start + PAGE + 1])
    context: Context = {"most_bytes": tables.MOST_BYTES, "most_rows": tables.MOST_ROWS}
    if done := page.submit(lambda: _match(page, context)):
        return done
    found = matches.of(actor, tasks[:PAGE])
    names = actors.names(match.by for match in found)
    context |= {
        "matches": [(m, names[m.by], differences.open_in(actor, m.id).count()) for m in found],
        "asked": {"after": start},
        "next": start + PAGE if tasks[PAGE:] else None,
    }
    return page.render("statements/index.html", context)


def _match(page: PageRequest, context: Context) -> Done | None:
    """Take one step. The form goes into `context` first, so that a refusal loses no choice."""
    actor, upload = page.actor, page.request.FILES.get("file")
    if upload is None:
        raise Invalid("invalid_field", "Choose the statement's file.")
    tables.require_small(upload.size or 0)
    content, chosen = upload.read(), forms.MatchForm(page.request.POST).chosen()
    is_new = page.action not in ("preview", "record")
    if is_new:
        offer = suggesting.suggest(actor, content, chosen.tool, chosen.sheet)
        kept = {"since": chosen.since, "until": chosen.until}
        offer = replace(offer, choices=replace(offer.choices, **kept))  # type: ignore[arg-type]
    else:
        offer = suggesting.keep(actor, content, chosen)
    context |= {"form": forms.MatchForm.offering(calls.tools(actor), offer), "offer": offer}
    if page.action == "preview":
        context["preview"] = matches.preview(actor, content, chosen)
    elif page.action == "record":
        match, _ = matches.match(actor, upload.name or "", content, chosen)
        return Done("The match is recorded in the ledger.", reverse("match", args=[match.id]))
    return None


@page_view(form=True)
def detail(page: PageRequest, id: UUID) -> HttpResponse:
    actor, asked = page.actor, page.read(forms.LinesQuery)
    match = matches.get(actor, id)
    counts = {kind: getattr(match.facts, kind) for kind in KINDS}
    kind = asked.get("kind") or next((kind for kind in KINDS[1:] if counts[kind]), "matched")
    unexplained = differences.open_in(actor, id)

    def explain() -> Done:
        reason = page.read(forms.ExplanationForm)["reason"]
        count = differences.explain_all(actor, unexplained.filter(kind=kind), reason)
        said = f"You explained {count:,} difference{'s' * (count != 1)}."
        return Done(said, page.request.get_full_path())

    if done := page.submit(explain):
        return done
    start = asked.get("after", 0)
    if kind == "matched":
        ids = summaries.agreed(match.id, match.facts)[start : start + PAGE + 1]
        shown = presenting.recorded_calls(actor, match, ids).values()
        lines = [{"reference": call["reference"], "ledger": [call]} for call in shown]
    else:
        rows = Difference.objects.filter(task=id, kind=kind).order_by("seq", "number")
        lines = presenting.recorded(actor, list(rows[start : start + PAGE + 1]))
    context = {
        "match": match,
        "by": actors.names([match.by])[match.by],
        "counts": counts,
        "kind": kind,
        "lines": lines[:PAGE],
        "unexplained": unexplained.count(),
        "open_here": unexplained.filter(kind=kind).count(),
        "form": page.form(forms.ExplanationForm),
        "asked": asked,
        "next": start + PAGE if lines[PAGE:] else None,
    }
    return page.render("statements/match.html", context)


@page_view(form=True)
def difference(page: PageRequest, id: UUID) -> HttpResponse:
    actor = page.actor
    row = differences.get(actor, id)
    match, [line] = matches.get(actor, row.task), presenting.recorded(actor, [row])
    in_doubt = actor.visible(Intent).filter(id__in=row.calls, status="in_doubt")
    doubts = {f"result {call.id}": call for call in in_doubt}
    results = result_forms(page.request.POST, doubts, _result_from(match, line["reference"]))

    def act() -> Done | None:
        if page.action == "explain":
            differences.explain(actor, id, page.read(forms.ExplanationForm)["reason"])
            return Done("You explained the difference.", reverse("match", args=[row.task]))
        sent = page.read(forms.SettlingForm)
        result = results.get(f"result {sent['intent']}")
        if result is not None and not result.is_sent:
            return None
        statements.settle(actor, id, sent["intent"], sent["attempt"], result and result.read())
        call = actor.get(Intent, sent["intent"])
        said = f"You recorded that the call of {call.tool} happened."
        return Done(said, page.request.path, call.task, confirmations.quote_call(call))

    if done := page.submit(act):
        return done
    context = {
        "match": match,
        "line": line,
        "doubts": [
            (call, results.get(name), why_not(partial(actor.require, May.RECONCILE, call.agent)))
            for name, call in doubts.items()
        ],
        "form": page.form(forms.ExplanationForm, "explain"),
        "entry": attention.entry_for(page, row.repeats or row.id, "difference"),
    }
    return page.render("statements/difference.html", context)


def _result_from(match: Match, reference: str | None) -> Any:
    """As much of the call's result as the statement gives: the reference, in its place."""
    first, *path = match.choices.pairs()[0].field.split(".") if match.choices else [""]
    if first != "result" or not reference:
        return ABSENT
    result: Any = reference
    for name in reversed(path):
        result = {name: result}
    return result
