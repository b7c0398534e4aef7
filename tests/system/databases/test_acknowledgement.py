"""Nothing is sent, or said to be done, on a commit that the synchronous standby may lack."""

import contextlib

import pytest
from django.db import connection

from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.models import Approval, Task
from ledger.sealing import sealer, tree, witness
from ledger.store import writer
from ledger.store.database import Unreachable, query
from tests.support.api import Api
from tests.support.remote import Proxy, Remote, service_token
from tests.support.tasks import Run
from tests.support.waiting import until
from tests.system.databases.clusters import WAITING

pytestmark = pytest.mark.slow

CONFIRMING = "FOR KEY SHARE"


@pytest.fixture
def standby(site):
    sealer.seal(COMMAND_LINE.id)  # Or the first call would wait to keep its home's checkpoint.
    standby = site.cluster.base_backup("-R").control("start")
    site.cluster.set("synchronous_standby_names", "*")
    return standby


@pytest.mark.parametrize("how", ["restart", "terminate", "cancel"])
def test_a_call_waits_for_the_standby_when_its_commit_is_cut_short(
    site, standby, target, order, paid, how
):
    primary, ready = site.cluster, target.hold(order, "before_intent")
    # A heartbeat that waited for the standby would hold the task's row.
    site.shop.worker(1, COUNTERFOIL_LEASE_SECONDS="600", COUNTERFOIL_HEARTBEAT_SECONDS="300")
    watchdog, task = site.commands.watchdog(), site.shop.start(order)
    assert ready.pid
    watchdog.stop()
    sealer.seal(COMMAND_LINE.id)
    standby.control("stop", "-m", "immediate")
    ready.release()
    attempt = f"{WAITING} AND query LIKE '%UPDATE ledger_task task SET%'"
    until(lambda: primary.sql(f"SELECT 1 {attempt}"), "the attempt's commit to wait")
    if how == "restart":
        primary.control("restart", "-m", "immediate")
        connection.close()
    else:
        primary.sql(f"SELECT pg_{how}_backend(pid) {attempt}")
    task.records("attempt.started")
    confirming = f"SELECT 1 {WAITING} AND query LIKE '%{CONFIRMING}%'"
    until(lambda: paid() or primary.sql(confirming), "the worker to find its commit")
    assert paid() == []

    standby.control("start")
    task.reaches("completed")
    assert len(paid()) == 1


def test_an_ordinary_call_needs_no_confirmation(site, standby, order, target):
    site.cluster.set("log_statement", "all")
    ready, done = (target.hold(order, point) for point in ("before_intent", "after_outcome"))
    site.shop.worker(1)
    task = site.shop.start(order)
    assert ready.pid
    before = len(site.cluster.log.read_text())
    ready.release()
    assert done.pid
    task.records("intent.succeeded")  # The code is held up, so the supervisor records it.
    statements = site.cluster.log.read_text()[before:]
    done.release()
    assert statements.count("INSERT INTO ledger_compactevent") == 2
    assert CONFIRMING not in statements


def test_a_remote_process_that_asks_again_is_not_given_an_unacknowledged_attempt(
    site, standby, target, order, paid
):
    ready = target.hold(order, "before_intent")
    with (
        contextlib.closing(Proxy(site.commands.web().url)) as proxy,
        contextlib.closing(Remote(proxy.url, service_token(), target)) as remote,
    ):
        process = remote.start(order)
        assert ready.pid
        standby.control("stop", "-m", "immediate")
        with site.cluster.cutting_waits_short():
            ready.release()
            remote.run(order).records("attempt.started")
            asked = len(proxy.seen)
            until(lambda: paid() or len(proxy.seen) >= asked + 2, "the process to ask twice more")
            assert paid() == []
        standby.control("start")
        assert process.result()["id"] == "re_1"
    assert len(paid()) == 1


def test_a_repeated_start_or_vote_is_acknowledged_only_with_the_standby(site, standby, order):
    worker = site.shop.worker(1)
    request = site.shop.start(order, "gated").pending_approval()
    worker.stop()
    api = Api.holding("operator", "approver")
    api.get("/tasks")
    start = ("/tasks", {"agent": site.shop.agent, "input": {"order": order}})
    vote, key = (
        (f"/approvals/{request.id}/approve", {"digest": request.digest}),
        {"Idempotency-Key": order},
    )
    standby.control("stop", "-m", "immediate")
    with site.cluster.cutting_waits_short():
        for _ in range(2):
            api.refused(503, "database_unavailable", "POST", *start, key)
            api.refused(503, "database_unavailable", "POST", *vote)
            assert (Task.objects.count(), Approval.objects.get().status) == (2, "approved")
    standby.control("start")
    assert api.send("POST", *start, key).status_code == 200


def test_no_checkpoint_is_kept_or_given_out_that_the_standby_lacks(site, standby):
    kept, api = witness.read(site.home), Api.holding("auditor")
    api.get("/tasks")
    standby.control("stop", "-m", "immediate")
    with site.cluster.cutting_waits_short():
        for publish in (lambda: sealer.seal(COMMAND_LINE.id), lambda: witness.advance(site.home)):
            with pytest.raises(Unreachable):
                publish()
        assert tree.head().size > kept.size
        api.refused(503, "database_unavailable", "GET", "/checkpoint")
    assert witness.read(site.home) == kept


def test_a_commit_waits_for_the_standby_whatever_its_session_was_set_to(site, standby):
    task = Run.unserved("nobody", b"{}")
    standby.control("stop", "-m", "immediate")
    with site.cluster.cutting_waits_short():
        for level in ("off", "local"):
            query(f"SET synchronous_commit = {level}")
            with pytest.raises(Unreachable, match="did not acknowledge"):
                source = writer.FromTables(task.id)
                writer.append(source, "command", lambda d: d.add(f.TaskSummoned()), patience=0)


def test_a_weak_default_is_raised_and_a_stronger_one_kept(site):
    for default, used in [("local", "on"), ("remote_write", "on"), ("remote_apply",) * 2]:
        site.cluster.sql(f"ALTER ROLE admin SET synchronous_commit = {default}")
        connection.close()
        assert query("SHOW synchronous_commit") == [(used,)]
