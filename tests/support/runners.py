"""Runs the tests of workers against runners too.

A module or a test that is marked `ON_BOTH` runs twice, and its `shop` and `crew` are served by a
runner the second time. With TEST_HOST=runner, so are those of every other test of the engine.

Mark only a test that reaches code of the runner's own. The supervisor and the engine's rules are
the same for both, so a second run of a test of those proves nothing more.
"""

import os

import pytest

from tests.support.tasks import Crew, Shop

ON_BOTH = pytest.mark.parametrize(
    "host", ["worker", pytest.param("runner", marks=pytest.mark.slow)]
)


@pytest.fixture
def host():
    return os.environ.get("TEST_HOST", "worker")


@pytest.fixture(scope="session")
def runner_env(web, watchdog, token_for_all):
    return {"COUNTERFOIL_URL": web.url, "COUNTERFOIL_TOKEN": token_for_all}


@pytest.fixture
def runner_if_host(host, request):
    """What `Shop` takes as `runner`."""
    return request.getfixturevalue("runner_env") if host == "runner" else None


@pytest.fixture(scope="session")
def runner_shop(lasting_commands, target, runner_env):
    shop = Shop(lasting_commands, target, runner_env)
    shop.worker(concurrency=3)
    return shop


@pytest.fixture(scope="session")
def runner_crew(lasting_commands, target, runner_env):
    crew = Crew(lasting_commands, target, runner_env)
    crew.worker(concurrency=3)
    return crew


def by_host(name):
    """A fixture for a folder's conftest, which is the shared one of this name or its runner's."""

    @pytest.fixture(name=name)
    def chosen(host, request):
        return request.getfixturevalue(f"runner_{name}" if host == "runner" else name)

    return chosen
