"""Workers that are lost, frozen or told to stop."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import psycopg
import pytest
from django.db import connection, transaction

from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.models import Intent, Task
from ledger.store import writer
from ledger.store.database import query
from tests.support.processes import is_running
from tests.support.runners import ON_BOTH
from tests.support.waiting import until
from workers import actions
from workers.watchdog import duties


def test_another_worker_takes_over_once_from_a_lost_one(own_shop, commands, target, order):
    commands.watchdog()  # To race with the one that every test has.
    first = own_shop.worker()
    hold = target.hold(order, "after_effect")
    task = own_shop.start(order, "readback")
    child = psutil.Process(hold.pid)
    own_shop.worker()
    first.stop(signal.SIGKILL)
    until(lambda: not is_running(child), "the child to die with its supervisor")

    assert [task.result()] == target.refunds[order]
    [lost] = task.events("lease.lost")
    assert (lost.facts.cause, lost.header.actor.partition(":")[0]) == ("worker_silent", "watchdog")
    # A replay that gets to the call before its readback has answered lets go, and is taken again.
    turns = [kind for kind in task.types() if kind.startswith(("task.", "lease."))][1:-1]
    takeover = ["task.claimed", "lease.lost", "task.claimed"]
    assert turns in (takeover, [*takeover, "task.suspended", "task.claimed"])
    epochs = [claim.facts.epoch for claim in task.events("task.claimed")]
    assert epochs == ([1, 2] if turns == takeover else [1, 2, 3])


def test_watchdogs_that_decide_at_the_same_instant_make_one_takeover(shop, target, order):
    hold = target.hold(order, "before_intent")
    task = shop.start(order)
    assert hold.pid
    [take_lease] = [duty.act for duty in duties.DUTIES if duty.name == "leases"]
    barrier = threading.Barrier(2)

    def watchdog(name):
        first_try = [barrier]

        def decide(draft):
            take_lease(None, 1, draft)
            if first_try:
                first_try.pop().wait(30)

        writer.append(writer.FromTables(task.id), name, decide)
        connection.close()

    with ThreadPoolExecutor() as pool:
        list(pool.map(watchdog, ["watchdog:1", "watchdog:2"]))
    assert [task.result()] == target.refunds[order]
    hold.release()  # The first holder now tries to write its intent, and is fenced.
    assert task.types().count("lease.lost") == 1


def test_a_call_that_is_overdue_after_an_outage_is_not_taken_for_a_timeout(shop, target, order):
    """A timeout counts as running time, so the whole outage would come out of the budget."""
    hold = target.hold(order, "after_effect")
    task = shop.start(order)
    assert hold.pid

    def duties_that_see_it():
        return {d.name for d in duties.DUTIES if task.id in [row[0] for row in d.candidates([])]}

    with transaction.atomic():  # So that the real watchdog sees none of this.
        row = Task.objects.filter(id=task.id)
        intent = Intent.objects.get(task=task.id, status="in_flight")
        intent.attempts[-1]["deadline"] = "2020-01-01T00:00:00Z"
        intent.save(update_fields=["attempts"])
        row.update(lease_until="2100-01-01T00:00:00Z")
        assert duties_that_see_it() == {"deadlines"}
        row.update(lease_until="2020-01-01T00:00:00Z")
        assert duties_that_see_it() == {"leases"}
        transaction.set_rollback(True)
    hold.release()
    assert [task.result()] == target.refunds[order]


@pytest.mark.parametrize(
    ("host", "frozen"),
    [
        ("worker", "child"),
        ("worker", "whole worker"),
        pytest.param("runner", "whole worker", marks=pytest.mark.slow),
    ],
)
def test_a_frozen_sender_is_never_repeated_and_its_late_outcome_is_kept(
    own_shop, target, order, frozen
):
    worker = own_shop.worker(concurrency=1)
    hold = target.hold(order, "after_intent")
    task = own_shop.start(order, "readback")
    sleepers = [hold.pid] if frozen == "child" else [worker.pid, hold.pid]
    for pid in sleepers:
        os.kill(pid, signal.SIGSTOP)
    hold.release()
    own_shop.worker()

    intent = task.left_to_a_person()
    answers = [event.facts for event in task.events("readback.answered")]
    assert {(answer.answer, answer.cleared) for answer in answers} == {("absent", ())}
    assert (intent.why, len(intent.attempts), target.requests[order]) == ("silent", 1, [])

    for pid in sleepers:
        os.kill(pid, signal.SIGCONT)
    assert [task.result()] == target.refunds[order]
    assert task.events("intent.succeeded")[0].facts.witness == "tool"
    assert target.passed[order].count("after_outcome") == 1  # Only under the new lease.


def test_a_late_success_that_contradicts_a_verdict_is_a_conflict(shop, target, order):
    hold = target.hold(order, "after_intent")
    task = shop.start(order)
    os.kill(hold.pid, signal.SIGSTOP)
    hold.release()
    try:
        actions.resolve(COMMAND_LINE, task.left_to_a_person().id, 1, "retry", "Not in the books.")
        task.result()
    finally:
        os.kill(hold.pid, signal.SIGCONT)
    conflict = task.records("intent.conflicted")
    assert conflict.facts == f.IntentConflicted(
        intent=task.intent.id, attempt=1, kind="second_success"
    )
    assert Intent.objects.get(id=task.intent.id).conflict == "second_success"
    assert len(target.refunds[order]) == 2


def test_a_worker_that_lost_its_lease_between_calls_starts_nothing(shop, target, order):
    hold = target.hold(order, "before_intent")
    task = shop.start(order)
    os.kill(hold.pid, signal.SIGSTOP)
    hold.release()
    try:
        result = task.result()
    finally:
        os.kill(hold.pid, signal.SIGCONT)
    written = task.types()
    shop.start(order + "_later").result()
    assert ([result], task.types()) == (target.refunds[order], written)


@ON_BOTH
def test_sigterm_lets_the_call_finish_and_hands_the_task_back(own_shop, target, order):
    worker = own_shop.worker()
    refunding, quoting = target.hold(order, "after_intent"), target.hold(order + "_2", "quote")
    first, second = own_shop.start(order), own_shop.start(order + "_2")
    assert refunding.pid != quoting.pid
    worker.popen.terminate()
    worker.until(lambda: "Stopping" in worker.output, "the worker to hear the signal")
    refunding.release()
    quoting.release()
    assert worker.popen.wait(60) == 0

    assert first.intent.status == "succeeded"
    assert second.types()[-2:] == ["step.completed", "task.released"]
    assert (second.row.status, target.refunds[order + "_2"]) == ("queued", [])
    own_shop.worker()
    assert [first.result()] == target.refunds[order]
    assert [second.result()] == target.refunds[order + "_2"]
    assert target.passed[order + "_2"].count("quote") == 1


@ON_BOTH
def test_a_second_sigterm_ends_the_call_and_records_the_doubt(own_shop, target, order):
    worker = own_shop.worker()
    hold = target.hold(order, "after_intent")
    task = own_shop.start(order)
    assert hold.pid
    worker.popen.terminate()
    worker.until(lambda: "Stopping" in worker.output, "the worker to hear the signal")
    assert worker.stop() == 0
    doubt = task.events("attempt.doubted")[0].facts
    assert (doubt.cause, doubt.stopped, task.row.crashes) == ("shutdown", True, 0)


@pytest.mark.parametrize("busy", [0, 1])
def test_a_renewal_that_waits_for_one_task_keeps_no_other_locked(shop, target, order, busy):
    holds = [target.hold(order + n, "after_intent") for n in "01"]
    tasks = [shop.start(order + n) for n in "01"]
    assert all(hold.pid for hold in holds)
    lock = "SELECT FROM ledger_task WHERE id = %s FOR NO KEY UPDATE NOWAIT"
    blocked = "SELECT FROM pg_stat_activity WHERE %(pid)s = ANY(pg_blocking_pids(pid))"
    with psycopg.connect(**connection.get_connection_params()) as holder:
        holder.execute(lock.removesuffix(" NOWAIT"), [tasks[busy].id])
        until(lambda: query(blocked, {"pid": holder.info.backend_pid}), "the renewal to wait")
        holder.execute(lock, [tasks[1 - busy].id])
    for hold in holds:
        hold.release()
    assert [[task.result()] for task in tasks] == [target.refunds[order + n] for n in "01"]
