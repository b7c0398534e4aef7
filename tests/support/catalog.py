"""Publishes agents from this process. No worker runs them, so their tasks stay queued."""

import pytest

from counterfoil._definitions import decorators
from counterfoil._definitions.decorators import agent
from tests.support.waiting import unique
from workers.models import Process
from workers.names import catalog


def _nothing() -> None:
    pass


@pytest.fixture
def publish(ledger):
    """Gives a function, or else one that takes nothing, a name of its own, and returns that."""
    processes = []

    def publish(function=_nothing, tools=(), topics=(), **options):
        declared = agent(name=unique("agent"), subscribe=topics, **options)(function)
        del decorators.agents[declared.name]
        processes.append(Process.this("worker"))
        catalog.publish(processes[-1], {declared.name: declared}, {t.name: t for t in tools})
        return declared.name

    yield publish
    Process.objects.filter(id__in=[process.id for process in processes]).delete()
