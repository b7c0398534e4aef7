"""An upstream's part of its agent's page, and the form on which an admin classifies a tool."""

import json

from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from console.http.api.outputs import absolute
from console.http.pages.forms import PageForm, TextField, choice
from console.http.pages.page import Context, Done, PageRequest, page_view
from workers.fleet import tool_settings
from workers.fleet.overview import AgentStatus
from workers.gateway import listing, overview


class ClassifyForm(PageForm):
    tool = TextField()
    version = TextField()
    action = choice("kind", ("read", "effect"), required=True)


def panel(page: PageRequest, agent: AgentStatus) -> Context:
    """The context of `mcp/_upstream.html`."""
    [upstream] = overview.summaries([agent.name])
    listed = {f"{agent.name}.{tool.name}": tool for tool in upstream.tools}
    agent.tools = {name: tool.state.version for name, tool in listed.items()}
    settings = {tool.name: tool for tool in tool_settings.tools(page.actor, agent)}
    url = absolute(page.request, reverse("mcp", args=[agent.name]))
    over_http = {"type": "http", "url": url, "headers": {"Authorization": "Bearer TOKEN"}}
    bridged = {
        "command": "counterfoil",
        "args": ["bridge", url],
        "env": {"COUNTERFOIL_TOKEN": "TOKEN"},
    }
    return {
        "upstream": upstream,
        "mcp_tools": [(tool, settings[name]) for name, tool in listed.items()],
        "changes": overview.changes(agent.name),
        "callers": overview.callers(agent.name),
        "snippets": {
            title: json.dumps({"mcpServers": {agent.name: entry}}, indent=2, ensure_ascii=False)
            for title, entry in (("Over HTTP", over_http), ("Over stdio", bridged))
        },
    }


@page_view(form=True)
def classify(page: PageRequest, name: str) -> HttpResponse:
    url = reverse("agent", args=[name])

    def act() -> Done:
        form = page.read(ClassifyForm)
        is_read = form["action"] == "read"
        listing.classify(page.actor, name, form["tool"], form["version"], read_only=is_read)
        return Done(f"{form['tool']} counts as {'a read' if is_read else 'an effect'}.", url)

    done = page.submit(act)
    if page.refusal:
        raise page.refusal
    return done or redirect(url)
