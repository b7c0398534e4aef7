"""docs/deployment.md, followed on a server that wants TLS, by a role that owns nothing.

The tests share one installation, and the last of them restores it from a backup.
"""

import json
import re
import subprocess
from types import SimpleNamespace
from urllib.parse import urlencode

import psycopg
import pytest

from tests.console.cli.support import assert_one_message
from tests.support.api import Api
from tests.support.processes import COUNTERFOIL, PROJECT, Commands
from tests.support.servers import Postgres, certificate
from tests.support.tasks import Shop
from tests.support.waiting import free_port, unique, until

pytestmark = pytest.mark.slow

GUIDE = (PROJECT / "docs" / "deployment.md").read_text()
OWNER, APP, DATABASE = "counterfoil_owner", "counterfoil_app", "counterfoil"
PRIVATE = "card-4242-private"


def block(heading, language):
    return re.search(rf"# {heading}\n.*?```{language}\n(.*?)```", GUIDE, re.DOTALL)[1]


def follow(site, heading, **env):
    """Runs the commands that the guide has under this heading."""
    path = f"{COUNTERFOIL.parent}:{site.server.bin}:{site.commands.env['PATH']}"
    env = site.commands.env | {"PATH": path, "OWNER_URL": site.url(OWNER)} | env
    script = ["bash", "-euc", block(heading, "sh")]
    done = subprocess.run(script, env=env, cwd=site.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def site(ledger, target, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployment")
    cert, key = certificate(folder, "client")
    with Postgres(client=cert) as server:

        def url(user, database=DATABASE, **changes):
            tls = {"sslmode": "verify-full", "sslrootcert": server.cert}
            tls |= {"sslcert": cert, "sslkey": key, **changes}
            return f"postgresql://{user}:secret@127.0.0.1:{server.port}/{database}?{urlencode(tls)}"

        roles = block("Two database roles", "sql").replace("…", "secret")
        server.execute("admin", "postgres", *roles.splitlines())
        (folder / "copies").mkdir()
        with Commands(
            COUNTERFOIL_HOME=folder / "home",
            COUNTERFOIL_CHECKPOINT_FOLDER=folder / "copies",
            COUNTERFOIL_LOG_FORMAT="json",
            COUNTERFOIL_LEASE_SECONDS=30,
            DATABASE_URL=url(APP),
        ) as commands:
            site = SimpleNamespace(server=server, folder=folder, url=url, commands=commands)
            site.sql = lambda user, *statements: server.execute(user, DATABASE, *statements)
            follow(site, "Two database roles")
            roles = ("--role=admin", "--role=auditor")
            assert commands.run("user", "add", "admin", *roles).returncode == 0
            site.shop = Shop(commands, target)
            site.parts = [commands.web(), site.shop.worker(1), commands.watchdog()]
            site.api = Api(commands.run("token", "add", "admin").stdout.strip(), site.parts[0].url)
            yield site


def run(site, order, status="completed"):
    task = site.api.start(site.shop.agent, order=order, note=PRIVATE)["id"]
    until(lambda: site.api.get(f"/tasks/{task}")["status"] == status, f"a {status} task")
    return task


def test_every_connection_uses_the_tls_options_in_the_url(site, target, order):
    run(site, order)
    assert len(target.refunds[order]) == 1
    links = f"""SELECT ssl, client_dn, query FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
                 WHERE usename = '{APP}' AND state = 'idle'"""
    until(lambda: any("LISTEN" in link[2] for link in site.sql("admin", links)), "the broker")
    assert {link[:2] for link in site.sql("admin", links)} == {(True, "/CN=client")}
    assert not any("wake-up" in part.output.lower() for part in site.parts)

    stranger, _ = certificate(site.folder, "stranger")
    doctor = site.commands.run("doctor", DATABASE_URL=site.url(APP, sslrootcert=stranger))
    assert doctor.returncode == 1
    assert re.match("failed +database .*certificate verify failed", doctor.stdout)
    assert "secret" not in doctor.stdout + doctor.stderr


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE ledger_event SET actor = 'x'",
        "DELETE FROM ledger_event",
        "UPDATE ledger_compactevent SET actor = 'x'",
        "DELETE FROM ledger_compactevent",
        "DROP VIEW ledger_event",
        "DROP FUNCTION ledger_facts CASCADE",
        "DELETE FROM ledger_leaf",
        "UPDATE ledger_part SET ciphertext = ''",
        "UPDATE ledger_definition SET text = ''",
        "UPDATE ledger_log SET id = gen_random_uuid()",
        "DELETE FROM ledger_head",
        "DELETE FROM django_migrations",
        "TRUNCATE ledger_task",
        "ALTER TABLE ledger_compactevent DISABLE TRIGGER append_only",
        "DROP TRIGGER only_erased ON ledger_part",
        "DROP TABLE ledger_unsealed",
        "DROP FUNCTION ledger_refuse CASCADE",
        "SET session_replication_role = replica",
        "CREATE TABLE more ()",
        "CREATE TABLE pgmq.more ()",
        "CREATE SCHEMA more",
    ],
)
def test_the_application_role_is_refused(site, statement):
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        site.sql(APP, statement)


def test_the_role_deletes_payloads_only_by_an_erasure_and_can_rebuild(site, order):
    task = run(site, order)
    parts = f"FROM ledger_part WHERE chain = '{task}'"
    stand_in = """CREATE TEMP TABLE ledger_compactevent AS
                   SELECT chain, seq, 'parts.erased' AS type FROM ledger_leaf"""
    until(lambda: site.sql(APP, "SELECT count(*) FROM ledger_unsealed") == [(0,)], "the seal")
    with pytest.raises(psycopg.errors.RaiseException, match="append-only"):
        site.sql(APP, stand_in, f"DELETE {parts}")

    digest = site.api.post("/erasures/preview", {"task": task})["digest"]
    erasure = {"task": task, "digest": digest, "reason": "Asked."}
    assert site.api.send("POST", "/erasures", erasure).is_success
    until(lambda: site.sql(APP, f"SELECT count(*) {parts}") == [(0,)], "the parts to go")

    site.sql(APP, f"DELETE FROM ledger_intent WHERE task = '{task}'")
    assert "restored from their events: 1." in site.commands.run("rebuild").stdout
    assert len(site.api.all("/intents", task=task)) == 1


def test_a_role_with_powers_of_its_own_is_not_granted(site):
    site.sql("admin", "CREATE ROLE deputy NOINHERIT IN ROLE " + OWNER)
    refused = site.commands.run("migrate", "--grant", "deputy", DATABASE_URL=site.url(OWNER))
    assert_one_message(refused, "belongs to a role that does", "Nothing was granted")
    assert site.sql("admin", "SELECT has_table_privilege('deputy', 'ledger_log', 'SELECT')") == [
        (False,)
    ]


def test_logs_are_json_with_task_ids_and_no_payloads(site, target):
    target.script(order := unique(PRIVATE), "after_effect", "exit")
    task = run(site, order, "waiting")
    until(lambda: "attempt.doubted" in site.parts[1].output, "the line about the doubt")
    output = "".join(part.output for part in site.parts)
    lines = [json.loads(line) for line in output.splitlines()]
    own = [line for line in lines if line.get("task") == task]
    assert {"warning", "info"} == {line["level"] for line in own}
    assert ("attempt.doubted", site.shop.agent) in [(n.get("event"), n.get("agent")) for n in own]
    assert PRIVATE not in output
    assert site.api.token not in output
    assert [line for line in lines if line["level"] == "error"] == []


def test_the_doctor_finds_nothing_wrong(site):
    doctor = site.commands.run("doctor")
    rows = [line.split()[:2] for line in doctor.stdout.splitlines()]
    checks = "database migrations role keys broker workers watchdog sealing"
    assert (doctor.returncode, rows) == (0, [["ok", name] for name in checks.split()]), doctor
    assert "over TLS" in doctor.stdout


@pytest.mark.parametrize(
    "right",
    [
        "UPDATE (facts) ON ledger_compactevent",
        "DELETE ON ledger_event",
        "DELETE ON ledger_leaf",
        "UPDATE ON ledger_part",
    ],
)
def test_the_doctor_sees_one_right_too_many_and_migrating_takes_it_back(site, right):
    site.sql(OWNER, f"GRANT {right} TO {APP}")
    assert "has wider rights" in site.commands.run("doctor").stdout
    site.commands.run("migrate", DATABASE_URL=site.url(OWNER))
    assert "cannot alter" in site.commands.run("doctor").stdout


def test_the_doctor_sees_that_the_folder_for_checkpoints_is_not_there(site):
    doctor = site.commands.run("doctor", COUNTERFOIL_CHECKPOINT_FOLDER=site.folder / "unmounted")
    assert re.search("warning +sealing .*unmounted is not a folder", doctor.stdout), doctor


def test_why_a_part_cannot_start_is_logged_as_json_too(site):
    refused = site.commands.run("watchdog", DATABASE_URL=site.url(APP, "nowhere"))
    line = json.loads(refused.stderr)
    assert (refused.returncode, line["level"]) == (2, "critical")
    assert "cannot be reached" in line["message"]


def test_the_doctor_names_each_fault_and_its_fix(site):
    assert [part.stop() for part in site.parts[1:]] == [0, 0]
    site.api.start(site.shop.agent, order=unique("order"))
    clock = "CREATE OR REPLACE FUNCTION ledger_now() RETURNS timestamptz LANGUAGE sql AS '{}'"
    site.sql(OWNER, clock.format("SELECT clock_timestamp() + make_interval(mins => 2)"))
    (keys := site.folder / "home" / "keys.json").chmod(0o640)
    doctor = site.commands.run(
        "doctor",
        DATABASE_URL=site.url(OWNER, options="-cdefault_transaction_read_only=on"),
        COUNTERFOIL_BROKER_URL=f"amqp://user:hidden@127.0.0.1:{free_port()}/",
        COUNTERFOIL_CHECKPOINT_FOLDER="",
    )
    keys.chmod(0o600)
    site.sql(OWNER, clock.format("SELECT clock_timestamp()"))
    assert doctor.returncode == 1
    assert "hidden" not in doctor.stdout + doctor.stderr
    for fault in [
        "failed +database +It is a standby, or read-only.\n +Point DATABASE_URL",
        "warning +role .*owns the ledger's tables.*\n.*migrate --grant",
        "warning +keys .*\n +Run: chmod 600",
        "failed +broker +amqp://127.0.0.1.*\n.*COUNTERFOIL_BROKER_URL",
        f"failed +workers +Agent {site.shop.agent} has queued tasks.*\n +Start a worker",
        "failed +watchdog .*\n.*counterfoil watchdog",
        r"failed +sealing +An event has waited \d+ s.*\n +Start a watchdog",
        "warning +sealing +No checkpoint leaves.*\n +Set COUNTERFOIL_CHECKPOINT_FOLDER",
    ]:
        assert re.search(fault, doctor.stdout), doctor.stdout


def test_a_lost_machine_is_restored_from_its_backups_and_repeats_nothing(site, target, order):
    for part in site.parts[1:]:
        if part.popen.poll() is None:
            part.stop()
    task = site.api.start(site.shop.agent, order=order)["id"]
    backups = {"KEY_BACKUP": str(site.folder / "keys.backup")}
    follow(site, "Backing up", **backups)
    worker, watchdog = site.shop.worker(1), site.commands.watchdog()
    until(lambda: site.api.get(f"/tasks/{task}")["status"] == "completed", "the task")
    [(size, log)] = site.sql(APP, "SELECT (SELECT count(*) FROM ledger_event), id FROM ledger_log")
    copy = site.folder / "copies" / f"{log}.checkpoint"
    until(lambda: copy.exists() and int(copy.read_text().split()[1]) >= size, "the copy")
    assert (worker.stop(), watchdog.stop()) == (0, 0)

    site.server.execute("admin", "postgres", f"CREATE DATABASE restored OWNER {OWNER}")
    anew = {
        "COUNTERFOIL_HOME": str(site.folder / "new home"),
        "DATABASE_URL": site.url(APP, "restored"),
    }
    said = follow(site, "Restoring", OWNER_URL=site.url(OWNER, "restored"), **anew, **backups)
    assert "A new log has begun" in said
    assert "The ledger is intact" in said

    def restored(sql):
        return site.server.execute(APP, "restored", sql)

    assert restored(f"SELECT status FROM ledger_task WHERE id = '{task}'") == [("paused",)]
    assert len(target.requests[order]) == 1
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        restored("DELETE FROM ledger_event")
