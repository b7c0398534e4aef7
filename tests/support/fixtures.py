import shutil
from contextlib import ExitStack

import pytest
from django.db import transaction

from approvals.policy import controls, managing
from approvals.stops import emergency
from console import startup
from console.install import schema
from ledger.access.actors import COMMAND_LINE
from tests.support.processes import Commands
from tests.support.target import Target
from tests.support.tasks import Crew, Shop, group
from tests.support.waiting import unique


@pytest.fixture(scope="session")
def django_db_setup(django_db_blocker):
    """Replaces pytest-django's test database with the embedded one in this process's own home.

    The commands that a test starts find it there, as they would in any installation.
    """
    with ExitStack() as stack:
        with django_db_blocker.unblock():
            stack.enter_context(startup.database())
            schema.migrate()
        yield


@pytest.fixture(scope="session")
def ledger(django_db_setup, django_db_blocker):
    """The database, with real commits, so that workers and the web server see what a test does.

    pytest-django's `transactional_db` would empty the tables after each test, which a ledger's
    triggers refuse. A test that needs no other process can use `db`, and is rolled back.
    """
    with django_db_blocker.unblock():
        yield


@pytest.fixture(scope="session")
def target():
    target = Target()
    yield target
    target.close()


@pytest.fixture
def order():
    """A name in the target's books that no other test uses."""
    return unique("order")


@pytest.fixture
def paid(target, order):
    """What the target's books have for this test's order."""
    return lambda: [refund["amount"] for refund in target.refunds[order]]


@pytest.fixture
def commands(ledger):
    with Commands() as commands:
        yield commands


@pytest.fixture(scope="session")
def lasting_commands(ledger):
    """For processes that many tests share, and that none of them may stop."""
    with Commands() as commands:
        yield commands
        for command in commands.started:
            assert command.arguments[0] == "web" or " ERROR " not in command.output


@pytest.fixture(scope="session")
def watchdog(lasting_commands):
    return lasting_commands.watchdog()


@pytest.fixture(scope="session")
def web(lasting_commands):
    return lasting_commands.web()


@pytest.fixture(scope="session")
def shop(lasting_commands, target, watchdog):
    """The test agents, with a worker. A test may kill its children, but not its supervisor."""
    shop = Shop(lasting_commands, target)
    shop.worker(concurrency=3)
    return shop


@pytest.fixture(scope="session")
def crew(lasting_commands, target, watchdog):
    crew = Crew(lasting_commands, target)
    crew.worker(concurrency=3)
    return crew


@pytest.fixture(scope="module")
def module_shop(ledger, target, watchdog):
    """Like `shop`, with only this file's calls. A cap cannot count calls that others erased."""
    with Commands() as commands:
        shop = Shop(commands, target)
        shop.worker(concurrency=3)
        yield shop


@pytest.fixture
def own_shop(commands, target, watchdog, runner_if_host):
    """The test agents under names of their own, with no worker yet."""
    return Shop(commands, target, runner_if_host)


@pytest.fixture
def policy(ledger):
    """Applies a policy, which holds for the whole ledger until the test ends. So do its stops."""
    for name in ("managers", "finance", "directors"):
        group(name)
    yield lambda source: managing.apply(COMMAND_LINE, source).version
    managing.apply(COMMAND_LINE, "")
    for stop in controls.current().stops:
        emergency.lift(COMMAND_LINE, stop)


@pytest.fixture
def undone(ledger):
    """Call it, and what this process writes from then on is rolled back after the test."""
    with ExitStack() as stack:

        def begin():
            stack.enter_context(transaction.atomic())
            stack.callback(transaction.set_rollback, True)

        yield begin


@pytest.fixture
def installation(tmp_path):
    """Commands for an empty home of the test's own."""
    with Commands(COUNTERFOIL_HOME=tmp_path / "home") as commands:
        commands.home = tmp_path / "home"
        yield commands
    shutil.rmtree(tmp_path / "home", ignore_errors=True)
