import pytest

from tests.support.unattended import Unattended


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
