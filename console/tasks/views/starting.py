"""Starting a task, from a form that is made of its agent's signature."""

from uuid import uuid4

from django.http import HttpResponse
from django.urls import reverse

from console.http.pages import listing, schema_forms
from console.http.pages.page import Context, Done, PageRequest, page_view
from ledger.access.actors import May
from ledger.models import Agent
from workers import actions
from workers.engine.tasks import creation

_WORDS = ("title", "key", "stage")
_LISTS = ("labels", "subjects")


@page_view(form=True, needs_role=True)
def start(page: PageRequest) -> HttpResponse:
    actor = page.actor
    if not actor.agents(May.START):
        actor.require(May.START)
    agents = page.agents(May.START)
    only = agents[0] if len(agents) == 1 else None
    agent = listing.parameters(page.request, "agent").get("agent", only)
    known = Agent.objects.filter(name__in=agents).select_related("definition")
    remote = {row.name for row in known if row.definition and row.definition.document.get("remote")}
    context: Context = {"agents": agents, "agent": agent, "served": page.served, "remote": remote}
    if agent is None:
        return page.render("tasks/start.html", context)
    definition = creation.definition(agent, lambda name: name in agents)
    fields = schema_forms.Form(definition.document["arguments"], page.request.POST)
    if done := page.submit(lambda: _start(page, agent, fields) if fields.is_sent else None):
        return done
    has_case = any(map(page.field, (*_WORDS[1:], *_LISTS, "on_behalf_of")))
    context |= {"fields": fields, "has_case": has_case, "once": uuid4()}
    return page.render("tasks/start.html", context)


def _start(page: PageRequest, agent: str, fields: schema_forms.Form) -> Done:
    case: dict[str, object] = {name: page.field(name).strip() or None for name in _WORDS}
    case |= {name: page.field(name).strip().splitlines() or None for name in _LISTS}
    id, _ = actions.start(
        page.actor,
        agent,
        fields.read() or {},
        page.field("once") or None,
        on_behalf_of=page.field("on_behalf_of").strip() or None,
        case=case,
    )
    return Done("You started the task.", reverse("task", args=[id]))
