import pytest

from ledger.format import facts as f
from ledger.store import writer
from tests.support.tasks import Run


@pytest.fixture
def task(ledger):
    """A task of an agent that no worker has, so that only the test writes to it."""
    return Run.unserved("unserved", b'{"card":"4242-private"}')


@pytest.fixture
def held(task):
    claimed = f.TaskClaimed(worker="worker:test", epoch=1)
    writer.append(writer.FromTables(task.id), "worker:test", lambda draft: draft.add(claimed))
    return task
