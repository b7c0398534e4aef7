"""DATABASE_URL, the keys and `verify`, against a server that Counterfoil did not start."""

import os
import shutil
import signal
import tempfile
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest
from psycopg import sql

from console.embedded import probe, programs
from console.embedded.account import account_for
from console.embedded.layout import Layout
from ledger.pure.keys import Keyring
from tests.commands.support import assert_one_message
from tests.support.waiting import free_port, until

PASSWORD = "p@ss/w:rd #?%'\\é"


@pytest.fixture
def server():
    """A folder with the server's socket, and its port. Only TCP asks for the password."""
    account, folder, port = account_for(), Path(tempfile.mkdtemp(dir="/tmp")), free_port()
    os.chown(folder, account.uid, account.gid)
    layout, data = Layout(folder), folder / "data"
    bin = programs.choose(layout, account, None).folder
    options = ["-U", "admin", "-E", "UTF8", "--auth-host=scram-sha-256", "--auth-local=trust", "-N"]
    (folder / "password").write_text("unused")
    initdb = [bin / "initdb", "-D", data, f"--pwfile={folder / 'password'}", *options]
    account.spawn(initdb, capture=True).communicate()
    postgres = [bin / "postgres", "-D", data, "-k", folder, "-h", "127.0.0.1", "-p", str(port)]
    with account.spawn(postgres, capture=True) as process:
        try:
            # It has started once it gets as far as refusing the probe's unknown role.
            until(lambda: b"C28000" in probe.greet(folder / f".s.PGSQL.{port}"), "PostgreSQL")
            yield folder, port
        finally:
            process.send_signal(signal.SIGINT)
    shutil.rmtree(folder)
    shutil.rmtree(layout.program_copy, ignore_errors=True)


def test_a_ledger_in_ones_own_server_is_run_verified_and_never_given_new_keys(site, server):
    folder, port = server

    def as_admin(database, *statements):
        url = f"postgresql://admin@/{database}?host={folder}&port={port}"
        with psycopg.connect(url, autocommit=True) as connection:
            for statement in statements:
                connection.execute(statement)

    role = sql.SQL("CREATE ROLE owner LOGIN PASSWORD {}").format(PASSWORD)
    as_admin("postgres", role, "CREATE DATABASE books OWNER owner")
    tcp = f"postgresql://owner:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/books"
    site.env["DATABASE_URL"] = tcp
    site.launch("up", "--app", "agents")
    site.sign_in()
    site.reaches(task := site.start_task("greet", name="there"), "completed")
    assert site.launcher.stop() == 0
    assert "wake-up" not in site.launcher.output.lower()  # The broker got the password too.
    assert not (site.home / "postgres").exists()

    site.env["DATABASE_URL"] = f"postgresql://owner@/books?host={folder}&port={port}"
    intact = site.run("verify")
    assert (intact.returncode, intact.stdout[:31]) == (0, "The ledger is intact. Tasks: 1.")
    removal = f"DELETE FROM ledger_event WHERE chain = '{task}' AND type = 'task.claimed'"
    as_admin("books", "SET session_replication_role = replica", removal)
    damaged = site.run("verify")
    assert (damaged.returncode, task in damaged.stdout) == (1, True)

    keys = site.home / "keys.json"
    keys.unlink()
    assert_one_message(site.run("demo", "--port", site.port), "key file is missing")
    assert not keys.exists()
    keys.write_text(wrong := Keyring.generate().model_dump_json())
    assert_one_message(site.run("verify"), "wrong keys")
    assert keys.read_text() == wrong
