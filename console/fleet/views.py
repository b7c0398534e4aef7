"""Workers and agents: who is alive, what each is doing, and what is waiting."""

from django.http import HttpResponse

from console.http.pages import listing
from console.http.pages.visit import Context, Visit, page
from ledger.access.actors import May
from ledger.viewing import descriptions
from workers.fleet import overview, tool_settings
from workers.schedules import managing


@page(needs_role=True)
def index(visit: Visit) -> HttpResponse:
    crew = overview.members(visit.actor)
    agents = overview.agents(visit.actor, crew)
    topics = [(topic, a.name, backlog) for a in agents for topic, backlog in a.topics.items()]
    context = {"crew": crew, "agents": agents, "topics": sorted(topics, key=lambda row: row[:2])}
    return visit.live("fleet/overview.html", context, lambda: context | _titles(visit, crew))


@page()
def detail(visit: Visit, name: str) -> HttpResponse:
    agent = overview.agent(visit.actor, name)
    schedules = list(managing.visible(visit.actor).filter(agent=name))
    context = {
        "agent": agent,
        "tools": tool_settings.tools(visit.actor, agent),
        "topics": [(topic, name, backlog) for topic, backlog in sorted(agent.topics.items())],
        "may_schedule": bool(agent.definition) and visit.actor.may(May.SCHEDULE, name),
        "may_stop": visit.actor.may(May.STOP, name),
    }
    state = (context, list(map(listing.columns, schedules)))
    context = context | {"schedules": schedules}
    return visit.live("fleet/agent.html", state, lambda: context | _titles(visit, agent.workers))


def _titles(visit: Visit, crew: list[overview.ProcessStatus]) -> Context:
    held = [task.id for member in crew for task in member.tasks]
    return {"cases": descriptions.cases_of(visit.actor, held)}
