"""DATABASE_URL, the keys and `verify`, against a server that Counterfoil did not start."""

from urllib.parse import quote

import pytest
from psycopg import sql

from ledger.format.keys import Keyring
from tests.console.cli.support import assert_one_message
from tests.support.servers import Postgres

pytestmark = pytest.mark.slow

PASSWORD = "p@ss/w:rd #?%'\\é"


@pytest.fixture
def server():
    with Postgres() as server:
        yield server


def test_a_ledger_in_ones_own_server_is_run_verified_and_never_given_new_keys(site, server):
    role = sql.SQL("CREATE ROLE owner LOGIN PASSWORD {}").format(PASSWORD)
    server.execute("admin", "postgres", role, "CREATE DATABASE books OWNER owner")
    tcp = f"postgresql://owner:{quote(PASSWORD, safe='')}@127.0.0.1:{server.port}/books"
    site.env["DATABASE_URL"] = tcp
    site.launch("up", "--app", "agents")
    site.sign_in()
    site.reaches(task := site.start_task("greet", name="there"), "completed")
    assert site.launcher.stop() == 0
    assert "wake-up" not in site.launcher.output.lower()  # The broker got the password too.
    assert not (site.home / "postgres").exists()

    site.env["DATABASE_URL"] = server.socket_url("owner", "books")
    intact = site.run("verify")
    assert (intact.returncode, intact.stdout[:31]) == (0, "The ledger is intact. Tasks: 1.")
    removal = f"DELETE FROM ledger_event WHERE chain = '{task}' AND type = 'task.claimed'"
    server.execute("admin", "books", "SET session_replication_role = replica", removal)
    damaged = site.run("verify")
    assert (damaged.returncode, task in damaged.stdout) == (1, True)

    keys = site.home / "keys.json"
    keys.unlink()
    assert_one_message(site.run("demo", "--port", site.port), "key file is missing")
    assert not keys.exists()
    keys.write_text(wrong := Keyring.generate().model_dump_json())
    assert_one_message(site.run("verify"), "wrong keys")
    assert keys.read_text() == wrong
