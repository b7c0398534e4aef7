"""The agents that workers have published."""

from typing import Any

from django.http import HttpRequest

from console.http.api import lists
from console.http.api.lists import Page
from console.http.api.outputs import Output
from ledger.access.actors import Actor, May


class Agent(Output):
    name: str
    version: str
    input_schema: dict[str, Any]
    """The JSON Schema that a new task's `input` is checked against."""
    may_start: bool
    """Whether this account may start it."""


def list_agents(request: HttpRequest, actor: Actor, query: lists.Paging) -> Page[Agent]:
    """List the agents that this account may see or start, by name"""
    published = lists.known_agents(actor).exclude(definition=None).select_related("definition")
    rows, next = lists.page(request, published, query, order=["name"])
    results = [
        Agent(
            name=row.name,
            version=row.definition.version,
            input_schema=row.definition.document["arguments"],
            may_start=actor.may(May.START, row.name),
        )
        for row in rows
        if row.definition
    ]
    return Page[Agent](results=results, next=next)
