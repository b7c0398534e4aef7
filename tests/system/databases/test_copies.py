"""A copy of the database is noticed without being declared, and repeats no call that it forgot."""

import contextlib
from datetime import timedelta
from uuid import uuid4

import pytest
from django.db import connection

from approvals.policy import controls
from approvals.stops import integrity, restores
from console.install import schema
from counterfoil import codec
from ledger import verify
from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict
from ledger.format import facts as f
from ledger.sealing import alarms
from ledger.store import clock, identity
from tests.support.api import Api
from tests.support.ledgers import pass_days
from tests.support.remote import Remote, service_token
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Run, actor
from tests.support.waiting import unique, until
from workers import actions
from workers.actions import restoring, signalling
from workers.engine.tasks import creation

pytestmark = pytest.mark.slow


def sign():
    """How the database shows a new connection that it is a copy, if it does."""
    connection.close()
    return identity.Comparison().sign


def publish(site):
    site.shop.worker(1).stop()


def lose(site, work):
    """Do the work, and then fail over to a standby that had none of it. Nothing was sealed."""
    standby = site.cluster.base_backup("-R")
    work()
    site.stop_every_part()
    site.cluster.control("stop", "-m", "immediate")
    site.move_to(standby.control("start").control("promote"))


def test_a_restart_a_crash_a_rewrite_and_an_upgrade_are_no_restore(site, machine):
    for mode in ("fast", "immediate"):
        site.cluster.control("restart", "-m", mode)
        assert sign() is None
    site.cluster.sql("VACUUM (FULL, FREEZE)")
    assert sign() is None

    old, new = site.cluster.control("stop"), machine.new_cluster()
    folders = ("-b", machine.bin, "-B", machine.bin, "-d", old.data, "-D", new.data)
    machine.run("pg_upgrade", *folders, "-U", "admin", "-N", "-p", old.port, "-P", new.port)
    site.move_to(new.control("start"))
    integrity.check("worker:test")
    assert (controls.current().restore, alarms.in_force()) == (None, [])
    assert identity.Comparison().is_recorded  # So a later promotion of the new cluster shows.


def test_each_kind_of_copy_shows(site, machine):
    first, dump = site.cluster, site.cluster.dump()
    backup = first.base_backup()
    (backup.data / "recovery.signal").touch()
    with (backup.data / "postgresql.auto.conf").open("a") as settings:
        settings.write("restore_command = 'false'\n")
    site.move_to(backup.control("start"))
    until(lambda: backup.sql("SELECT pg_is_in_recovery()") == [(False,)], "the recovery to end")
    assert sign() == "timeline"

    first.sql("CREATE DATABASE copied TEMPLATE postgres", "CREATE DATABASE loaded")
    site.move_to(first, "copied")
    assert sign() == "database"
    first.load(dump, "loaded")
    site.move_to(first, "loaded")
    assert sign() == "tables"

    # The second time round, every number but the cluster's is the same as the one recorded.
    for _ in range(2):
        site.move_to(machine.new_cluster().control("start"))
        site.cluster.load(dump)
        assert sign() == "cluster"
        schema.migrate()
        assert sign() is None
        dump = site.cluster.dump()


def test_a_server_that_hides_its_identifier_still_shows_a_reload(site):
    site.cluster.sql(
        "CREATE ROLE app LOGIN IN ROLE pg_read_all_data, pg_write_all_data",
        "REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC",
        "CREATE DATABASE loaded",
    )
    site.cluster.load(site.cluster.dump(), "loaded")
    for database, expected in (("postgres", None), ("loaded", "tables")):
        site.move_to(site.cluster, database)
        connection.settings_dict["OPTIONS"]["user"] = "app"
        assert sign() == expected


def test_a_promoted_standby_asks_about_each_call_that_it_may_have_forgotten(site, target):
    publish(site)
    shop, tools = site.shop, ("readback", "idempotent", "plain")
    orders = {name: unique("order") for name in (*tools, "started again", "business key")}
    tasks = {tool: shop.start(orders[tool], tool) for tool in tools}

    def start_others():
        input = {"order": orders["started again"], "tool": "readback"}
        keyed = Run.start(shop.agent, input, idempotency_key="first")
        return keyed, shop.start(orders["business key"], "keyed")

    def work():
        started = [*tasks.values(), *start_others()]
        shop.worker(1)
        for task in started:
            task.reaches("completed")

    lose(site, work)
    again, same_business_key = start_others()
    new = shop.start(new_order := unique("order"))
    shop.worker(1), site.commands.watchdog()
    for task in (tasks["readback"], tasks["idempotent"], again, new):
        assert task.result()["id"] == "re_1"
    for task in (tasks["plain"], same_business_key):
        assert task.left_to_a_person().attempts[0]["cause"] == "restore"
    assert [len(target.refunds[order]) for order in (*orders.values(), new_order)] == [1] * 6
    assert len(target.requests[orders["idempotent"]]) == 2
    assert verify.verify().damage == []

    assert "promoted or recovered" in words(signed_in("admin").get("/audit/integrity/"))
    assert "A restore is open" in site.commands.run("doctor").stdout
    [alarm] = (admin := Api.holding("admin")).all("/alarms")
    admin.post(f"/alarms/{alarm['id']}/close", {"reason": "The books agree."})
    assert (controls.current().restore, alarms.in_force()) == (None, [])
    assert shop.start(unique("order"), "keyed").result()["id"] == "re_1"


def test_a_remote_task_that_was_forgotten_repeats_nothing_when_it_is_entered_again(site, target):
    orders = {tool: unique("order") for tool in ("readback", "plain")}
    with contextlib.closing(Remote(site.commands.web().url, service_token(), target)) as remote:

        def work():
            for tool, order in orders.items():
                assert remote.start(order, tool).result()["id"] == "re_1"

        lose(site, work)
        remote.url = site.commands.web().url
        assert remote.start(orders["readback"], "readback").result()["id"] == "re_1"
        remote.start(orders["plain"])
        remote.run(orders["plain"]).left_to_a_person()
    assert [len(target.requests[order]) for order in orders.values()] == [1, 1]


def test_a_worker_that_outlives_a_failover_adds_nothing_to_events_that_were_lost(
    site, target, order, paid
):
    primary, ready = site.cluster, target.hold(order, "before_intent")
    sent = target.hold(order, "after_effect")
    site.shop.worker(1)
    task = site.shop.start(order, "readback")
    assert ready.pid
    standby = primary.base_backup("-R")
    ready.release()
    assert sent.pid
    primary.control("stop", "-m", "immediate")
    standby.port = primary.port
    site.move_to(standby.control("start").control("promote"))
    sent.release()
    site.commands.watchdog()
    assert task.result()["id"] == "re_1"
    assert (len(paid()), verify.verify().damage) == (1, [])


def test_after_a_declared_restore_a_call_that_never_happened_is_sent_once(site, target):
    publish(site)
    tools = ("readback", "plain", "short_key")
    orders = {tool: unique("order") for tool in tools}
    tasks = {tool: site.shop.start(orders[tool], tool) for tool in tools}
    pass_days(1)  # Any key that was sent before the backup has run out.
    restoring.accept(COMMAND_LINE, "The disk failed.", force=True)
    for task in tasks.values():
        actions.resume(COMMAND_LINE, task.id)
    site.shop.worker(1), site.commands.watchdog()

    assert tasks["readback"].result()["id"] == "re_1"
    assert target.passed[orders["readback"]].index("readback") < target.passed[
        orders["readback"]
    ].index("after_intent")
    for tool, why in (("plain", "no_recovery"), ("short_key", "key_expired")):
        intent = tasks[tool].left_to_a_person()
        assert (intent.why, target.requests[orders[tool]]) == (why, [])
        assert intent.attempt_limit == intent.backoff["attempts"] + 1
        actions.resolve(actor("operator"), intent.id, 1, "retry", "It is not in the books.")
        assert tasks[tool].result()["id"] == "re_1"
    assert [len(target.requests[order]) for order in orders.values()] == [1, 1, 1]


def test_after_a_failover_absent_counts_only_once_a_forgotten_call_must_have_ended(site, order):
    publish(site)
    task = site.shop.start(order, "readback")
    lose(site, lambda: None)
    site.shop.worker(1), site.commands.watchdog()
    assert task.records("readback.answered").facts.cleared == ()
    until(lambda: task.intent.next == "readback", "another readback to be planned")
    assert task.intent.due_at >= controls.current().restore.until + timedelta(seconds=60)


def test_a_planned_move_that_is_closed_first_holds_nothing_up(site, machine, order, paid):
    publish(site)
    task, dump = site.shop.start(order), site.cluster.dump()
    site.move_to(machine.new_cluster().control("start"))
    site.cluster.load(dump)
    closed = site.commands.run("restore", "close", "--reason", "All was stopped for the dump.")
    assert closed.returncode == 0, closed.stderr
    site.shop.worker(1)
    assert (task.result()["id"], len(paid()), alarms.in_force()) == ("re_1", 1, [])
    with pytest.raises(Conflict, match="No restore is open"):
        restores.close(COMMAND_LINE, "Again.")


def test_new_tasks_are_doubted_only_if_they_could_have_run_before(site, order):
    publish(site)
    parent, before = Run.unserved("nobody", b"{}"), clock.now()
    lose(site, lambda: None)
    restores.detect("command")

    def create(**facts):
        input = codec.encode({"order": unique("order")})
        creation.create(
            id := uuid4(), "command", creation.definition(site.shop.agent), input, **facts
        )
        return Run(id)

    child = create(origin=f.Origin(kind="topic", task=parent.id, topic="orders"))
    past, later = create(tick=before), create(tick=clock.now())
    input = {"order": order, "tool": "idempotent"}  # Its key is not the forgotten task's.
    signalled, _ = signalling.deliver(
        COMMAND_LINE, site.shop.agent, order, "go", 1, "k", input=input
    )
    site.shop.worker(1)
    for task in (child, past, Run(signalled)):
        task.left_to_a_person()
    assert later.result()["id"] == "re_1"
