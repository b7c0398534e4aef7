import pytest

from tests.support.tasks import Crew


@pytest.fixture
def own_crew(commands, target, watchdog):
    return Crew(commands, target)


@pytest.fixture
def paid(target, order):
    """What the target's books have for this test's order."""
    return lambda: [refund["amount"] for refund in target.refunds[order]]
