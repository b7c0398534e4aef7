"""The auditors' pages: integrity and exports, search, the system chain, and an event's proofs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from uuid import UUID

from django.conf import settings
from django.http import HttpResponse
from django.urls import reverse
from django.utils.safestring import mark_safe

from approvals.stops import integrity
from console.audit import copies, forms
from console.http.api.outputs import Download
from console.http.pages import actors, listing
from console.http.pages.page import Context, Done, PageRequest, page_view
from console.timeline import history
from ledger import jobs
from ledger.access.actors import May
from ledger.errors import Invalid, not_found
from ledger.exports import requests
from ledger.format import facts as f
from ledger.format.events import SYSTEM, Damaged
from ledger.models import Head, Intent, Job, Log, Unsealed
from ledger.sealing import proofs, tree
from ledger.viewing import search, timeline

_EXPORTS_LISTED = 20
_TYPES = sorted({*f.TYPES, *(type.partition(".")[0] for type in f.TYPES)})


@page_view(form=True)
def integrity_and_exports(page: PageRequest) -> HttpResponse:
    actor = page.actor
    audits, inspects = bool(actor.agents(May.AUDIT)), actor.may(May.INSPECT)
    if not audits:
        actor.require(May.INSPECT)
    if done := page.submit(lambda: _act(page)):
        return done
    asked = page.read(forms.ExportQuery)
    exports = list(jobs.exports(actor).order_by("-created_at")[:_EXPORTS_LISTED]) if audits else []
    checks = list(jobs.checks(actor).order_by("-created_at")[:2]) if inspects else []
    try:
        head, fault = tree.head(), None
    except Damaged as damage:
        head, fault = None, damage
    unsealed, copied = Unsealed.objects.count(), copies.statuses() if inspects else []

    def describe() -> Context:
        names = actors.names(job.actor for job in exports)
        return {
            "head": head,
            "fault": fault,
            "signed_at": Head.objects.values_list("signed_at", flat=True).first(),
            "behind": unsealed,
            "copies": copied,
            "running": next((job for job in checks if not job.ended_at), None),
            "last": next((job for job in checks if job.ended_at), None),
            "hours": settings.VERIFY_HOURS,
            "audits": audits,
            "export_form": page.form(
                forms.ExportForm,
                "export",
                initial=asked,
                choices={"agent": requests.choices(actor)},
            ),
            "alarms": [
                (
                    alarm,
                    page.form(forms.CloseAlarmForm, "close", about={"alarm": alarm.facts.alarm}),
                )
                for alarm in page.board.alarms
            ],
            "exports": [(job, names[job.actor], _scope(job)) for job in exports],
        }

    state = (head and head.note, copied, unsealed, list(map(listing.columns, exports + checks)))
    return page.live("audit/overview.html", state, describe)


def _scope(job: Job) -> str:
    try:
        return str(requests.scope_of(jobs.asked(job)))
    except Damaged:
        return "its request cannot be read"


def _act(page: PageRequest) -> Done:
    actor, here = page.actor, reverse("integrity")
    match page.action:
        case "export":
            form = page.read(forms.ExportForm)
            agents = [form["agent"]] if form["agent"] else []
            jobs.start_export(actor, form["since"], form["until"], agents, form["task"])
            return Done("The export has started. Its files will appear below.", here)
        case "check":
            jobs.start_check(actor)
            return Done("A check of the whole ledger has started.", here)
        case "close":
            form = page.read(forms.CloseAlarmForm)
            alarm = integrity.close_alarm(actor, form["alarm"], form["reason"])
            return Done(f"You closed the alarm that {alarm.summary}.", here)
    raise Invalid("unknown_action", "Choose one of: export, check, close.")


@page_view()
def download(page: PageRequest, id: UUID, name: str) -> HttpResponse:
    size, content = jobs.download(page.actor, id, name)
    return Download(f"{str(id)[:8]}-{name}", size, content)  # type: ignore[return-value]


@page_view()
def find(page: PageRequest) -> HttpResponse:
    """Search the whole ledger. The results open no payload, and link to where those are."""
    search.scope_of(page.actor)
    choices = {"agent": search.agents(page.actor), "type": _TYPES}
    form = forms.EventSearchQuery(page.request.GET, choices=choices)
    context = {"form": form, "asked": page.request.GET}
    try:
        asked = form.read()
        hits, cursor = search.find(page.actor, search.EventFilters(**asked), listing.PAGE)
    except Invalid as refusal:
        page.refusal = refusal
        return page.render("audit/search.html", context)
    intents = {id for hit in hits if hit.event and (id := getattr(hit.event.facts, "intent", None))}
    tools = dict(Intent.objects.filter(id__in=intents).values_list("id", "tool"))
    lines = _lines([timeline.Entry(hit.seq, hit.event, hit.damage) for hit in hits], tools)
    rows = [
        {"task": None if hit.chain == SYSTEM else hit.chain, "line": line}
        for hit, line in zip(hits, lines, strict=True)
    ]
    found = {"rows": rows, "next": cursor, "filtered": bool(asked)}
    return page.render("audit/search.html", context | found)


@page_view()
def system_chain(page: PageRequest) -> HttpResponse:
    page.actor.require(May.INSPECT)
    last = Log.objects.get().seq
    after = page.read(forms.ChainQuery).get("after", max(last - history.PAGE, 0))
    context = {
        "lines": _lines(timeline.read_system(page.actor, after, history.PAGE), {}),
        "after": after,
        "last": last,
        "earlier": max(after - history.PAGE, 0),
        "later": after + history.PAGE if after + history.PAGE < last else None,
    }
    return page.render("audit/system_chain.html", context)


def _lines(entries: list[timeline.Entry], tools: Mapping[Any, str]) -> list[history.EventLine]:
    """Describe events of any chain. An account's name replaces its id in a sentence."""
    events = [entry.event for entry in entries if entry.event]
    accounts = {f"user:{id}" for event in events if (id := getattr(event.facts, "account", None))}
    names = actors.names({event.header.actor for event in events} | accounts)
    lines = []
    for entry in entries:
        facts = entry.event.facts if entry.event else None
        tool = tools.get(getattr(facts, "intent", None), "a tool")
        line = history.describe(entry, SYSTEM, names, tool)
        if account := getattr(facts, "account", None):
            words = line.sentence.replace(str(account), names[f"user:{account}"])
            line = replace(line, sentence=mark_safe(words))
        lines.append(line)
    return lines


@page_view()
def proof(page: PageRequest, seq: int, id: UUID = SYSTEM) -> HttpResponse:
    if not 0 < seq < 2**53:
        raise not_found("event", seq)
    found = proofs.inclusion(page.actor, id, seq)
    asked = page.read(forms.ProofQuery)
    match asked.get("get"):
        case "proof":
            name, text = f"{seq}.tlog-proof", found.text
        case "checkpoint":
            name, text = "checkpoint", found.at.note
        case "consistency":
            name, text = "consistency.txt", proofs.consistency(asked["since"])
        case _:
            context = {"proof": found, "header": found.event.header}
            return page.render("audit/proof.html", context | {"form": forms.ConsistencyForm()})
    return Download(name, len(text.encode()), [text.encode()])  # type: ignore[return-value]
