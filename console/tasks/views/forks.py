"""Forking a task or retrying a failed one, after seeing what has already happened."""

from functools import partial
from uuid import UUID, uuid4

from django.http import HttpResponse
from django.urls import reverse

from console.http.pages import values
from console.http.pages.page import Context, Done, PageRequest, page_view, why_not
from console.tasks.forms import ForkForm, ForkPointsQuery, ForkQuery, seen_for
from console.tasks.views import events
from console.tasks.views.index import TaskRow, task_rows
from console.timeline import history
from ledger.access.actors import May
from ledger.errors import Conflict, Invalid
from ledger.models import Task
from ledger.store import tables
from ledger.viewing import descriptions, kinds, timeline
from workers import actions
from workers.actions import previews
from workers.actions.previews import Preview
from workers.engine.tasks import inheritance, retries

_SHOWN = 100
_POINTS = 40
LONG = 500  # A plan reads every event. For a longer task, it is fetched after the page has loaded.


@page_view()
def choose_point(page: PageRequest, id: UUID) -> HttpResponse:
    """List the task's calls, from any of which a fork can go on."""
    actor, task = page.actor, page.actor.get(Task, id)
    actor.require(May.OPERATE, task.agent)
    before = page.read(ForkPointsQuery, task.seq).get("before", task.seq + 1)
    seqs = kinds.calls_before(id, before, _POINTS + 1)
    entries = timeline.pick(actor, task, seqs[-_POINTS:], history.LARGEST)
    context = {
        "task": task,
        "about": descriptions.of(actor, [task])[id],
        "lines": history.lines(actor, task, entries),
        "earlier": seqs[1] if len(seqs) > _POINTS else None,
        "obstacle": why_not(lambda: inheritance.check_settled(tables.load(id))),
    }
    return page.render("tasks/fork_points.html", context)


@page_view(form=True)
def fork(page: PageRequest, id: UUID, seq: int | None = None) -> HttpResponse:
    """Fork from event `seq`, or without one, retry the task."""
    actor, task = page.actor, page.actor.get(Task, id)

    def act() -> Done:
        form, named = page.read(ForkForm), f"task {str(id)[:8]} of {task.agent}"
        if seq is None:
            as_seen = page.unchanged("The task's failure", partial(seen_for, "retry"))
            actions.retry(actor, id, form["reason"], form["once"], as_seen)
            return Done(f"You retried {named}.", reverse("task", args=[id]))
        new = actions.fork(actor, id, seq, form["reason"], form["once"])
        return Done(
            f"You forked {named} from event {seq}. This is the new one.",
            reverse("task", args=[new]),
        )

    if done := page.submit(act):
        return done
    if page.refusal:  # That may be because it has just changed.
        task = actor.get(Task, id)
    context: Context = {"is_retry": seq is None, "once": uuid4(), "form": page.form(ForkForm)}
    context["seen"] = seen_for("retry", task)
    related = previews.related_forks(tables.TASKS.of(task))
    context["related_forks"] = _rows(page, [other.id for other in related])
    point = seq or retries.failure(id) or task.seq
    wants_plan = page.read(ForkQuery) or page.is_post
    if task.seq > LONG and not wants_plan:
        actor.require(May.OPERATE, task.agent)
        context |= events.heading(actor, task, point)
        return page.render("tasks/fork.html", context | {"deferred": True})
    try:
        if seq is None:
            plan = actions.preview_retry(actor, id)
        else:
            plan = actions.preview_fork(actor, id, seq)
    except (Conflict, Invalid) as refusal:
        context |= events.heading(actor, task, point)
        status = 200 if page.is_htmx else refusal.status  # htmx does not swap an error in.
        return page.render("tasks/fork.html", context | {"refusal": refusal}, status)
    context |= events.heading(actor, task, plan.seq) | _consequences(page, plan)
    return page.render("tasks/fork.html", context)


def _consequences(page: PageRequest, plan: Preview) -> Context:
    shown = plan.happened[:_SHOWN]
    wanted = [(call.task, "arguments", call.arguments) for call in shown]
    arguments = values.previews(page.actor, wanted, values.INLINE_BYTES)
    return {
        "plan": plan,
        "happened": len(plan.happened),
        "repeated": list(zip(shown, arguments, strict=True)),
        "unguarded": sum(not call.holds_key for call in plan.happened),
        "started": _rows(page, plan.started),
        "carried_on": _rows(page, plan.carried_on),
    }


def _rows(page: PageRequest, ids: list[UUID]) -> list[TaskRow]:
    tasks = page.actor.visible(Task).filter(id__in=ids[:_SHOWN])
    return task_rows(page.actor, list(tasks.order_by("created_at")))
