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
from console.http.pages.visit import Context, Done, Visit, page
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
    "intents/list.html",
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


@page(needs_role=True)
def index(visit: Visit) -> HttpResponse:
    return _LIST.respond(visit)


@page(form=True)
def detail(visit: Visit, id: UUID) -> HttpResponse:
    act = {"acknowledge": _acknowledge, "check": _check}.get(visit.field("action"), _resolve)
    if done := visit.submit(lambda: act(visit, id)):
        return done
    row = visit.actor.get(Intent, id)
    task = visit.actor.get(Task, row.task)
    state = tables.load(task.id, id)
    intent = state.intents[id]
    risk = _could_still_land(intent)

    def describe() -> Context:
        lines = history.of_intent(visit.actor, task, row)
        own = (request for request in state.approvals.values() if request.intent == id)
        requests = sorted(own, key=lambda request: request.created_at, reverse=True)
        stages = approvals.stages(visit.actor, task, requests)
        asked = [(request, stages[request.id]) for request in requests]
        answers = [line for line in lines if line.event and line.event.header.type == _READBACK]
        found: Context = {"risk": risk, "lines": lines, "requests": asked, "readbacks": answers}
        sent_back = requests and requests[0].status == "returned"
        found["status"] = "returned" if sent_back else intent.status
        return _describe(visit, task, intent) | _surroundings(visit, row) | found

    return visit.live("intents/detail.html", (task.seq, risk), describe)


def _resolve(visit: Visit, id: UUID) -> Done:
    row = visit.actor.get(Intent, id)
    visit.actor.require(May.RECONCILE, row.agent)
    verdict, attempt = visit.field("verdict"), visit.field("attempt")
    if verdict not in _VERDICTS:
        raise Invalid("verdict_required", "Choose one of the three verdicts.")
    if not (attempt.isdecimal() and len(attempt) < 10):
        raise Invalid("attempt_required", "The form names no attempt. Send it again from here.")
    result = None
    if verdict == "happened":
        result = results.read(results.shapes_of([row])[row.version], visit.field("result"))
    reason = visit.field("reason")
    actions.resolve(visit.actor, id, int(attempt), cast(f.Verdict, verdict), reason, result)
    return Done(_VERDICTS[verdict].format(row.tool), reverse("task", args=[row.task]))


def _acknowledge(visit: Visit, id: UUID) -> Done:
    actions.acknowledge(visit.actor, id, visit.field("reason"))
    return Done("You closed it.", visit.request.path)


def _check(visit: Visit, id: UUID) -> Done:
    actions.check_again(visit.actor, id)
    return Done("A worker will ask the target again. Its answer appears here.", visit.request.path)


def _surroundings(visit: Visit, row: Intent) -> Context:
    if row.status != "in_doubt" and not row.flagged:
        return {}
    others = similar_calls.calls(visit.actor, row)
    values.add_previews(visit.actor, [other.row for other in others])
    kinds: list[Kind] = ["compensation", "conflict", "verification"] if row.flagged else []
    return {
        "similar": others,
        "in_doubt": visit.actor.visible(Intent).filter(status="in_doubt", tool=row.tool).count(),
        "shown": rows.about(visit, row.id, "doubt", *kinds),
    }


def _could_still_land(intent: IntentState) -> Context | None:
    """`until` is None if a sender is not known to have stopped."""
    live = [a for a in intent.attempts_in("in_doubt") if not a.is_quiet_at(clock.now())]
    if not live:
        return None
    ends = [a.stopped_at + timedelta(seconds=a.settle) for a in live if a.stopped_at]
    return {"attempt": live[-1].number, "until": max(ends) if len(ends) == len(live) else None}


def _describe(visit: Visit, task: Task, intent: IntentState) -> Context:
    actor = visit.actor
    workers = history.who({attempt.worker for attempt in intent.attempts})
    parts = {name: getattr(intent, name) for name in _PARTS}
    parts["requested"] = None if intent.requested == intent.arguments else intent.requested
    shown = values.load(actor, task.id, arguments=intent.arguments, **parts)
    shown["arguments"] = values.contrast(shown["arguments"], shown.get("requested"))
    return {
        "intent": intent,
        "task": task,
        "served": task.agent in visit.served,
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
