"""Tool calls, and a person's verdict on one in doubt. The form names the attempt that was shown."""

from datetime import timedelta
from typing import cast, get_args
from uuid import UUID

from django.http import HttpResponse
from django.urls import reverse

from console.pages import history, listing, shapes, values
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


@page()
def index(visit: Visit) -> HttpResponse:
    return _LIST.respond(visit)


@page(form=True)
def detail(visit: Visit, id: UUID) -> HttpResponse:
    if done := visit.submit(lambda: _resolve(visit, id)):
        return done
    row = visit.actor.get(Intent, id)
    task = visit.actor.get(Task, row.task)
    intent = tables.load(task.id, id).intents[id]
    risk = _could_still_land(intent)

    def describe() -> Context:
        lines = history.of_intent(visit.actor, task, row)
        return _describe(visit, task, intent) | {"risk": risk, "lines": lines}

    return visit.live("intents/detail.html", (task.seq, risk), describe)


def _resolve(visit: Visit, id: UUID) -> Done:
    row = visit.actor.get(Intent, id)
    visit.actor.require(May.RECONCILE, row.agent)
    verdict, attempt = visit.field("verdict"), visit.field("attempt")
    if verdict not in _VERDICTS:
        raise Invalid("verdict_required", "Choose one of the three verdicts.")
    if not (attempt.isdecimal() and len(attempt) < 10):
        raise Invalid("attempt_required", "The form names no attempt. Send it again from here.")
    result = _result(visit.field("result")) if verdict == "happened" else None
    reason = visit.field("reason")
    actions.resolve(visit.actor, id, int(attempt), cast(f.Verdict, verdict), reason, result)
    return Done(_VERDICTS[verdict].format(row.tool), reverse("task", args=[row.task]))


def _result(typed: str) -> object:
    if not typed.strip():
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
    tool = Definition.objects.filter(version=intent.version).first()
    return {
        "intent": intent,
        "task": task,
        "served": task.agent in visit.served,
        "arguments": values.load(actor, task, "arguments", intent.arguments),
        "result": intent.result and values.load(actor, task, "result", intent.result),
        "error": intent.error and values.load(actor, task, "error", intent.error),
        "attempts": [(attempt, workers[attempt.worker]) for attempt in intent.attempts],
        "has_succeeded": bool(intent.attempts_in("succeeded")),
        "cannot_resolve": _bar(actor, intent),
        "shape": shapes.sketch(tool.document["result"] if tool else {}),
    }


def _bar(actor: Actor, intent: IntentState) -> str:
    try:
        actor.require(May.RECONCILE, intent.agent)
    except Forbidden as refusal:
        return str(refusal)
    return ""
