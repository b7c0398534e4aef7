import pytest

from ledger.models import Agent
from tests.support.api import Api
from tests.support.unattended import Unattended
from tests.support.waiting import unique
from workers.names import catalog


@pytest.fixture(scope="session")
def operator(ledger):
    return Api.holding("operator")


@pytest.fixture(scope="session")
def approver(ledger):
    return Api.holding("approver")


@pytest.fixture
def idle_agent(ledger):
    """The name of an agent that takes any input and has no worker, so its tasks stay queued."""
    name = unique("idle")
    document = {"kind": "agent", "name": name, "arguments": {"type": "object"}, "secret": []}
    definition = catalog.introduce("command", document | {"state_version": 1, "budget": None})
    return Agent.objects.create(name=name, definition=definition).name


@pytest.fixture
def idle(ledger):
    """An agent that no worker runs, so its tasks stay just as a test leaves them."""
    return Unattended()


@pytest.fixture
def doubted(shop, target, order):
    """A task whose refund left, but whose reply was lost."""
    target.script(order, "after_effect", "raise")
    task = shop.start(order)
    task.left_to_a_person()
    return task
