import pytest

from tests.console.mcp.support import Served, shop_entry, start_worker


@pytest.fixture(scope="session")
def served(lasting_commands, web, watchdog, target, tmp_path_factory):
    """The test shop behind a gateway. A test may kill the upstream or the worker's child."""
    served = Served(web, shop_entry(target))
    served.worker = start_worker(lasting_commands, tmp_path_factory.mktemp("mcp"), served)
    return served


@pytest.fixture
def caller(served):
    return served.caller()


@pytest.fixture
def gated(served, policy):
    """Refunds of more than 100 need approval."""
    policy(served.ask_rule())
