"""Whichever process is killed, committed data survives and nothing is orphaned."""

import sys

import psutil
import pytest

from console.install.embedded.database import EmbeddedDatabase
from console.install.embedded.layout import Layout
from tests.console.install.support import (
    answers,
    eventually,
    gone,
    keeper,
    postmaster,
    processes,
    query,
)

pytestmark = pytest.mark.slow

needs_death_signal = pytest.mark.skipif(
    sys.platform != "linux", reason="Only Linux sends our signal"
)


def test_killed_postmaster_is_restarted_with_its_commits(home):
    with EmbeddedDatabase(home) as database:
        query(database, "CREATE TABLE kept AS SELECT 7 AS value")
        old = postmaster(home)
        old.kill()
        eventually(lambda: gone([old]) and answers(database))
        assert query(database, "SELECT value FROM kept") == 7


@needs_death_signal
def test_killed_keeper_takes_the_server_with_it(home):
    with EmbeddedDatabase(home):
        running = processes(home)
        keeper(home).kill()
        eventually(lambda: gone(running))
    assert not Layout(home).run.exists()


def test_ensure_replaces_a_killed_keeper(home):
    with EmbeddedDatabase(home) as database:
        running = processes(home)
        keeper(home).kill()

        def replaced():
            database.ensure()
            return gone(running) and answers(database)

        eventually(replaced)


def test_server_starts_after_everything_was_killed_at_once(home, start_user):
    user = start_user(home)
    assert user.stdout.readline()
    old_keeper, old_postmaster = keeper(home), postmaster(home)
    old_keeper.suspend()
    old_postmaster.kill()
    old_keeper.kill()
    user.kill()
    with EmbeddedDatabase(home) as database:
        assert answers(database)


def test_keeper_killed_during_initdb_is_harmless(tmp_path, start_user):
    user = start_user(tmp_path)
    eventually((Layout(tmp_path).unfinished_data / "PG_VERSION").exists)
    (first_keeper,) = psutil.Process(user.pid).children()
    first_keeper.kill()
    assert user.stdout.readline()
    assert answers(EmbeddedDatabase(tmp_path))
    assert not Layout(tmp_path).unfinished_data.exists()
    user.stdin.close()
    assert user.wait() == 0
