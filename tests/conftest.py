"""Each pytest process has one ledger of its own, in an embedded PostgreSQL that it starts.

Nothing can be deleted from a ledger, so tests share it and keep apart by using their own tasks,
accounts and agents. A test that damages or stops a whole installation uses `installation`.
"""

import os
import shutil
import tempfile

import pytest

pytest.register_assert_rewrite("tests.support")
pytest_plugins = [
    "tests.support.fixtures",
    "tests.support.browser",
    "tests.support.catalog",
    "tests.support.ledgers",
    "tests.support.remote",
    "tests.support.runners",
    "tests.support.scene",
    "tests.support.scheduling",
]


def _isolate():
    for name in [name for name in os.environ if name.startswith(("COUNTERFOIL_", "PG"))]:
        del os.environ[name]
    os.environ.pop("DATABASE_URL", None)
    os.environ["COUNTERFOIL_HOME"] = tempfile.mkdtemp(prefix="counterfoil-test-")
    os.environ["COUNTERFOIL_LEASE_SECONDS"] = "4"
    os.environ["COUNTERFOIL_HEARTBEAT_SECONDS"] = "0.5"
    os.environ["COUNTERFOIL_VERIFY_HOURS"] = "0"  # Tests damage the ledger that they share.
    os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"  # Playwright runs a loop in the test's thread.

    from console.startup import load_django

    load_django()
    # A user's shell does not have it, so the commands and test runs that we start must not either.
    del os.environ["DJANGO_SETTINGS_MODULE"]


def pytest_unconfigure():
    shutil.rmtree(os.environ["COUNTERFOIL_HOME"], ignore_errors=True)


_isolate()
