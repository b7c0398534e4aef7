"""The list of tasks. Its filters are those of the REST API, and live in the URL."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from django.db.models import QuerySet
from django.http import HttpResponse
from pydantic import ValidationError

from console.http.pages import listing, values
from console.http.pages.page import Context, PageRequest, page_view
from ledger.access.actors import Actor, May
from ledger.errors import Invalid
from ledger.format.facts import Ending
from ledger.format.state import TaskStatus
from ledger.models import Task
from ledger.store import clock
from ledger.viewing import descriptions
from workers.actions import bulk
from workers.search import task_search as finding

STATUSES = (listing.ALL, "unfinished", *get_args(TaskStatus))
FILTERS = ("status", "agent", *finding.TaskFilter.model_fields)
_IN_THE_FORM = ("q", "agent", "stage", "label", "tool", "starter", "since", "until")


@dataclass(frozen=True)
class Row:
    task: Task
    about: descriptions.Description
    operable: bool


def rows(actor: Actor, tasks: Sequence[Task]) -> list[Row]:
    about = descriptions.of(actor, tasks)
    return [Row(task, about[task.id], actor.may(May.OPERATE, task.agent)) for task in tasks]


def matching(actor: Actor, asked: Mapping[str, str], known: Sequence[str]) -> QuerySet[Task]:
    found = actor.visible(Task)
    status = listing.one_of("status", asked.get("status", listing.ALL), STATUSES)
    if status != listing.ALL:
        found = finding.with_status(found, status)
    if "agent" in asked:
        found = found.filter(agent=listing.one_of("agent", asked["agent"], known))
    try:
        wanted = finding.TaskFilter.model_validate(asked)
    except ValidationError as error:
        fault = error.errors()[0]
        message = f"The filter {fault['loc'][0]} cannot be read. {fault['msg']}."
        raise Invalid("invalid_parameter", message) from None
    return finding.narrow(actor, found, wanted)


@page_view(needs_role=True)
def show(page: PageRequest) -> HttpResponse:
    actor, asked = page.actor, listing.parameters(page.request, *FILTERS, "after")
    known, status = page.agents(), asked.get("status", listing.ALL)
    filters = {name: text for name, text in asked.items() if name != "after"}
    context: Context = {
        "asked": asked,
        "filters": filters,
        "carried": {name: text for name, text in filters.items() if name not in _IN_THE_FORM},
        "chips": _chips(page, filters),
        "status": status,
        "statuses": STATUSES,
        "agents": known,
        "tools": finding.tools() if actor.may(May.SEE) else [],
        "may_start": bool(actor.agents(May.START)),
    }
    try:
        found = _page(actor, matching(actor, asked, known), asked.get("after"))
    except Invalid as refusal:
        return page.render("tasks/list.html", context | {"refusal": refusal}, refusal.status)
    shown, stages, now = found[: listing.PAGE], _stages(actor, filters, known), clock.now()

    def describe() -> Context:
        listed = rows(actor, shown)
        values.add_previews(actor, [row.task for row in listed if not row.about.case.title])
        return context | {
            "rows": listed,
            "next": shown[-1].id if found[listing.PAGE :] else None,
            "stages": stages,
            "stages_of": "unfinished" if status == listing.ALL else status,
            "served": page.served,
            "operations": list(bulk.OPERATIONS) if any(row.operable for row in listed) else [],
        }

    state = [(listing.columns(task), descriptions.is_overdue(task, now)) for task in found]
    return page.live("tasks/list.html", (known, stages, state), describe)


def _page(actor: Actor, found: QuerySet[Task], after: str | None) -> list[Task]:
    if after:
        found = found.filter(listing.following(actor.visible(Task), after, oldest_first=False))
    return list(found.order_by("-created_at", "-id")[: listing.PAGE + 1])


def _stages(
    actor: Actor, filters: Mapping[str, str], known: Sequence[str]
) -> list[finding.StageCount]:
    """Choosing a stage leaves the others in view. Ended tasks, which only pile up, are left out."""
    wider = {name: text for name, text in filters.items() if name not in ("stage", "overdue")}
    if wider.get("status", listing.ALL) == listing.ALL:
        wider["status"] = "unfinished"
    elif wider["status"] in get_args(Ending):
        return []
    return finding.stages(matching(actor, wider, known))


def _chips(page: PageRequest, filters: Mapping[str, str]) -> list[tuple[str, str, str]]:
    """Each filter that has no control in sight, with the query that drops it."""
    chips = []
    for name in (name for name in filters if name not in ("q", "status")):
        rest = page.request.GET.copy()
        for dropped in set(rest) - (filters.keys() - {name}):
            del rest[dropped]
        chips.append((name, filters[name], f"?{rest.urlencode()}"))
    return chips
