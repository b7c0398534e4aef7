"""The list of tasks, an operation on many of them, and the page that starts one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import get_args
from uuid import uuid4

from django.db.models import QuerySet
from django.http import HttpResponse
from django.urls import reverse
from django.utils.http import urlencode
from pydantic import ValidationError

from console.http.pages import listing, values
from console.http.pages.page import Context, Done, PageRequest, page_view
from console.http.pages.schema_forms import SchemaForm
from console.tasks import forms
from ledger.access.actors import Actor, May, agent_filter
from ledger.errors import Invalid, Refusal
from ledger.format.facts import Ending
from ledger.format.state import TaskState
from ledger.models import Agent, Task
from ledger.store import clock
from ledger.store.preconditions import Precondition
from ledger.viewing import descriptions
from workers import actions
from workers.actions import bulk
from workers.engine.tasks import creation
from workers.search import task_search, text_search

_IN_THE_FORM = ("agent", "stage", "label", "tool", "starter", "since", "until")
_PAST = {"pause": "paused", "resume": "resumed", "cancel": "cancelled", "kill": "killed"}


@dataclass(frozen=True)
class TaskRow:
    task: Task
    about: descriptions.Description
    operable: bool


def task_rows(actor: Actor, tasks: Sequence[Task]) -> list[TaskRow]:
    about = descriptions.of(actor, tasks)
    return [TaskRow(task, about[task.id], actor.may(May.OPERATE, task.agent)) for task in tasks]


def _filtered(
    actor: Actor, found: QuerySet[Task], asked: Mapping[str, str], known: Sequence[str]
) -> QuerySet[Task]:
    chosen = forms.StatusAndAgentForm(asked, known).read()
    if chosen["status"] not in ("", listing.ALL):
        found = task_search.with_status(found, chosen["status"])
    if chosen["agent"]:
        found = found.filter(agent=chosen["agent"])
    try:
        wanted = task_search.TaskFilter.model_validate(asked)
    except ValidationError as error:
        fault = error.errors()[0]
        message = f"The filter {fault['loc'][0]} cannot be read. {fault['msg']}."
        raise Invalid("invalid_parameter", message) from None
    return task_search.narrow(actor, found, wanted)


@page_view(needs_role=True)
def index(page: PageRequest) -> HttpResponse:
    actor, asked = page.actor, page.read(forms.TaskFiltersQuery)
    known, status = page.agents(), asked.get("status", listing.ALL)
    filters = {name: text for name, text in asked.items() if name != "after"}
    context: Context = {
        "asked": asked,
        "filters": filters,
        "carried": {name: text for name, text in filters.items() if name not in _IN_THE_FORM},
        "chips": _chips(filters),
        "status": status,
        "statuses": forms.STATUSES,
        "agents": known,
        "tools": task_search.tools() if actor.may(May.SEE) else [],
        "may_start": bool(actor.agents(May.START)),
        "search_text": asked.get("q", ""),
        "reads_payloads": text_search.reads_payloads(actor),
    }
    try:
        searched = text_search.find(actor, asked.get("q"))
        rows, visible = _filtered(actor, searched.rows, asked, known), actor.visible(Task)
        found = listing.page_after(rows, visible, asked.get("after"), oldest_first=False)
    except Invalid as refusal:
        page.refusal = refusal
        return page.render("tasks/list.html", context)
    shown, now = found[: listing.PAGE], clock.now()
    stages = _stages(actor, searched.rows, filters, known)

    def describe() -> Context:
        listed = task_rows(actor, shown)
        values.add_previews(actor, [row.task for row in listed if not row.about.case.title])
        return context | {
            "rows": listed,
            "next": shown[-1].id if found[listing.PAGE :] else None,
            "index_behind": searched.behind,
            "stages": stages,
            "stages_of": "unfinished" if status == listing.ALL else status,
            "served": page.served,
            "operations": list(bulk.OPERATIONS) if any(row.operable for row in listed) else [],
        }

    state = [(listing.columns(task), descriptions.is_overdue(task, now)) for task in found]
    return page.live("tasks/list.html", (known, stages, state, searched.behind), describe)


def _stages(
    actor: Actor, found: QuerySet[Task], filters: Mapping[str, str], known: Sequence[str]
) -> list[task_search.StageCount]:
    """Count unfinished tasks by stage. The stage filter is ignored, so all stages stay in view."""
    wider = {name: text for name, text in filters.items() if name not in ("stage", "overdue")}
    if wider.get("status", listing.ALL) == listing.ALL:
        wider["status"] = "unfinished"
    elif wider["status"] in get_args(Ending):
        return []
    return task_search.unfinished_stages(_filtered(actor, found, wider, known))


def _chips(filters: Mapping[str, str]) -> list[tuple[str, str, str]]:
    """List the filters whose controls are folded away, each with the link that removes it."""
    return [
        (name, text, "?" + urlencode({k: v for k, v in filters.items() if k != name}))
        for name, text in filters.items()
        if name not in ("q", "status")
    ]


@page_view(form=True)
def operate_on_many(page: PageRequest) -> HttpResponse:
    """Ask for a confirmation, or carry it out.

    The confirmation names its tasks, so a task that comes to match the filters later is left alone.
    """
    actor = page.actor
    if not actor.agents(May.OPERATE):
        actor.require(May.OPERATE)
    form = forms.BulkOperationForm(page.request.POST if page.is_post else page.request.GET).read()
    query = page.request.GET.copy()
    for name in ("action", "all", "task"):
        query.pop(name, None)
    filters, action = forms.TaskFiltersQuery(query, others=()).read(), form["action"]
    back = f"{reverse('tasks')}?{urlencode(filters)}".removesuffix("?")
    context: Context = {"action": action, "done": _PAST[action], "back": back}
    as_seen = page.unchanged("One of the tasks", partial(_seen, action))
    this_one_as_seen: Precondition[TaskState] = page.unchanged(
        "This task", lambda task: _seen(action, [task])
    )
    try:
        if page.is_post:
            # Refuse them all while that is still possible. Each commit then checks its own task.
            as_seen(actor.visible(Task).filter(id__in=form["task"]))
            results = bulk.operate_on(actor, action, form["task"], form["reason"], this_one_as_seen)
            return page.render(
                "tasks/bulk_results.html", context | _results(actor, action, results)
            )
    except Refusal as refusal:
        page.refusal = refusal
    chosen = actor.visible(Task).filter(id__in=form["task"])
    if form["all"]:
        searched = text_search.find(actor, filters.get("q"), counting=True)
        chosen = _filtered(actor, searched.rows, filters, page.agents())
        context["index_behind"] = searched.behind
    eligible = chosen.filter(bulk.APPLIES[action], agent_filter(actor.agents(May.OPERATE)))
    tasks, count = list(eligible.order_by("created_at", "id")[: bulk.MOST]), eligible.count()
    context |= {
        "form": page.form(forms.BulkOperationForm),
        "seen": _seen(action, tasks),
        "tasks": tasks,
        "rows": task_rows(actor, tasks[: listing.PAGE]),
        "unnamed": len(tasks[listing.PAGE :]),
        "left_out": chosen.count() - count,
        "beyond": max(count - len(tasks), 0),
    }
    return page.render("tasks/bulk.html", context)


def _seen(action: str, tasks: Iterable[Task | TaskState]) -> Context:
    """Only a resume has a version. Stopping many tasks must work while they keep changing."""
    held = tasks if action == "resume" else ()
    return {name: at for task in held for name, at in forms.seen_for(action, task).items()}


def _results(actor: Actor, action: str, results: Sequence[bulk.BulkResult]) -> Context:
    tasks = list(actor.visible(Task).filter(id__in=[result.task for result in results]))
    rows = {row.task.id: row for row in task_rows(actor, tasks)}
    # Cancelling only asks. A task whose call hangs never gets to its end.
    accepted = [rows[result.task].task for result in results if result.done]
    unfinished = {task.id for task in accepted if action == "cancel" and not task.ended}
    listed = sorted(results, key=lambda result: (result.done, result.task not in unfinished))
    running = [str(task.id) for task in accepted if task.id in unfinished and task.worker]
    to_kill = urlencode({"action": "kill", "task": running[: listing.PAGE]}, doseq=True)
    return {
        "results": [(result, rows.get(result.task)) for result in listed],
        "count": len(accepted) - len(unfinished),
        "unfinished": unfinished,
        "kill_link": running and f"{reverse('task_bulk')}?{to_kill}",
    }


@page_view(form=True, needs_role=True)
def start(page: PageRequest) -> HttpResponse:
    actor = page.actor
    if not actor.agents(May.START):
        actor.require(May.START)
    agents = page.agents(May.START)
    only = agents[0] if len(agents) == 1 else None
    agent = page.read(forms.StartQuery).get("agent", only)
    known = Agent.objects.filter(name__in=agents).select_related("definition")
    remote = {row.name for row in known if row.definition and row.definition.document.get("remote")}
    context: Context = {"agents": agents, "agent": agent, "served": page.served, "remote": remote}
    if agent is None:
        return page.render("tasks/start.html", context)
    definition = creation.definition(agent, lambda name: name in agents)
    fields = SchemaForm(definition.document["arguments"], page.request.POST)
    case = page.read(forms.StartForm)
    once, behalf = case.pop("once"), case.pop("on_behalf_of")

    def act() -> Done:
        input = fields.read() or {}
        typed = case | {"keeps_title": True} if case["title"] else case
        id, _ = actions.start(actor, agent, input, once, on_behalf_of=behalf, case=typed)
        return Done(f"You started task {str(id)[:8]} of {agent}.", reverse("task", args=[id]))

    if fields.is_sent and (done := page.submit(act)):
        return done
    has_case = behalf or any(value for name, value in case.items() if name != "title")
    context |= {"fields": fields, "has_case": has_case, "once": uuid4()}
    context["form"] = page.form(forms.StartForm)
    return page.render("tasks/start.html", context)
