"""Many calls at once: a preview that names each attempt, and then a result for each call."""

from dataclasses import replace
from typing import cast, get_args
from uuid import UUID

from django.http import HttpResponse, HttpResponseRedirect
from django.urls import reverse

from console.calls.views import results
from console.http.pages import listing, values
from console.http.pages.page import Context, PageRequest, page_view
from ledger.errors import Invalid
from ledger.models import Intent
from workers.actions import reconciling, settling
from workers.actions.settling import Action, SelectedCall, SettleResult


@page_view(form=True)
def settle(page: PageRequest) -> HttpResponse:
    if page.request.method != "POST":
        return HttpResponseRedirect(reverse("intents"))
    action = cast(Action, listing.one_of("action", page.field("action"), get_args(Action)))
    calls, more = _chosen(page)
    planned = settling.preview(page.actor, action, calls)
    shapes = results.shapes_of(outcome.row for outcome in planned if outcome.row)
    done: list[SettleResult] = []

    def apply() -> None:
        # A confirmation names its calls. With "all", it would settle some that nobody was shown.
        if not page.field("confirm") or page.field("all"):
            return
        given = calls
        if action == "happened":
            given = [_with_result(page, c, o, shapes) for c, o in zip(calls, planned, strict=True)]
        done.extend(settling.apply(page.actor, action, given, page.field("reason")))

    page.submit(apply)
    outcomes = done or planned
    values.add_previews(page.actor, [outcome.row for outcome in outcomes if outcome.row])
    lines = [_line(page, c, o, shapes) for c, o in zip(calls, outcomes, strict=True)]
    able = [outcome for outcome in outcomes if not outcome.code]
    context = {
        "action": action,
        "lines": lines,
        "is_done": bool(done),
        "able": len(able),
        "refused": len(outcomes) - len(able),
        "at_risk": sum(outcome.could_still_land for outcome in able),
        "more": more,
    }
    return page.render("calls/bulk.html", context)


def _chosen(page: PageRequest) -> tuple[list[SelectedCall], bool]:
    """Those that were ticked, or else all that the list's filters match, and whether more do."""
    if not page.field("all"):
        ticked = dict.fromkeys(page.request.POST.getlist("call"))
        if not ticked:
            raise Invalid("nothing_chosen", "No call was chosen. Go back and tick at least one.")
        return list(map(_call, ticked)), False
    filters = {name: page.field(name) for name in ("agent", "tool") if page.field(name)}
    if not all(word.isprintable() for word in filters.values()):
        raise Invalid("invalid_parameter", "That is not the name of an agent or a tool.")
    rows = page.actor.visible(Intent).filter(status="in_doubt", **filters)
    found = list(rows.order_by("created_at", "id")[: settling.MOST + 1])
    if not found:
        raise Invalid("nothing_chosen", "None of those calls is in doubt any more.")
    calls = [SelectedCall(row.id, len(row.attempts)) for row in found[: settling.MOST]]
    return calls, len(found) > settling.MOST


def _call(ticked: str) -> SelectedCall:
    id, _, attempt = ticked.partition(" ")
    try:
        return SelectedCall(UUID(id), int(attempt))
    except ValueError:
        raise Invalid("invalid_field", "The form names no call. Choose them again.") from None


def _with_result(
    page: PageRequest, call: SelectedCall, plan: SettleResult, shapes: dict[str, str | None]
) -> SelectedCall:
    if plan.code or plan.row is None:
        return call
    try:
        result = results.read(shapes[plan.row.version], page.field(f"result {call.id}"))
        reconciling.check_result(plan.row.version, plan.row.tool, result)
    except Invalid as refusal:
        raise Invalid(refusal.code, f"Call {str(call.id)[:8]}: {refusal}") from None
    return replace(call, result=result)


def _line(
    page: PageRequest, call: SelectedCall, outcome: SettleResult, shapes: dict[str, str | None]
) -> Context:
    return {
        "call": call,
        "outcome": outcome,
        "shape": outcome.row and shapes.get(outcome.row.version),
        "typed": page.field(f"result {call.id}"),
    }
