"""The server runs for exactly as long as it has users."""

import multiprocessing
import shutil

import pytest

from console.install.embedded.database import EmbeddedDatabase
from console.install.embedded.layout import Layout
from console.install.embedded.locks import Lock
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


def test_data_outlives_the_server(home):
    database = EmbeddedDatabase(home)
    with database:
        query(database, "CREATE TABLE kept AS SELECT 7 AS value")
        running = processes(home)
    assert gone(running)
    with database:
        assert query(database, "SELECT value FROM kept") == 7


def test_only_the_last_user_stops_the_server(home, start_user):
    first = start_user(home)
    assert first.stdout.readline()
    running = processes(home)
    with EmbeddedDatabase(home) as database:
        first.stdin.close()
        assert first.wait() == 0
        assert answers(database)
        assert keeper(home) == running[0]
    assert gone(running)


def test_users_may_arrive_at_an_empty_home_and_leave_it_all_at_once(tmp_path, start_user):
    users = [start_user(tmp_path) for _ in range(4)]
    assert all(user.stdout.readline() for user in users)
    running = processes(tmp_path)
    for user in users:
        user.stdin.close()
    assert [user.wait() for user in users] == [0] * 4
    assert gone(running)
    assert Layout(tmp_path).log.read_text().count("ready to accept connections") == 1


def test_killing_every_user_leaves_nothing_behind(home, start_user):
    user = start_user(home)
    assert user.stdout.readline()
    running = processes(home)
    user.kill()
    eventually(lambda: gone(running))
    assert not Layout(home).run.exists()


def test_user_arriving_during_shutdown_gets_a_new_server(home, start_user):
    def keeper_is_stopping():
        with Lock(Layout(home).users_lock) as users:
            return not users.try_shared()

    leaving = start_user(home)
    assert leaving.stdout.readline()
    old = postmaster(home)
    old.suspend()
    try:
        leaving.kill()
        eventually(keeper_is_stopping)
        arriving = start_user(home)
        eventually(lambda: _door_is_held(home))
    finally:
        old.resume()
    assert arriving.stdout.readline()
    with EmbeddedDatabase(home):
        assert postmaster(home) != old
        arriving.stdin.close()
        assert arriving.wait() == 0


def test_forked_child_detaches_only_itself(home):
    with EmbeddedDatabase(home) as database:
        child = multiprocessing.get_context("fork").Process(target=database.detach)
        child.start()
        child.join()
        assert child.exitcode == 0
        assert answers(database)


def test_deleting_the_home_does_not_strand_the_server(home):
    with EmbeddedDatabase(home):
        running = processes(home)
        shutil.rmtree(home)
    eventually(lambda: gone(running))


def test_nothing_happens_before_attaching(tmp_path):
    database = EmbeddedDatabase(tmp_path / "home")
    assert set(database.parameters) == {"host", "port", "dbname", "user"}
    database.ensure()
    database.detach()
    assert not (tmp_path / "home").exists()


def _door_is_held(home):
    with Lock(Layout(home).door_lock) as door:
        return not door.try_shared()
