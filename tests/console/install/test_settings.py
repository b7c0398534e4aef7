"""The server is private and durable, whatever the home's path and the environment."""

import stat
import tempfile
from pathlib import Path

import pytest

from console.install.embedded.database import EmbeddedDatabase
from console.install.embedded.layout import Layout
from tests.console.install.support import answers, postmaster, query

EXPECTED = {
    "fsync": "on",
    "is_superuser": "on",
    "listen_addresses": "",
    "max_connections": "200",
    "server_encoding": "UTF8",
    "TimeZone": "UTC",
}


def test_new_server_ignores_the_environment_and_an_awkward_path(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:
        home = Path(parent, """it's a "home" é $x\\""")
        database = EmbeddedDatabase(home)
        with monkeypatch.context() as patch:
            for name in ("LC_ALL", "PGDATA", "PGPORT", "PGOPTIONS", "PGCLIENTENCODING", "TZ"):
                patch.setenv(name, "nonsense")
            database.attach()
        with database:
            assert {name: query(database, f"SHOW {name}") for name in EXPECTED} == EXPECTED
            assert postmaster(home).uids().effective != 0
            sockets = Path(database.parameters["host"])
            assert sockets.is_relative_to(home.resolve())
            assert stat.S_IMODE(sockets.stat().st_mode) == 0o700
        assert stat.S_IMODE(Path(parent).stat().st_mode) == 0o700


def test_long_home_gets_a_temporary_socket_folder(home):
    long_home = home.rename(home.with_name("long" * 30))
    with EmbeddedDatabase(long_home) as database:
        assert answers(database)
        assert Layout(long_home).run.parent == Path("/tmp")
    assert not Layout(long_home).run.exists()


@pytest.mark.parametrize("home", ["/a,b", "/" + "é" * 40])
def test_host_is_always_one_that_libpq_can_use(home):
    host = EmbeddedDatabase(Path(home)).parameters["host"]
    assert "," not in host
    assert len(host.encode()) <= 93


def test_every_name_for_a_home_gives_the_same_server(tmp_path):
    (tmp_path / "alias").symlink_to(tmp_path / "home")
    alias, real = EmbeddedDatabase(tmp_path / "alias"), EmbeddedDatabase(tmp_path / "home")
    assert alias.parameters == real.parameters
