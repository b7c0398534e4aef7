import json

import pytest

from ledger.models import Agent, Definition
from tests.support.api import Api
from tests.support.waiting import unique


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
    text = json.dumps(
        {"arguments": {"type": "object"}, "state_version": 1, "budget": None, "secret": []}
    )
    definition = Definition.objects.create(version=name, kind="agent", name=name, text=text)
    return Agent.objects.create(name=name, definition=definition).name
