"""Workers and agents: who is alive, what each is doing, and what is waiting."""

from django.http import HttpResponse
from django.urls import reverse

from console.http.pages import listing
from console.http.pages.page import Context, Done, PageRequest, page_view
from console.mcp import views as mcp
from ledger.access.actors import May
from ledger.viewing import descriptions
from workers.fleet import overview, tool_settings
from workers.gateway.overview import summaries
from workers.names import managing as names
from workers.schedules import managing


@page_view(needs_role=True)
def index(page: PageRequest) -> HttpResponse:
    processes = overview.members(page.actor)
    agents = overview.agents(page.actor, processes)
    topics = [(topic, a.name, backlog) for a in agents for topic, backlog in a.topics.items()]
    topics.sort(key=lambda row: row[:2])
    upstreams = summaries([agent.name for agent in agents if agent.is_upstream])
    context = {"processes": processes, "agents": agents, "topics": topics, "upstreams": upstreams}
    return page.live("fleet/overview.html", context, lambda: context | _titles(page, processes))


@page_view(form=True)
def detail(page: PageRequest, name: str) -> HttpResponse:
    def remove() -> Done:
        names.remove(page.actor, name)
        return Done(f"You removed agent {name}.", reverse("agents"))

    agent = overview.agent(page.actor, name)
    if done := page.submit(remove):
        return done
    schedules = list(managing.visible(page.actor).filter(agent=name))
    context = {
        "agent": agent,
        "tools": tool_settings.tools(page.actor, agent),
        "topics": [(topic, name, backlog) for topic, backlog in sorted(agent.topics.items())],
        "may_schedule": bool(agent.definition) and page.actor.may(May.SCHEDULE, name),
        "may_remove": page.actor.may(May.ADMINISTER)
        and not (agent.workers or agent.backlog.total or schedules),
        "may_stop": page.actor.may(May.STOP, name),
    }
    if agent.is_upstream:
        context |= mcp.panel(page, agent) | {"may_schedule": False}
    state = (context, list(map(listing.columns, schedules)))
    context = context | {"schedules": schedules}
    return page.live("fleet/agent.html", state, lambda: context | _titles(page, agent.workers))


def _titles(page: PageRequest, processes: list[overview.ProcessStatus]) -> Context:
    held = [task.id for member in processes for task in member.tasks]
    return {"cases": descriptions.cases_of(page.actor, held)}
