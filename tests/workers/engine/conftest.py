import pytest

from tests.support.tasks import Crew


@pytest.fixture
def own_crew(commands, target, watchdog):
    return Crew(commands, target)
