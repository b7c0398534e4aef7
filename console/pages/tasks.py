"""The list of tasks, one task with its timeline and controls, and its large parts."""

from typing import get_args
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from console.pages import history, listing, values
from console.pages.visit import Context, Done, Visit, page
from counterfoil import _codec
from ledger import tables, timeline
from ledger.access import Actor, May
from ledger.errors import Invalid
from ledger.models import Event, Intent, Task
from ledger.pure import facts as f
from ledger.pure.state import OPEN_INTENT, TaskStatus
from workers import actions

_LIST = listing.Listing(Task, "tasks/list.html", get_args(TaskStatus))
_OPERATIONS = {
    "pause": (actions.pause, "You paused the task."),
    "resume": (actions.resume, "You resumed the task."),
    "kill": (actions.kill, "You killed the task."),
}
_EXCERPT = 100_000
"""Characters of a large part that a page shows. Browsers stall on laying out megabytes."""


@page()
def index(visit: Visit) -> HttpResponse:
    return _LIST.respond(visit)


@page(form=True)
def detail(visit: Visit, id: UUID) -> HttpResponse:
    if done := visit.submit(lambda: _operate(visit, id)):
        return done
    task = visit.actor.get(Task, id)
    after = _position(visit, task)
    return visit.live("tasks/detail.html", task.seq, lambda: _describe(visit, task, after))


@page()
def part(visit: Visit, id: UUID, commitment: str, as_text: bool = False) -> HttpResponse:
    task = visit.actor.get(Task, id)
    rendered = _codec.render(timeline.part(visit.actor, task, commitment))
    if as_text:
        return HttpResponse(rendered, "text/plain; charset=utf-8")
    context = {
        "task": task,
        "commitment": commitment,
        "excerpt": rendered[:_EXCERPT],
        "rest": f"{len(rendered) - _EXCERPT:,}" if len(rendered) > _EXCERPT else None,
    }
    if visit.is_htmx:
        return render(visit.request, "tasks/_part.html", context)
    return visit.show("tasks/part.html", context)


def _operate(visit: Visit, id: UUID) -> Done:
    if visit.field("action") not in _OPERATIONS:
        raise Invalid("unknown_action", f"Choose one of: {', '.join(_OPERATIONS)}.")
    act, message = _OPERATIONS[visit.field("action")]
    act(visit.actor, id, visit.field("reason"))
    return Done(message, visit.request.path)


def _position(visit: Visit, task: Task) -> int:
    """The event that the timeline starts after. Unless one is asked for, it shows the latest."""
    asked = listing.parameters(visit.request, "after").get("after")
    if asked is None:
        return max(task.seq - history.PAGE, 0)
    if not (asked.isdecimal() and len(asked) < 19 and int(asked) < task.seq):
        message = f"This task has {task.seq} events, so after must be from 0 to {task.seq - 1}."
        raise Invalid("invalid_cursor", message)
    return int(asked)


def _describe(visit: Visit, task: Task, after: int) -> Context:
    actor = visit.actor
    lines = history.stretch(actor, task, after)
    intents = Intent.objects.filter(task=task.id).order_by("seq")
    row = intents.filter(status__in=OPEN_INTENT).first()
    call = tables.INTENTS.of(row) if row else None
    outcome = "result" if task.status == "completed" else "error"
    parts = values.load(actor, task.id, **{"input": task.input, outcome: task.outcome})
    return {
        "task": task,
        **history.requesters(task),
        "served": task.agent in visit.served,
        "call": call,
        "deadline": call and call.attempts and call.attempts[-1].deadline,
        "flagged": intents.filter(flagged=True).first(),
        "key_holder": _key_holder(actor, task),
        "controls": _controls(actor, task),
        "input": parts["input"],
        "outcome": parts.get(outcome),
        "divergence": _divergence(actor, task),
        "lines": lines,
        "after": after,
        "earlier": max(after - history.PAGE, 0),
        "later": lines[-1].seq if lines and lines[-1].seq < task.seq else None,
    }


def _controls(actor: Actor, task: Task) -> list[str]:
    if task.ended or not actor.may(May.OPERATE, task.agent):
        return []
    return ["resume" if task.status in ("paused", "blocked") else "pause", "kill"]


def _key_holder(actor: Actor, task: Task) -> Intent | None:
    held = [wait["intent"] for wait in task.waits if wait["kind"] == "key"]
    return actor.visible(Intent).filter(id__in=held).first()


def _divergence(actor: Actor, task: Task) -> Context | None:
    if task.blocked != "diverged":
        return None
    blocks = Event.objects.filter(chain=task.id, type=f.TaskBlocked.TYPE)
    seq = blocks.order_by("-seq").values_list("seq", flat=True).first()
    if seq is None:
        return None
    [entry] = timeline.read(actor, task, seq - 1, 1, values.INLINE_BYTES)
    parts = {name: values.present(task.id, name, part) for name, part in entry.parts.items()}
    recorded, requested = parts.get("recorded"), parts.get("requested")
    return {
        "recorded": recorded and values.contrast(recorded, requested),
        "requested": requested and values.contrast(requested, recorded),
    }
