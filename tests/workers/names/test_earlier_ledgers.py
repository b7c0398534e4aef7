"""A ledger from before owners were recorded gets them from what its workers published."""

import pytest

import counterfoil as cf
from counterfoil._definitions import decorators
from ledger.errors import StartupError
from ledger.models import Agent
from tests.support.waiting import unique
from workers.models import Process
from workers.names import catalog


def test_the_agents_that_had_a_tool_keep_it(ledger, undone):
    undone()
    name, first, second, stranger = map(unique, ("refund", "first", "second", "stranger"))

    def define(decorator, registry, name, module):
        scope = {"__name__": module}
        exec("def function(order: str): pass", scope)
        decorator(name=name)(scope["function"])
        return {name: registry.pop(name)}

    def start(agent, module):
        agents = define(cf.agent, decorators.agents, agent, module)
        tools = define(cf.tool, decorators.tools, name, module)
        catalog.publish(Process.this("worker"), agents, tools)

    old = catalog.introduce(
        "worker:old", define(cf.tool, decorators.tools, name, "a")[name].document()
    )
    for agent in (first, second):
        Agent.objects.create(name=agent, tools={name: old.version})
    with pytest.raises(StartupError, match=first):
        start(stranger, "shop")
    start(first, "shop")
    with pytest.raises(StartupError, match="Two tools are named"):
        start(second, "billing")
    start(second, "shop")
