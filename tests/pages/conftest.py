from types import SimpleNamespace

import pytest

from counterfoil import _codec
from tests.support.tasks import Run
from tests.support.waiting import unique


@pytest.fixture
def idle(ledger):
    """An agent that no worker runs, so its tasks stay just as a test leaves them."""
    agent = unique("idle")

    def start(**input):
        return Run.unserved(agent, _codec.encode(input))

    return SimpleNamespace(agent=agent, start=start)


@pytest.fixture
def doubted(shop, target, order):
    """A task whose refund left, but whose reply was lost."""
    target.script(order, "after_effect", "raise")
    task = shop.start(order)
    task.left_to_a_person()
    return task
