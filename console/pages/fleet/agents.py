"""Workers and agents: who is alive, what each is doing, and what is waiting."""

from django.http import HttpResponse

from console.pages import listing
from console.pages.visit import Visit, page
from ledger.access import May
from workers import fleet, toolbox
from workers.schedules import managing


@page()
def index(visit: Visit) -> HttpResponse:
    if not visit.sees_anything:
        return visit.show("no_role.html", {}, status=403)
    crew = fleet.members(visit.actor)
    agents = fleet.agents(visit.actor, crew)
    topics = [(topic, a.name, backlog) for a in agents for topic, backlog in a.topics.items()]
    context = {"crew": crew, "agents": agents, "topics": sorted(topics, key=lambda row: row[:2])}
    return visit.live("fleet/overview.html", context, lambda: context)


@page()
def detail(visit: Visit, name: str) -> HttpResponse:
    agent = fleet.agent(visit.actor, name)
    schedules = list(managing.visible(visit.actor).filter(agent=name))
    context = {
        "agent": agent,
        "tools": toolbox.tools(visit.actor, agent),
        "topics": [(topic, name, backlog) for topic, backlog in sorted(agent.topics.items())],
        "may_schedule": bool(agent.definition) and visit.actor.may(May.SCHEDULE, name),
        "may_stop": visit.actor.may(May.STOP, name),
    }
    state = (context, list(map(listing.columns, schedules)))
    return visit.live("fleet/agent.html", state, lambda: context | {"schedules": schedules})
