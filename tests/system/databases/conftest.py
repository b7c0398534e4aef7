import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest

from console.install import schema
from console.install.embedded.layout import Layout
from tests.support.processes import Commands
from tests.support.tasks import Shop
from tests.system.databases.clusters import Installation, Machine


@pytest.fixture
def machine():
    folder = Path(tempfile.mkdtemp(dir="/tmp"))  # PostgreSQL's account must be able to reach it.
    with contextlib.closing(Machine(folder)) as machine:
        yield machine
    shutil.rmtree(folder)
    shutil.rmtree(Layout(folder).program_copy, ignore_errors=True)


@pytest.fixture
def site(machine, target, tmp_path, django_db_blocker):
    """A migrated ledger in a cluster of its own, with the default lease and no part running."""
    env = {"COUNTERFOIL_HOME": tmp_path / "home", "COUNTERFOIL_LEASE_SECONDS": 30}
    with (
        django_db_blocker.unblock(),
        Commands(**env) as commands,
        Installation(tmp_path / "home", commands).in_use() as site,
    ):
        site.move_to(machine.new_cluster().control("start"))
        schema.migrate()
        site.shop = Shop(commands, target)
        yield site
