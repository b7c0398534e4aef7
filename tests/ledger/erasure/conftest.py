from types import SimpleNamespace

import pytest

from approvals import questions
from console.install import schema
from ledger.access.actors import COMMAND_LINE
from ledger.models import Question, Task
from ledger.sealing import sealer
from tests.ledger.erasure.support import DATA, OWN, People
from tests.support.ledgers import Ledger, as_superuser
from tests.support.tasks import Run, Shop, actor, approve
from tests.support.waiting import unique, until
from workers import actions


@pytest.fixture(scope="session")
def tale(ledger, target, tmp_path_factory):
    """A ledger in which `main` has spread DATA in every way that the runtime has."""
    told = SimpleNamespace(ledger=Ledger.new(tmp_path_factory.mktemp("tale")), order=unique("o"))
    with told.ledger.in_use() as own:
        schema.migrate()
        told.people = people = People(own.commands, target)
        own.commands.watchdog(), people.worker()

        def run(agent, **input):
            return people.start_agent(agent, own=OWN, **input)

        told.listener = run("listener")
        told.main = main = people.start_agent(
            "everything", order=told.order, data=DATA, listener=str(told.listener.id)
        )
        approve(main.pending_approval())
        question = main.until(Question.objects.filter(task=main.id).first, "its question")
        questions.answer(actor("operator"), question.id, DATA)
        told.sender = run("sender", to=str(main.id), order=told.order)
        main.reaches("completed")
        told.borrower = run("borrower", order=told.order).reaches("completed")
        told.fork, told.borrowers_fork = (
            Run(actions.fork(COMMAND_LINE, task.id, task.row.seq)).reaches("completed")
            for task in (main, told.borrower)
        )
        told.swapper = run("swapper", order=told.order).reaches("completed")
        told.stranger = people.start_agent("echo", data=OWN)
        until(lambda: not Task.objects.filter(ended=None).exists())
        told.child, told.reader, told.other_reader = (
            Run(Task.objects.get(source=main.id, agent=name + people.suffix).id)
            for name in ("echo", "reader", "other_reader")
        )
        sealer.seal("command")
    as_superuser(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
        f"WHERE datname = '{own.database}'"
    )
    return told


@pytest.fixture
def copy(tale, tmp_path):
    """A copy of the tale's ledger, with no process running."""
    with Ledger.new(tmp_path / "home", like=tale.ledger).in_use() as copy:
        yield copy
    as_superuser(f"DROP DATABASE {copy.database} WITH (FORCE)")


@pytest.fixture(scope="module")
def office(ledger, target, tmp_path_factory):
    """A ledger of the module's own, with a watchdog and a worker for `office.py`."""
    with Ledger.new(tmp_path_factory.mktemp("office")).in_use() as own:
        schema.migrate()
        office = Shop(own.commands, target)
        own.commands.watchdog()
        own.commands.worker("tests.ledger.erasure.office", 2, **office.env)
        yield office
    as_superuser(f"DROP DATABASE {own.database} WITH (FORCE)")
