import pytest

from ledger.access import COMMAND_LINE
from tests.support.tasks import Run, Shop


class Crew(Shop):
    def worker(self, concurrency=2, **env):
        return self.commands.worker("tests.support.crew", concurrency, **self.env, **env)

    def script(self, order, *steps, agent="script", by=COMMAND_LINE, **options):
        input = {"order": order, "steps": [list(step) for step in steps]}
        return Run.start(agent + self.suffix, input, by, **options)


@pytest.fixture(scope="session")
def crew(lasting_commands, target, watchdog):
    crew = Crew(lasting_commands, target)
    crew.worker(concurrency=3)
    return crew


@pytest.fixture
def own_crew(commands, target, watchdog):
    return Crew(commands, target)


@pytest.fixture
def paid(target, order):
    """What the target's books have for this test's order."""
    return lambda: [refund["amount"] for refund in target.refunds[order]]
