"""Tool calls, and people's verdicts on those in doubt: one at a time, or many after a preview."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from typing import get_args
from uuid import UUID

from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpResponse, HttpResponseRedirect
from django.urls import reverse

from approvals.policy import observing
from console.approvals.views import stages
from console.calls.forms import (
    AcknowledgeForm,
    BulkVerdictForm,
    CallListQuery,
    ReversalForm,
    VerdictForm,
    result_forms,
)
from console.http.pages import actors, attention, confirmations, listing, values
from console.http.pages.page import Context, Done, PageRequest, page_view, why_not
from console.http.pages.schema_forms import SchemaForm
from console.timeline import history
from ledger.access.actors import Actor, May
from ledger.errors import Invalid, Refusal
from ledger.exports.requests import in_period
from ledger.format import facts as f
from ledger.format.state import IntentState, IntentStatus, State
from ledger.models import Approval, Intent, Task
from ledger.store import clock, tables
from ledger.viewing import descriptions
from workers import actions
from workers.actions import reconciling, reversing, settling
from workers.actions.settling import SelectedCall
from workers.attention.sources import Kind
from workers.search import similar_calls

_STATUSES = sorted(get_args(IntentStatus), key=lambda status: status != "in_doubt")
_VERDICTS = {
    "happened": "You recorded that {} happened.",
    "retry": "You said to run {} again.",
    "fail": "You recorded that {} did not happen.",
}
_PARTS = ("arguments", "before", "summary", "explanation", "result", "error", "finding", "reversal")


@page_view(needs_role=True)
def index(page: PageRequest) -> HttpResponse:
    calls = listing.Listing(
        Intent, "calls/list.html", _STATUSES, "in_doubt", query=CallListQuery, refine=_refine
    )
    return calls.respond(page, may_reconcile=bool(page.actor.agents(May.RECONCILE)))


def _refine(actor: Actor, rows: QuerySet[Intent], asked: Mapping[str, str]) -> QuerySet[Intent]:
    if tool := asked.get("tool"):
        if not (tool.isprintable() and actor.visible(Intent).filter(tool=tool).exists()):
            message = f"This account can see no call of a tool {tool[:100]!r}."
            raise Invalid("invalid_parameter", message)
        rows = rows.filter(tool=tool)
    rows = rows.filter(in_period(asked.get("since"), asked.get("until")))
    request = Approval.objects.filter(id=OuterRef("approval"))
    return rows.annotate(request=Subquery(request.values("status")))


@page_view(form=True)
def detail(page: PageRequest, id: UUID) -> HttpResponse:
    row = page.actor.get(Intent, id)
    result = result_forms(page.request.POST, {"result": row}).get("result")
    if done := page.submit(lambda: _act(page, row, result)):
        return done
    row = page.actor.get(Intent, id)  # A refusal may be because it has just changed.
    task = page.actor.get(Task, row.task)
    state = tables.load(task.id, id)
    risk = _could_still_land(state.intents[id])

    def describe() -> Context:
        form = page.form(VerdictForm, "")  # Its button names no action.
        form.offer(state, state.intents[id], has_result=result is not None)
        shown = {"form": form, "result_form": result, "may_run": state.wants(state.intents[id])}
        return _describe(page, task, row, state) | {"risk": risk} | shown

    return page.live("calls/detail.html", (task.seq, risk), describe)


def _act(page: PageRequest, row: Intent, result: SchemaForm | None) -> Done | None:
    actor, id, here = page.actor, row.id, page.request.path
    call = f"the call of {row.tool}"

    def done(message: str, url: str = here) -> Done:
        return Done(message, url, row.task, confirmations.quote_call(row))

    actor.require(May.RECONCILE, row.agent)
    if page.action == "acknowledge":
        as_seen = page.unchanged("What is wrong with this call", attention.faults_of)
        actions.acknowledge(actor, id, page.read(AcknowledgeForm)["reason"], as_seen)
        return done(f"You closed {call}.")
    if page.action == "reverse":
        actions.reverse(actor, id, page.read(ReversalForm)["reason"])
        return done(f"You recorded that {call} was reversed.")
    if page.action == "check":
        actions.check_again(actor, id)
        return done(f"A worker will ask the target about {call}. Its answer appears here.")
    if result is not None and not result.is_sent:
        return None
    form, state = page.read(VerdictForm), tables.load(row.task, id)
    # Check the attempt before the result, since a page that is shown again names the latest one.
    reconciling.check_verdict(state, state.intents[id], form["attempt"], form["verdict"])
    value = result.read() if result and form["verdict"] == "happened" else None
    actions.resolve(actor, id, form["attempt"], form["verdict"], form["reason"], value)
    return done(_VERDICTS[form["verdict"]].format(call), reverse("task", args=[row.task]))


def _could_still_land(intent: IntentState) -> Context | None:
    """Say which attempt could still take effect. `until` is None if its worker may still run."""
    live = [a for a in intent.attempts_in("in_doubt") if not a.is_quiet_at(clock.now())]
    if not live:
        return None
    ends = [a.stopped_at + timedelta(seconds=a.settle) for a in live if a.stopped_at]
    return {"attempt": live[-1].number, "until": max(ends) if len(ends) == len(live) else None}


def _describe(page: PageRequest, task: Task, row: Intent, state: State) -> Context:
    actor, intent = page.actor, state.intents[row.id]
    lines = history.of_intent(actor, task, row)
    own = (request for request in state.approvals.values() if request.intent == row.id)
    requests = sorted(own, key=lambda request: request.created_at, reverse=True)
    votes = stages(actor, task, requests)
    workers = actors.names(attempt.worker for attempt in intent.attempts)
    commitments = {name: getattr(intent, name) for name in _PARTS}
    if intent.requested != intent.arguments:
        commitments["requested"] = intent.requested
    parts = values.load(actor, task.id, **commitments)
    context: Context = {
        "intent": intent,
        "status": "returned" if requests and requests[0].status == "returned" else intent.status,
        "task": task,
        "served": task.agent in page.served,
        **actors.requesters(task),
        **parts,
        "arguments": values.contrast(parts["arguments"], parts.get("requested")),
        "observations": observing.recorded(intent),
        "lines": lines,
        "readbacks": [line for line in lines if isinstance(line.facts, f.ReadbackAnswered)],
        "requests": [(request, votes[request.id]) for request in requests],
        "attempts": [(attempt, workers[attempt.worker]) for attempt in intent.attempts],
        "cannot_resolve": why_not(lambda: actor.require(May.RECONCILE, intent.agent)),
        "acknowledge_form": page.form(AcknowledgeForm, "acknowledge", auto_id="remedy-%s"),
        "seen": attention.faults_of(intent),
        "can_check": not why_not(lambda: reconciling.check_readable(intent)),
        "reversal_form": page.form(ReversalForm, "reverse", auto_id="reversal-%s"),
        "can_reverse": not why_not(lambda: reversing.check_reversible(state, intent)),
        "case": descriptions.cases_of(actor, [task.id]).get(task.id),
    }
    if row.status == "in_doubt" or row.flagged:
        context["similar"] = similar = similar_calls.calls(actor, row)
        values.add_previews(actor, [other.row for other in similar])
        context["in_doubt"] = actor.visible(Intent).filter(status="in_doubt", tool=row.tool).count()
        kinds: list[Kind] = ["compensation", "conflict", "verification"] if row.flagged else []
        context["entry"] = attention.entry_for(page, row.id, "doubt", *kinds)
    return context


@page_view(form=True)
def bulk(page: PageRequest) -> HttpResponse:
    if not page.is_post:
        return HttpResponseRedirect(reverse("intents"))
    sent = page.read(BulkVerdictForm)
    action, is_done = sent["action"], False
    calls, more = _all_in_doubt(page.actor, sent) if sent["all"] else (sent["call"], False)
    outcomes = settling.preview(page.actor, action, calls)
    open_calls = {f"result {o.intent}": o.row for o in outcomes if o.row and not o.code}
    results = result_forms(page.request.POST, open_calls if action == "happened" else {})

    # A confirmation must name its calls. With "all", it would settle some that nobody was shown.
    if sent["confirm"] and not sent["all"]:
        try:
            given = _with_results(calls, results)
            outcomes, is_done = settling.apply(page.actor, action, given, sent["reason"]), True
        except Refusal as refusal:
            page.refusal = refusal
    values.add_previews(page.actor, [outcome.row for outcome in outcomes if outcome.row])
    able = [outcome for outcome in outcomes if not outcome.code]
    context = {
        "action": action,
        "lines": [
            (call, outcome, results.get(f"result {call.id}"))
            for call, outcome in zip(calls, outcomes, strict=True)
        ],
        "form": page.form(BulkVerdictForm),
        "is_done": is_done,
        "able": len(able),
        "refused": len(outcomes) - len(able),
        "at_risk": sum(outcome.could_still_land for outcome in able),
        "more": more,
    }
    return page.render("calls/bulk.html", context)


def _with_results(calls: list[SelectedCall], results: dict[str, SchemaForm]) -> list[SelectedCall]:
    """Read every result before refusing any, so that all the faults are marked at once."""
    given, faults = [], []
    for call in calls:
        form = results.get(f"result {call.id}")
        try:
            given.append(replace(call, result=form.read()) if form else call)
        except Invalid as refusal:
            faults.append(Invalid(refusal.code, f"Call {str(call.id)[:8]}. {refusal}"))
    if faults:
        raise faults[0]
    return given


def _all_in_doubt(actor: Actor, sent: Context) -> tuple[list[SelectedCall], bool]:
    """Return the oldest calls that match the list's filters, and whether there are more."""
    filters = {name: sent[name] for name in ("agent", "tool") if sent[name]}
    if not all(word.isprintable() for word in filters.values()):
        raise Invalid("invalid_parameter", "That is not the name of an agent or a tool.")
    rows = actor.visible(Intent).filter(status="in_doubt", **filters)
    rows = rows.filter(in_period(sent["since"], sent["until"]))
    found = list(rows.order_by("created_at", "id")[: settling.MOST + 1])
    if not found:
        raise Invalid("nothing_chosen", "None of those calls is in doubt any more.")
    calls = [SelectedCall(row.id, len(row.attempts)) for row in found[: settling.MOST]]
    return calls, len(found) > settling.MOST
