"""Whether the ledger holds, and the exports of it."""

from uuid import UUID

from django.conf import settings
from django.http import HttpResponse
from django.urls import reverse

from approvals.stops import integrity
from console.audit import copies
from console.audit.views.fields import uuid
from console.http.api.outputs import Download
from console.http.pages import listing
from console.http.pages.page import Context, Done, PageRequest, page_view
from console.timeline import history
from ledger import jobs
from ledger.access.actors import May
from ledger.errors import Invalid
from ledger.exports import requests
from ledger.format.events import Damaged
from ledger.models import Head, Job, Unsealed
from ledger.sealing import tree

_LISTED = 20


@page_view(form=True)
def index(page: PageRequest) -> HttpResponse:
    actor = page.actor
    if not (audits := bool(actor.agents(May.AUDIT))):
        actor.require(May.INSPECT)
    if done := page.submit(lambda: _act(page)):
        return done
    asked = listing.parameters(page.request, "task")
    exports = list(jobs.exports(actor).order_by("-created_at")[:_LISTED]) if audits else []
    standing = _standing(page)
    state = [standing["note"], standing["copies"], standing["behind"]]
    state += [listing.columns(job) for job in (*exports, *standing["checks"])]

    def describe() -> Context:
        names = history.who(job.actor for job in exports)
        rows = [(job, names[job.actor], _scope(job)) for job in exports]
        own = {"audits": audits, "agents": requests.choices(actor), "exports": rows}
        return standing | own | {"asked": asked}

    return page.live("audit/overview.html", state, describe)


@page_view()
def download(page: PageRequest, id: UUID, name: str) -> HttpResponse:
    size, content = jobs.download(page.actor, id, name)
    return Download(f"{str(id)[:8]}-{name}", size, content)  # type: ignore[return-value]


def _standing(page: PageRequest) -> Context:
    try:
        head, fault = tree.head(), None
    except Damaged as damage:
        head, fault = None, damage
    inspects = page.actor.may(May.INSPECT)
    checks = list(jobs.checks(page.actor).order_by("-created_at")[:2]) if inspects else []
    return {
        "head": head,
        "note": head.note if head else None,
        "fault": fault,
        "signed_at": Head.objects.values_list("signed_at", flat=True).first(),
        "behind": Unsealed.objects.count(),
        "copies": copies.statuses() if inspects else [],
        "checks": checks,
        "running": next((job for job in checks if not job.ended_at), None),
        "last": next((job for job in checks if job.ended_at), None),
        "hours": settings.VERIFY_HOURS,
    }


def _scope(job: Job) -> str:
    try:
        return str(requests.scope_of(jobs.asked(job)))
    except Damaged:
        return "its request cannot be read"


def _act(page: PageRequest) -> Done:
    actor, here = page.actor, reverse("audit")
    match page.field("action"):
        case "export":
            task = uuid(page.field("task"), "task") if page.field("task").strip() else None
            agents = [page.field("agent")] if page.field("agent") else []
            jobs.start_export(actor, page.field("since"), page.field("until"), agents, task)
            return Done("The export has started. Its files will appear below.", here)
        case "check":
            jobs.start_check(actor)
            return Done("A check of the whole ledger has started.", here)
        case "close":
            integrity.close_alarm(actor, uuid(page.field("alarm"), "alarm"), page.field("reason"))
            return Done("You closed the alarm.", here)
    raise Invalid("unknown_action", "Choose one of: export, check, close.")
