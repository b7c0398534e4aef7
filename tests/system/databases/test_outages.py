"""A read-only spell or a timeout is waited out, and a pool is either used safely or refused."""

import os
import signal

import httpx
import psutil
import psycopg
import pytest
from django import db

from console.install.embedded import server
from ledger.store import pooling
from ledger.store.database import Unreachable, query, reconnect
from tests.support.api import Api
from tests.support.environment import read_variables
from tests.support.waiting import unique, until
from tests.workers.processes.holders import Holders
from workers.broker import postgres_transport

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["standby", "setting"])
def test_a_read_only_spell_ends_no_call_and_no_part(site, target, order, paid, kind):
    cluster, sent = site.cluster, target.hold(order, "after_effect")
    worker = site.shop.worker(1, threads=2, COUNTERFOIL_LEASE_SECONDS="600")
    watchdog, web = site.commands.watchdog(), site.commands.web()
    api, task = Api.holding("operator", url=web.url), site.shop.start(order)
    assert sent.pid
    if kind == "standby":
        (cluster.data / "standby.signal").touch()
    else:
        cluster.set("default_transaction_read_only", "on")
    cluster.control("restart", "-m", "fast")
    reconnect()

    def readiness():
        reply = httpx.get(f"{web.url}/readyz", trust_env=False)
        return reply.status_code, reply.text.strip()

    until(lambda: readiness() == (503, "read-only database"), "the probe to fail")
    start = {"agent": site.shop.agent, "input": {"order": unique("order")}}
    api.refused(503, "database_unavailable", "POST", "/tasks", start)
    # The supervisor and the broker's consumer meet it with the call running, and the writer after.
    until(lambda: "SET lease_until" in cluster.log.read_text(), "a heartbeat's refusal")
    if kind == "standby":
        until(lambda: "during recovery" in cluster.log.read_text(), "the consumer's refusal")
    sent.release()
    until(lambda: "UPDATE ledger_task task SET" in cluster.log.read_text(), "the outcome's refusal")
    if kind == "standby":
        cluster.control("promote")
    else:
        cluster.set("default_transaction_read_only", "off")
    reconnect()

    assert (task.result()["id"], len(paid())) == ("re_1", 1)
    assert "attempt.doubted" not in task.types()
    until(lambda: readiness() == (200, "ready"), "the probe to pass")
    for part in (worker, watchdog):
        assert part.popen.poll() is None
        assert " ERROR " not in part.output


def test_held_outcomes_outlast_an_outage_even_if_their_child_does_not(site, target):
    crew = Holders(site.commands, target)
    crew.worker(2, TEST_HOLD="600", COUNTERFOIL_LEASE_SECONDS="600")
    site.commands.watchdog()
    points = {order: target.hold(order, "between") for order in map(unique, "ab")}
    tasks = [crew.script(o, ("pay", "a"), ("point", "between"), ("pay", "b")) for o in points]
    dies, lives = points.values()
    assert dies.pid != lives.pid
    assert [task.intent.status for task in tasks] == ["in_flight", "in_flight"]
    site.cluster.control("stop", "-m", "immediate")
    os.kill(dies.pid, signal.SIGKILL)
    lives.release()
    until(lambda: not psutil.pid_exists(dies.pid), "the supervisor to see the death")
    site.cluster.control("start")
    reconnect()

    for order, task in zip(points, tasks, strict=True):
        task.result()
        assert [refund["amount"] for refund in target.refunds[order]] == ["a", "b"]
        assert "attempt.doubted" not in task.types()


def test_a_transaction_timeout_is_an_outage(site, order, paid):
    """Only PostgreSQL 17 and later have the setting, so a trigger raises its error."""
    site.cluster.sql(
        "CREATE SEQUENCE tries",
        """CREATE FUNCTION time_out() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               IF nextval('tries') < 3 THEN RAISE SQLSTATE '25P04'; END IF; RETURN NEW; END $$""",
        """CREATE TRIGGER time_out BEFORE INSERT ON ledger_compactevent FOR EACH ROW
               WHEN (NEW.type = 'intent.succeeded') EXECUTE FUNCTION time_out()""",
    )
    site.shop.worker(1)
    assert (site.shop.start(order).result()["id"], len(paid())) == ("re_1", 1)
    assert query("SELECT last_value FROM tries") == [(3,)]

    with pytest.raises(Unreachable), db.connection.cursor() as cursor:
        cursor.execute("DO $$ BEGIN RAISE SQLSTATE '25P04'; END $$")
    reconnect()
    with pytest.raises(db.InternalError):  # Its neighbours are still faults.
        query("DO $$ BEGIN RAISE SQLSTATE '25001'; END $$")


def test_a_pool_that_shares_sessions_is_refused_by_name(site, machine):
    for settings in (["pool_mode = statement"], ["pool_mode = transaction"]):
        url = machine.pgbouncer(site.cluster, *settings)
        done = site.commands.run("watchdog", DATABASE_URL=url)
        assert done.returncode != 0
        assert "PgBouncer" in done.stderr and "pool_mode = session" in done.stderr

    url = machine.pgbouncer(site.cluster, "pool_mode = transaction", "server_round_robin = 1")
    with psycopg.connect(url) as first, psycopg.connect(url) as second:
        first.execute("SELECT"), second.execute("SELECT")  # The pool now has two sessions.
    assert pooling.shares_sessions(url)


def test_the_broker_leaves_no_setting_on_a_pooled_session(site, machine):
    pooled = machine.pgbouncer(site.cluster, "pool_mode = transaction", "default_pool_size = 1")
    for url, level in ((pooled, "on"), (site.cluster.url(), "off")):
        with psycopg.connect(url, autocommit=True) as broker:
            postgres_transport._prepare(broker)
            assert broker.execute("SHOW synchronous_commit").fetchone() == (level,)


def test_a_pool_in_session_mode_works(site, machine, order, paid):
    url = machine.pgbouncer(site.cluster, "pool_mode = session", "default_pool_size = 50")
    site.shop.worker(1, DATABASE_URL=url), site.commands.watchdog(DATABASE_URL=url)
    assert (site.shop.start(order).result()["id"], len(paid())) == ("re_1", 1)


def test_of_several_hosts_the_primary_is_chosen(site):
    standby = site.cluster.base_backup("-R").control("start")
    url = f"postgresql://admin@127.0.0.1:{standby.port},127.0.0.1:{site.cluster.port}/postgres"
    with psycopg.connect(**read_variables({"DATABASE_URL": url}).database) as chosen:
        assert chosen.info.port == site.cluster.port


def test_on_macos_the_embedded_server_flushes_the_drives_cache():
    assert "--wal_sync_method=fsync_writethrough" in server.settings("darwin")
    assert server.settings("linux") == server.SETTINGS  # Its PostgreSQL refuses that method.
