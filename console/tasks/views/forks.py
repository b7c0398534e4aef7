"""Forking a task or retrying a failed one, after seeing what has already happened."""

from uuid import UUID, uuid4

from django.http import HttpResponse
from django.urls import reverse

from console.http.pages import listing, values
from console.http.pages.page import Context, Done, PageRequest, page_view
from console.tasks.views import events, index
from ledger.access.actors import May
from ledger.errors import Conflict, Invalid
from ledger.models import Task
from ledger.store import tables
from ledger.viewing import timeline
from workers import actions
from workers.actions import previews
from workers.actions.previews import Preview
from workers.engine.tasks import retries

_SHOWN = 100
LONG = 500
"""A plan reads every event, so that of a longer task is fetched once the page has come."""


@page_view(form=True)
def fork(page: PageRequest, id: UUID, seq: int | None = None) -> HttpResponse:
    """With no `seq`, it is a retry."""
    actor, task = page.actor, page.actor.get(Task, id)

    def act() -> Done:
        reason, once = page.field("reason"), page.field("once") or None
        if seq is None:
            if task.ended == "failed" and page.field("previewed") not in ("", str(task.retries)):
                message = "It was retried since you opened this page, and failed again."
                raise Conflict("stale_preview", f"{message} Look at what a retry would do now.")
            actions.retry(actor, id, reason, once)
            return Done("You retried the task.", reverse("task", args=[id]))
        new = actions.fork(actor, id, seq, reason, once)
        return Done("You forked the task. This is the new one.", reverse("task", args=[new]))

    if done := page.submit(act):
        return done
    context: Context = {"is_retry": seq is None, "once": uuid4()}
    context["relatives"] = _rows(
        page, [t.id for t in previews.related_forks(tables.TASKS.of(task))]
    )
    point = seq or retries.failure(id) or task.seq
    now = listing.parameters(page.request, "plan") or page.request.method == "POST"
    if task.seq > LONG and not now:
        actor.require(May.OPERATE, task.agent)
        context |= events.heading(actor, task, point)
        return page.render("tasks/fork.html", context | {"deferred": True})
    try:
        plan = (
            actions.preview_retry(actor, id)
            if seq is None
            else actions.preview_fork(actor, id, seq)
        )
    except (Conflict, Invalid) as refusal:
        context |= events.heading(actor, task, point)
        status = 200 if page.is_htmx else refusal.status  # Or it would not be swapped in.
        return page.render("tasks/fork.html", context | {"refusal": refusal}, status)
    context |= events.heading(actor, task, plan.seq) | _consequences(page, plan)
    return page.render("tasks/fork.html", context)


def _consequences(page: PageRequest, plan: Preview) -> Context:
    shown = plan.happened[:_SHOWN]
    wanted = [(call.task, call.arguments) for call in shown]
    payloads = timeline.Payloads(page.actor, wanted, values.INLINE_BYTES)
    return {
        "plan": plan,
        "happened": len(plan.happened),
        "repeated": [
            (call, values.present(call.task, "arguments", payloads.get(call.task, call.arguments)))
            for call in shown
        ],
        "unguarded": sum(not call.holds_key for call in plan.happened),
        "started": _rows(page, plan.started),
        "carried_on": _rows(page, plan.carried_on),
    }


def _rows(page: PageRequest, ids: list[UUID]) -> list[index.Row]:
    tasks = page.actor.visible(Task).filter(id__in=ids[:_SHOWN])
    return index.rows(page.actor, list(tasks.order_by("created_at")))
