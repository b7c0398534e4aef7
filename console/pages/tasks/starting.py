"""Starting a task, from a form that is made of its agent's signature."""

from uuid import uuid4

from django.http import HttpResponse
from django.urls import reverse

from console.pages import listing, schema_forms
from console.pages.visit import Context, Done, Visit, page
from ledger.access import May
from ledger.models import Agent
from workers import actions
from workers.engine import creation

_WORDS = ("title", "key", "stage")
_LISTS = ("labels", "subjects")


@page(form=True)
def start(visit: Visit) -> HttpResponse:
    actor = visit.actor
    if not visit.sees_anything:
        return visit.show("no_role.html", {}, status=403)
    if not actor.agents(May.START):
        actor.require(May.START)
    published = Agent.objects.exclude(definition=None).order_by("name")
    agents = [n for n in published.values_list("name", flat=True) if actor.may(May.START, n)]
    only = agents[0] if len(agents) == 1 else None
    agent = listing.parameters(visit.request, "agent").get("agent", only)
    context: Context = {"agents": agents, "agent": agent, "served": visit.served}
    if agent is None:
        return visit.show("tasks/start.html", context)
    definition = creation.definition(agent, lambda name: name in agents)
    fields = schema_forms.Form(definition.document["arguments"], visit.request.POST)
    if done := visit.submit(lambda: _start(visit, agent, fields) if fields.is_sent else None):
        return done
    has_case = any(map(visit.field, (*_WORDS[1:], *_LISTS, "on_behalf_of")))
    context |= {"fields": fields, "has_case": has_case, "once": uuid4()}
    return visit.show("tasks/start.html", context)


def _start(visit: Visit, agent: str, fields: schema_forms.Form) -> Done:
    case: dict[str, object] = {name: visit.field(name).strip() or None for name in _WORDS}
    case |= {name: visit.field(name).strip().splitlines() or None for name in _LISTS}
    id, _ = actions.start(
        visit.actor,
        agent,
        fields.read() or {},
        visit.field("once") or None,
        on_behalf_of=visit.field("on_behalf_of").strip() or None,
        case=case,
    )
    return Done("You started the task.", reverse("task", args=[id]))
