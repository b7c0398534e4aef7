"""Tool calls, and a person's verdict on one in doubt. The form names the attempt that was shown."""

from datetime import timedelta
from typing import Any, cast, get_args
from uuid import UUID

from django.http import HttpResponse
from django.urls import reverse

from console.pages import approvals, history, listing, shapes, values
from console.pages.visit import Context, Done, Visit, page
from counterfoil import _codec
from counterfoil._errors import UnreadableValue
from ledger import clock, tables
from ledger.access import Actor, May
from ledger.errors import Forbidden, Invalid
from ledger.models import Definition, Intent, Task
from ledger.pure import facts as f
from ledger.pure.state import IntentState, IntentStatus
from workers import actions

_STATUSES = sorted(get_args(IntentStatus), key=lambda status: status != "in_doubt")
_LIST = listing.Listing(Intent, "intents/list.html", _STATUSES, "in_doubt")
_VERDICTS = {
    "happened": "You recorded that {} happened.",
    "retry": "You said to run {} again.",
    "fail": "You recorded that {} did not happen.",
}
_NOTHING = {"type": "null"}
_PARTS = ("before", "summary", "explanation", "result", "error", "finding")


@page()
def index(visit: Visit) -> HttpResponse:
    return _LIST.respond(visit)


@page(form=True)
def detail(visit: Visit, id: UUID) -> HttpResponse:
    act = _acknowledge if visit.field("action") == "acknowledge" else _resolve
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
        return _describe(visit, task, intent) | {"risk": risk, "lines": lines, "requests": asked}

    return visit.live("intents/detail.html", (task.seq, risk), describe)


def _resolve(visit: Visit, id: UUID) -> Done:
    row = visit.actor.get(Intent, id)
    visit.actor.require(May.RECONCILE, row.agent)
    verdict, attempt = visit.field("verdict"), visit.field("attempt")
    if verdict not in _VERDICTS:
        raise Invalid("verdict_required", "Choose one of the three verdicts.")
    if not (attempt.isdecimal() and len(attempt) < 10):
        raise Invalid("attempt_required", "The form names no attempt. Send it again from here.")
    result = _result(row, visit.field("result")) if verdict == "happened" else None
    reason = visit.field("reason")
    actions.resolve(visit.actor, id, int(attempt), cast(f.Verdict, verdict), reason, result)
    return Done(_VERDICTS[verdict].format(row.tool), reverse("task", args=[row.task]))


def _acknowledge(visit: Visit, id: UUID) -> Done:
    actions.acknowledge(visit.actor, id, visit.field("reason"))
    return Done("You marked it as dealt with.", visit.request.path)


def _result_schema(version: str) -> dict[str, Any]:
    tool = Definition.objects.filter(version=version).first()
    return dict(tool.document["result"]) if tool else {}


def _result(intent: Intent, typed: str) -> object:
    if not typed.strip():
        if _result_schema(intent.version) == _NOTHING:
            return None
        raise Invalid("result_required", "Give the result as JSON, or null if there is none.")
    try:
        return _codec.parse_json(typed)
    except UnreadableValue as error:
        raise Invalid("invalid_result", str(error)) from None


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
    schema = _result_schema(intent.version)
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
        "shape": None if schema == _NOTHING else shapes.sketch(schema),
    }


def _bar(actor: Actor, intent: IntentState) -> str:
    try:
        actor.require(May.RECONCILE, intent.agent)
    except Forbidden as refusal:
        return str(refusal)
    return ""
