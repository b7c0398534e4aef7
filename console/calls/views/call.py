"""Calls, and a person's verdict on one in doubt. The form names the attempt that was shown."""

from datetime import timedelta
from typing import cast, get_args
from uuid import UUID

from django.db.models import OuterRef, Subquery
from django.http import HttpResponse
from django.urls import reverse

from console.approvals.views import requests as approvals
from console.attention.views import rows
from console.calls.views import results
from console.http.pages import listing, values
from console.http.pages.page import Context, Done, PageRequest, page_view
from console.timeline import history
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, Forbidden, Invalid
from ledger.format import facts as f
from ledger.format.state import IntentState, IntentStatus
from ledger.models import Approval, Intent, Task
from ledger.store import clock, tables
from ledger.viewing import descriptions
from workers import actions
from workers.actions import reconciling
from workers.attention.sources import Kind
from workers.search import similar_calls

_STATUSES = sorted(get_args(IntentStatus), key=lambda status: status != "in_doubt")
_REQUEST = Subquery(Approval.objects.filter(id=OuterRef("approval")).values("status"))
_LIST = listing.Listing(
    Intent,
    "calls/list.html",
    _STATUSES,
    "in_doubt",
    filters=("agent", "tool"),
    notes={"request": _REQUEST},
)
_VERDICTS = {
    "happened": "You recorded that {} happened.",
    "retry": "You said to run {} again.",
    "fail": "You recorded that {} did not happen.",
}
_READBACK = f.ReadbackAnswered.TYPE
_PARTS = ("before", "summary", "explanation", "result", "error", "finding")


@page_view(needs_role=True)
def index(page: PageRequest) -> HttpResponse:
    return _LIST.respond(page)


@page_view(form=True)
def detail(page: PageRequest, id: UUID) -> HttpResponse:
    act = {"acknowledge": _acknowledge, "check": _check}.get(page.field("action"), _resolve)
    if done := page.submit(lambda: act(page, id)):
        return done
    row = page.actor.get(Intent, id)
    task = page.actor.get(Task, row.task)
    state = tables.load(task.id, id)
    intent = state.intents[id]
    risk = _could_still_land(intent)

    def describe() -> Context:
        lines = history.of_intent(page.actor, task, row)
        own = (request for request in state.approvals.values() if request.intent == id)
        requests = sorted(own, key=lambda request: request.created_at, reverse=True)
        stages = approvals.stages(page.actor, task, requests)
        asked = [(request, stages[request.id]) for request in requests]
        answers = [line for line in lines if line.event and line.event.header.type == _READBACK]
        found: Context = {"risk": risk, "lines": lines, "requests": asked, "readbacks": answers}
        sent_back = requests and requests[0].status == "returned"
        found["status"] = "returned" if sent_back else intent.status
        return _describe(page, task, intent) | _surroundings(page, row) | found

    return page.live("calls/detail.html", (task.seq, risk), describe)


def _resolve(page: PageRequest, id: UUID) -> Done:
    row = page.actor.get(Intent, id)
    page.actor.require(May.RECONCILE, row.agent)
    verdict, attempt = page.field("verdict"), page.field("attempt")
    if verdict not in _VERDICTS:
        raise Invalid("verdict_required", "Choose one of the three verdicts.")
    if not (attempt.isdecimal() and len(attempt) < 10):
        raise Invalid("attempt_required", "The form names no attempt. Send it again from here.")
    result = None
    if verdict == "happened":
        result = results.read(results.shapes_of([row])[row.version], page.field("result"))
    reason = page.field("reason")
    actions.resolve(page.actor, id, int(attempt), cast(f.Verdict, verdict), reason, result)
    return Done(_VERDICTS[verdict].format(row.tool), reverse("task", args=[row.task]))


def _acknowledge(page: PageRequest, id: UUID) -> Done:
    actions.acknowledge(page.actor, id, page.field("reason"))
    return Done("You closed it.", page.request.path)


def _check(page: PageRequest, id: UUID) -> Done:
    actions.check_again(page.actor, id)
    return Done("A worker will ask the target again. Its answer appears here.", page.request.path)


def _surroundings(page: PageRequest, row: Intent) -> Context:
    if row.status != "in_doubt" and not row.flagged:
        return {}
    others = similar_calls.calls(page.actor, row)
    values.add_previews(page.actor, [other.row for other in others])
    kinds: list[Kind] = ["compensation", "conflict", "verification"] if row.flagged else []
    return {
        "similar": others,
        "in_doubt": page.actor.visible(Intent).filter(status="in_doubt", tool=row.tool).count(),
        "shown": rows.about(page, row.id, "doubt", *kinds),
    }


def _could_still_land(intent: IntentState) -> Context | None:
    """`until` is None if a sender is not known to have stopped."""
    live = [a for a in intent.attempts_in("in_doubt") if not a.is_quiet_at(clock.now())]
    if not live:
        return None
    ends = [a.stopped_at + timedelta(seconds=a.settle) for a in live if a.stopped_at]
    return {"attempt": live[-1].number, "until": max(ends) if len(ends) == len(live) else None}


def _describe(page: PageRequest, task: Task, intent: IntentState) -> Context:
    actor = page.actor
    workers = history.who({attempt.worker for attempt in intent.attempts})
    parts = {name: getattr(intent, name) for name in _PARTS}
    parts["requested"] = None if intent.requested == intent.arguments else intent.requested
    shown = values.load(actor, task.id, arguments=intent.arguments, **parts)
    shown["arguments"] = values.contrast(shown["arguments"], shown.get("requested"))
    return {
        "intent": intent,
        "task": task,
        "served": task.agent in page.served,
        **history.requesters(task),
        **shown,
        "attempts": [(attempt, workers[attempt.worker]) for attempt in intent.attempts],
        "has_succeeded": bool(intent.attempts_in("succeeded")),
        "cannot_resolve": _bar(actor, intent),
        "shape": results.shapes_of([intent])[intent.version],
        "can_check": _is_readable(intent),
        "case": descriptions.cases_of(actor, [task.id]).get(task.id),
    }


def _bar(actor: Actor, intent: IntentState) -> str:
    try:
        actor.require(May.RECONCILE, intent.agent)
    except Forbidden as refusal:
        return str(refusal)
    return ""


def _is_readable(intent: IntentState) -> bool:
    try:
        reconciling.check_readable(intent)
    except Conflict:
        return False
    return True
