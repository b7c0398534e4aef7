"""A database that cannot be used says why, and does not hang."""

import pytest

from console.install.embedded.database import EmbeddedDatabase
from console.install.embedded.errors import EmbeddedError
from console.install.embedded.layout import Layout
from tests.console.install.support import answers


def test_failed_start_quotes_the_log_and_is_forgotten_once_fixed(home):
    settings = Layout(home).data / "postgresql.auto.conf"
    settings.write_text("no_such_setting = 1\n")
    database = EmbeddedDatabase(home)
    with pytest.raises(EmbeddedError, match="no_such_setting") as raised:
        database.attach()
    assert "ready to accept connections" not in str(raised.value)
    settings.write_text("")
    with database:
        assert answers(database)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("PG_VERSION", "99\n", "needs PostgreSQL 99.*pg_upgrade"),
        ("PG_VERSION", "", "no valid PG_VERSION"),
        ("pg_hba.conf", "local all all reject\n", "refuses us: pg_hba.conf rejects"),
    ],
)
def test_unusable_data_is_explained(home, file, content, message):
    (Layout(home).data / file).write_text(content)
    with pytest.raises(EmbeddedError, match=message):
        EmbeddedDatabase(home).attach()


def test_home_that_is_a_file_is_explained(tmp_path):
    (tmp_path / "home").touch()
    with pytest.raises(EmbeddedError, match="a folder you can write to"):
        EmbeddedDatabase(tmp_path / "home").attach()


def test_keeper_that_cannot_run_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONHOME", str(tmp_path))
    with pytest.raises(EmbeddedError, match=r"(?s)keeper process failed.*Python"):
        EmbeddedDatabase(tmp_path).attach()


def test_link_in_place_of_the_socket_folder_is_refused(tmp_path):
    home = tmp_path / "a,b"
    link = Layout(home).run
    link.symlink_to(tmp_path)
    try:
        with pytest.raises(EmbeddedError, match="real folder"):
            EmbeddedDatabase(home).attach()
    finally:
        link.unlink()
