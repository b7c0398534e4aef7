import pytest

from tests.support.runners import by_host
from tests.support.tasks import Crew

shop, crew = by_host("shop"), by_host("crew")


@pytest.fixture
def own_crew(commands, target, watchdog, runner_if_host):
    return Crew(commands, target, runner_if_host)
