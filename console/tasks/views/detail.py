"""One task: where it stands, what it has used, who its kin are, and what happened."""

from dataclasses import dataclass
from uuid import UUID, uuid4

from django.db.models import Count
from django.http import HttpResponse

from console.http.pages import times, values
from console.http.pages.page import Context, PageRequest, page_view
from console.tasks.views import controls, index, stretches, waterfall
from console.timeline import history
from ledger.access.actors import Actor, May
from ledger.format import facts as f
from ledger.format.state import OPEN_INTENT, IntentState, TaskState
from ledger.models import Event, Intent, Question, Task
from ledger.store import clock, tables
from ledger.viewing import descriptions, kinds, timeline
from workers.engine import budgets

_KIN_SHOWN = 12
_MEASURES = {"calls": "Calls", "tokens": "Tokens", "cost_nanos": "Cost", "running_ms": "Running"}
_SOURCES = {"child": "Parent", "fork": "Forked from", "topic": "Published by"}
_OFFSPRING = {"child": "Child", "fork": "Fork", "topic": "Subscriber"}


@dataclass(frozen=True)
class Measure:
    name: str
    used: str
    limit: str | None
    percent: int


@page_view(form=True)
def show(page: PageRequest, id: UUID) -> HttpResponse:
    limits = controls.limits(page)
    if done := page.submit(lambda: controls.operate(page, id, limits)):
        return done
    task = page.actor.get(Task, id)
    place, kin = stretches.place(page.request, task), _kin(page.actor, task)
    late = descriptions.is_overdue(task, clock.now())
    state = (task.seq, late, [(other.id, other.status, other.case) for other in kin])
    return page.live(
        "tasks/detail.html", state, lambda: _describe(page, task, place, kin) | {"limits": limits}
    )


def measures(task: TaskState) -> list[Measure]:
    def worded(measure: str, amount: int) -> str:
        if measure == "cost_nanos":
            return f"{budgets.money(amount):,f}"
        return times.length(amount / 1000) if measure == "running_ms" else f"{amount:,}"

    found = []
    for measure, name in _MEASURES.items():
        used, limit = getattr(task, measure), getattr(task.budget, measure, None)
        most = None if limit is None else worded(measure, limit)
        found.append(
            Measure(name, worded(measure, used), most, used * 100 // limit if limit else 0)
        )
    return found


def _describe(page: PageRequest, task: Task, place: stretches.Place, kin: list[Task]) -> Context:
    actor, state = page.actor, tables.TASKS.of(task)
    outcome = "result" if task.status == "completed" else "error"
    named = {"input": task.input, outcome: task.outcome, "text": task.not_done}
    parts = values.load(actor, task.id, **named, reason=task.unwinding and task.cause)
    own, *related = index.rows(actor, [task, *kin])
    stretch, offered = stretches.read(actor, task, place), controls.offered(actor, task)
    judges = task.status == "completed" and actor.may(May.JUDGE, task.agent)
    raises = bool(offered and task.budget)
    return {
        "task": task,
        "about": own.about,
        **history.requesters(task),
        **_standing(actor, state),
        "served": task.agent in page.served,
        "operates": own.operable,
        "controls": offered,
        "forms": offered + ["right", "wrong"] * judges + ["budget"] * raises,
        "once": uuid4(),
        "parts": parts,
        "outcome": parts.get(outcome),
        "divergence": _divergence(actor, task),
        "measures": measures(state),
        "related": [(_relation(task, row.task), row) for row in related],
        "retry": next((row.task for row in related if _relation(task, row.task) == "Fork"), None),
        "offspring": _offspring(actor, task) if len(kin) >= _KIN_SHOWN else [],
        "stretch": stretch,
        "problem": next(map(stretch.link, kinds.after(task.id, "problems", 0, 1)), None),
        "waterfall": waterfall.of(task, stretch.last or task.seq, stretch.link),
    }


def _standing(actor: Actor, task: TaskState) -> Context:
    """What the one sentence is about."""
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


def _kin(actor: Actor, task: Task) -> list[Task]:
    """Its source, and the first few that came of it, those that need someone foremost."""
    visible = actor.visible(Task)
    source = list(visible.filter(id=task.source)) if task.source else []
    offspring = visible.filter(source=task.id).order_by("blocked", "-ended", "created_at", "id")
    return source + list(offspring[:_KIN_SHOWN])


def _relation(task: Task, other: Task) -> str:
    if other.id == task.source:
        return _SOURCES[(task.origin or {})["kind"]]
    return _OFFSPRING[(other.origin or {})["kind"]]


def _offspring(actor: Actor, task: Task) -> list[tuple[str, int]]:
    statuses = actor.visible(Task).filter(source=task.id).values_list("status")
    return list(statuses.annotate(count=Count("id")).order_by("status"))


def _divergence(actor: Actor, task: Task) -> Context | None:
    if task.blocked not in ("diverged", "would_repeat"):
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
