import pytest

from tests.support.processes import Commands
from tests.support.tasks import Crew


@pytest.fixture(scope="package")
def staff(ledger, target, watchdog):
    """The agents of `tests.workers.engine.work.agents` and of the crew, with a worker."""
    with Commands() as commands:
        crew = Crew(commands, target)
        commands.worker("tests.workers.engine.work.agents", 3, **crew.env)
        yield crew
