"""The page of one task: its status, controls, usage, related tasks and timeline."""

from functools import partial
from uuid import UUID, uuid4

from django.db.models import Count
from django.http import HttpResponse

from console.http.pages import actors, times, values
from console.http.pages.page import Context, Done, PageRequest, page_view
from console.http.pages.schema_forms import SchemaForm
from console.tasks import forms, paging, waterfall
from console.tasks.views.index import task_rows
from ledger.access.actors import Actor, May
from ledger.format import facts as f
from ledger.format.state import OPEN_INTENT, IntentState, TaskState
from ledger.models import Event, Intent, Question, Task
from ledger.store import clock, tables
from ledger.viewing import descriptions, kinds, timeline
from workers import actions
from workers.actions import bulk
from workers.engine import budgets

_RELATED_SHOWN = 12
_MEASURES = {"calls": "Calls", "tokens": "Tokens", "cost_nanos": "Cost", "running_ms": "Running"}
_SOURCES = {"child": "Parent", "fork": "Forked from", "topic": "Published by"}
_OFFSPRING = {"child": "Child", "fork": "Fork", "topic": "Subscriber"}


@page_view(form=True)
def detail(page: PageRequest, id: UUID) -> HttpResponse:
    limits = SchemaForm(forms.BUDGET_SCHEMA, page.request.POST, name="limits")
    if done := page.submit(lambda: _operate(page, id, limits)):
        return done
    task = page.actor.get(Task, id)
    asked, related = page.read(forms.TimelineQuery, task.seq), _related(page.actor, task)
    late = descriptions.is_overdue(task, clock.now())
    state = (task.seq, late, [(other.id, other.status, other.case) for other in related])

    def describe() -> Context:
        return _describe(page, task, asked, related) | {"limits": limits}

    return page.live("tasks/detail.html", state, describe)


def _operate(page: PageRequest, id: UUID, limits: SchemaForm) -> Done:
    actor, form = page.actor, page.read(forms.ControlForm)
    task = actor.get(Task, id)
    named = f"task {str(id)[:8]} of {task.agent}"
    as_seen = page.unchanged("The task", partial(forms.seen_for, page.action))
    match page.action:
        case "signal":
            actions.signal(actor, id, form["signal"], form["value"], form["once"])
        case "interrupt":
            actions.interrupt(actor, id, form["message"], form["once"])
        case "budget":
            actions.raise_budget(actor, id, form["reason"], **(limits.read() or {}))
        case "right" | "wrong":
            right = page.action == "right"
            actions.judge(actor, id, right=right, reason=form["reason"], precondition=as_seen)
        case _:
            bulk.OPERATIONS[page.action](actor, id, form["reason"], as_seen)
    if page.action == "cancel" and not actor.get(Task, id).ended:
        message = f"You asked for {named} to be cancelled. If a call of it hangs, kill it instead."
        return Done(message, page.request.path, id)
    return Done(forms.CONTROLS[page.action].format(named), page.request.path, id)


def _controls(actor: Actor, task: Task) -> list[str]:
    """Name the actions that the top of the page offers."""
    if task.ended or not actor.may(May.OPERATE, task.agent):
        return []
    hold = "resume" if task.status in ("paused", "blocked") else "pause"
    return [hold, "kill"] if task.unwinding else ["signal", "interrupt", hold, "cancel", "kill"]


def measures(task: TaskState) -> list[Context]:
    """Describe what the task has used of each budget, for `tasks/_measures.html`."""

    def worded(measure: str, amount: int) -> str:
        if measure == "cost_nanos":
            return f"{budgets.money(amount):,f}"
        return times.length(amount / 1000) if measure == "running_ms" else f"{amount:,}"

    found = []
    for measure, name in _MEASURES.items():
        used, limit = getattr(task, measure), getattr(task.budget, measure, None)
        most = None if limit is None else worded(measure, limit)
        spent = limit and used >= limit
        found.append({"name": name, "used": worded(measure, used), "limit": most, "spent": spent})
    return found


def _describe(page: PageRequest, task: Task, asked: Context, related: list[Task]) -> Context:
    actor, state = page.actor, tables.TASKS.of(task)
    outcome = "result" if task.status == "completed" else "error"
    named = {"input": task.input, outcome: task.outcome, "text": task.not_done}
    parts = values.load(actor, task.id, **named, reason=task.unwinding and task.cause)
    own, *others = task_rows(actor, [task, *related])
    events, offered = paging.read(actor, task, **asked), _controls(actor, task)
    judges = task.status == "completed" and actor.may(May.JUDGE, task.agent)
    raises = bool(offered and task.budget)
    status = _status_line(actor, state)
    awaited = {"signal": status["wait"] and status["wait"].signal}
    controls = {
        action: page.form(forms.ControlForm, action, auto_id=f"{action}-%s", initial=awaited)
        for action in (*offered, "budget")
    }
    if "signal" in controls and not controls["signal"].is_bound:
        controls["signal"].fields["signal"].widget.attrs["data-suggests"] = True
    return {
        "task": task,
        "control_forms": controls,
        "versions": {action: forms.seen_for(action, task) for action in forms.CONTROLS},
        "judge_form": page.form(forms.ControlForm, "right", "wrong", auto_id="judge-%s"),
        "about": own.about,
        **actors.requesters(task),
        **status,
        "served": task.agent in page.served,
        "operates": own.operable,
        "controls": offered,
        "forms": offered + ["right", "wrong"] * judges + ["budget"] * raises,
        "once": uuid4(),
        "parts": parts,
        "outcome": parts.get(outcome),
        "divergence": _divergence(actor, task),
        "measures": measures(state),
        "related": [(_relation(task, row.task), row) for row in others],
        "retry": next((row.task for row in others if _relation(task, row.task) == "Fork"), None),
        "offspring": _offspring(actor, task) if len(related) >= _RELATED_SHOWN else [],
        "events": events,
        "problem": next(map(events.link, kinds.after(task.id, "problems", 0, 1)), None),
        "waterfall": waterfall.of(task, events.last or task.seq, events.link),
    }


def _status_line(actor: Actor, task: TaskState) -> Context:
    """Find the call, wait or question that the sentence at the top of the page is about."""
    intents = Intent.objects.filter(task=task.id).order_by("seq")
    calls = list(map(tables.INTENTS.of, intents.filter(status__in=OPEN_INTENT)[:50]))
    call = min(calls, key=_urgency, default=None)
    waits = [wait for wait in task.waits if wait.kind == task.waiting_for]
    held = [wait.intent for wait in task.waits if wait.kind == "key" and wait.intent]
    asked = [wait.question for wait in waits if wait.question]
    return {
        "call": call,
        "other_calls": sum(other.status == call.status for other in calls) - 1 if call else 0,
        "deadline": call and call.attempts and call.attempts[-1].deadline,
        "wait": waits[0] if waits else None,
        "question": actor.visible(Question).filter(id__in=asked).order_by("seq").first(),
        "flagged": Intent.objects.filter(task=task.id, flagged=True).order_by("status_at").first(),
        "key_holder": actor.visible(Intent).filter(id__in=held).first(),
    }


def _urgency(call: IntentState) -> tuple[bool, ...]:
    return call.next != "person", call.status != "in_doubt", call.status != "awaiting_approval"


def _related(actor: Actor, task: Task) -> list[Task]:
    """Return the task that started this one, then some that it started, unfinished ones first."""
    visible = actor.visible(Task)
    source = list(visible.filter(id=task.source)) if task.source else []
    offspring = visible.filter(source=task.id).order_by("blocked", "-ended", "created_at", "id")
    return source + list(offspring[:_RELATED_SHOWN])


def _relation(task: Task, other: Task) -> str:
    if other.id == task.source:
        return _SOURCES[(task.origin or {})["kind"]]
    return _OFFSPRING[(other.origin or {})["kind"]]


def _offspring(actor: Actor, task: Task) -> list[tuple[str, int]]:
    statuses = actor.visible(Task).filter(source=task.id).values_list("status")
    return list(statuses.annotate(count=Count("id")).order_by("status"))


def _divergence(actor: Actor, task: Task) -> Context | None:
    if task.blocked not in ("diverged", "would_repeat", "prompt_changed"):
        return None
    blocks = Event.objects.filter(chain=task.id, type=f.TaskBlocked.TYPE)
    seq = blocks.order_by("-seq").values_list("seq", flat=True).first()
    if seq is None:
        return None
    [entry] = timeline.read(actor, task, seq - 1, 1, values.INLINE_BYTES)
    parts = {name: values.present(task.id, name, part) for name, part in entry.parts.items()}
    recorded, requested = parts.get("recorded"), parts.get("requested")
    return {
        "code_changed": getattr(entry.event and entry.event.facts, "code_changed", None),
        "recorded": recorded and values.contrast(recorded, requested),
        "requested": requested and values.contrast(requested, recorded),
    }
