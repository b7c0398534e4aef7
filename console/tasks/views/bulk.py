"""One operation on many tasks: a count to confirm, and then a result for each.

The confirmation names its tasks, so one that comes to match the filters meanwhile is left alone.
"""

from collections.abc import Sequence
from uuid import UUID

from django.http import HttpResponse, QueryDict
from django.urls import reverse
from django.utils.http import urlencode

from console.http.pages import listing
from console.http.pages.page import Context, PageRequest, page_view
from console.tasks.views import index
from ledger.access.actors import May, agent_filter
from ledger.errors import Invalid
from ledger.models import Task
from workers.actions import bulk

_PAST = {"pause": "paused", "resume": "resumed", "cancel": "cancelled", "kill": "killed"}


@page_view(form=True)
def operate(page: PageRequest) -> HttpResponse:
    actor, request = page.actor, page.request
    if not actor.agents(May.OPERATE):
        actor.require(May.OPERATE)
    sent = request.POST if request.method == "POST" else request.GET
    action, ids = listing.one_of("action", sent.get("action", ""), bulk.OPERATIONS), _ids(sent)
    filters = _filters(request.GET)
    back = f"{reverse('tasks')}?{urlencode(filters)}".removesuffix("?")
    context = {"action": action, "done": _PAST[action], "back": back}
    outcomes: list[bulk.BulkResult] = []
    page.submit(
        lambda: outcomes.extend(bulk.operate_on(actor, action, ids, sent.get("reason", "")))
    )
    if outcomes:
        return page.render("tasks/bulk_results.html", context | _results(page, outcomes))
    chosen = actor.visible(Task).filter(id__in=ids)
    if "all" in sent:
        chosen = index.matching(actor, filters, page.agents())
    fit = chosen.filter(bulk.APPLIES[action], agent_filter(actor.agents(May.OPERATE)))
    tasks, fitting = list(fit.order_by("created_at", "id")[: bulk.MOST]), fit.count()
    counts = {"left_out": chosen.count() - fitting, "beyond": max(fitting - len(tasks), 0)}
    named = {
        "rows": index.rows(actor, tasks[: listing.PAGE]),
        "unnamed": len(tasks[listing.PAGE :]),
    }
    return page.render("tasks/bulk.html", context | counts | named | {"tasks": tasks})


def _ids(sent: QueryDict) -> list[UUID]:
    try:
        return [UUID(text) for text in sent.getlist("task")]
    except ValueError:
        raise Invalid("invalid_field", "A task's id cannot be read. Choose again.") from None


def _filters(query: QueryDict) -> dict[str, str]:
    """A filter that was passed over would widen what is acted on."""
    for name, given in query.lists():
        listing.one_of("filter", name, (*index.FILTERS, "action", "all", "task"))
        if name != "task" and given[1:]:
            raise Invalid("invalid_parameter", f"The filter {name} is given twice. Give it once.")
    return {name: text for name in index.FILTERS if (text := query.get(name, "").strip())}


def _results(page: PageRequest, outcomes: Sequence[bulk.BulkResult]) -> Context:
    tasks = list(page.actor.visible(Task).filter(id__in=[outcome.task for outcome in outcomes]))
    rows = {row.task.id: row for row in index.rows(page.actor, tasks)}
    refused_first = sorted(outcomes, key=lambda outcome: outcome.done)
    return {
        "results": [(outcome, rows.get(outcome.task)) for outcome in refused_first],
        "count": sum(outcome.done for outcome in outcomes),
    }
