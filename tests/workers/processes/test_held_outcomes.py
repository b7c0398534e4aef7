"""A tool's result waits to share the next commit, and nothing that happens meanwhile loses it."""

import os
import signal
import time

import psutil
import pytest

from approvals.stops import emergency
from counterfoil.supervision import outcome_boxes
from counterfoil.supervision.outcome_boxes import OutcomeBox, OutcomeWatch
from ledger.access.actors import COMMAND_LINE
from ledger.store import writer
from ledger.store.database import query
from tests.support.processes import Commands
from tests.support.tasks import approve
from tests.support.waiting import unique, until
from tests.workers.processes.holders import Holders
from workers import actions
from workers.engine.running import leases

SENT_ONE = ["in_flight"]
SENT_TWO = ["succeeded", "in_flight"]


@pytest.fixture(scope="module")
def patient(ledger, target, watchdog):
    """Its outcomes wait for as long as a test needs, unless the child dies."""
    with Commands() as commands:
        crew = Holders(commands, target)
        crew.worker(1, TEST_HOLD="600")
        yield crew


@pytest.fixture(scope="module")
def prompt(ledger, target, watchdog):
    with Commands() as commands:
        crew = Holders(commands, target)
        crew.worker(1)
        yield crew


@pytest.fixture
def held(patient, target, order):
    """Starts a task that pays and then waits, before these steps, with the outcome held."""

    def start(*steps):
        point = target.hold(order, "between")
        task = patient.script(order, ("pay", "a"), ("point", "between"), *steps)
        assert point.pid
        assert task.intent.status == "in_flight"
        return task, point

    return start


def commits(task):
    """The types of the task's events after its claim, grouped by transaction."""
    sql = "SELECT xmin::text FROM ledger_event WHERE chain = %(id)s ORDER BY seq"
    found = {}
    for (transaction,), type in zip(query(sql, {"id": task.id}), task.types(), strict=True):
        found.setdefault(transaction, []).append(type)
    return list(found.values())[2:]


def is_kept(task):
    types = task.types()
    return types.count("intent.succeeded") == 1 and "attempt.doubted" not in types


def test_an_outcome_shares_the_next_commit_and_is_durable_before_the_next_call(patient, order):
    task = patient.script(order, ("pay", "a"), ("pay", "b"), ("look", None), ("pay", "c"))
    both = ["succeeded", "succeeded"]
    assert task.result() == [SENT_ONE, SENT_TWO, both, [*both, "in_flight"]]
    begin = ["intent.created", "attempt.started"]
    assert commits(task) == [
        begin,
        ["intent.succeeded", *begin],
        ["intent.succeeded"],
        ["step.completed"],
        begin,
        ["intent.succeeded", "task.completed"],
    ]


def test_a_call_with_the_held_ones_key_gets_its_result(patient, order, paid):
    task = patient.script(order, ("once", "a"), ("once", "a"))
    assert (task.result(), paid()) == ([SENT_ONE, SENT_ONE], ["a"])
    assert "task.suspended" not in task.types()


def test_a_replay_gives_what_the_code_was_given_early(patient, order, paid):
    task = patient.script(order, ("pay", "a"), ("gated", "b"))
    approve(task.pending_approval())
    assert (task.result(), paid()) == ([SENT_ONE, SENT_TWO], ["a", "b"])


def test_an_outcome_is_not_held_beside_a_question_or_a_secret(patient, target, order):
    for task in (
        lambda: patient.start_agent("asking", order=order),
        lambda: patient.script(order, ("secret", "hunter2-hunter2"), ("point", "after")),
    ):
        point, task = target.hold(order, "after"), task()
        assert point.pid
        assert task.intent.status == "succeeded"
        point.release()
        task.reaches("completed")


@pytest.mark.parametrize("how", ["blocked", "spin", "gil"])
def test_the_supervisor_records_it_whatever_the_code_is_doing(prompt, target, order, how):
    point = target.hold(order, "between")
    if how == "gil":
        point.release("gil")
    then = ("spin", None) if how == "spin" else ("point", "between")
    task = prompt.script(order, ("pay", "a"), then, ("pay", "b"))
    task.records("intent.succeeded")
    assert task.row.status == "running"
    if how == "blocked":
        point.release()
        assert task.result() == [SENT_ONE, None, SENT_TWO]
        assert task.types().count("intent.succeeded") == 2
    else:
        actions.kill(COMMAND_LINE, task.id, "It hangs.")
        assert is_kept(task)


def test_a_child_that_kills_itself_loses_no_outcome(patient, target, order, paid):
    target.script(order, "die", True)
    task = patient.script(order, ("pay", "a"), ("die", None))
    assert (task.result(), paid()) == ([SENT_ONE, None], ["a"])
    assert is_kept(task)
    assert task.types().index("intent.succeeded") < task.types().index("lease.lost")


def test_a_child_that_is_killed_loses_no_outcome(held, paid):
    task, point = held(("pay", "b"))
    os.kill(point.pid, signal.SIGKILL)
    assert (task.result(), paid()) == ([SENT_ONE, None, SENT_TWO], ["a", "b"])
    assert "attempt.doubted" not in task.types()


def test_an_agent_that_fails_keeps_the_outcome(patient, order):
    assert is_kept(patient.script(order, ("pay", "a"), ("fail", None)).reaches("failed"))


def test_another_writer_only_delays_the_shared_commit(held):
    task, point = held(("pay", "b"))
    actions.signal(COMMAND_LINE, task.id, "news")
    point.release()
    assert task.result() == [SENT_ONE, None, SENT_TWO]
    assert ["intent.succeeded", "intent.created", "attempt.started"] in commits(task)


@pytest.mark.parametrize("then", [[("pay", "b")], [("look", None)], []])
def test_after_a_kill_the_outcome_is_kept_and_nothing_else_happens(held, paid, then):
    task, point = held(*then)
    actions.kill(COMMAND_LINE, task.id, "Stop.")
    point.release()
    task.records("intent.succeeded")
    assert (task.row.status, task.intent.status, paid()) == ("killed", "succeeded", ["a"])
    assert "step.completed" not in task.types()


def test_after_a_pause_the_outcome_is_kept_and_the_next_call_waits(held, paid):
    task, point = held(("pay", "b"))
    actions.pause(COMMAND_LINE, task.id)
    point.release()
    task.records("task.released")
    assert is_kept(task)
    assert paid() == ["a"]


def test_after_a_stop_the_outcome_is_kept_and_the_next_call_waits(held, patient, policy, paid):
    task, point = held(("pay", "b"))
    emergency.engage(COMMAND_LINE, "Wait.", tool="held_pay" + patient.suffix)
    point.release()
    assert is_kept(task.reaches("waiting", "stop"))
    assert paid() == ["a"]
    actions.kill(COMMAND_LINE, task.id, "Done.")


@pytest.mark.parametrize("is_taken_back", [True, False])
def test_a_lost_lease_fences_the_next_call_but_not_the_outcome(held, paid, is_taken_back):
    task, point = held(("pay", "b"))
    worker = task.row.worker
    if is_taken_back:
        source = writer.FromTables(task.id)
        writer.append(
            source, "test", lambda d: leases.lose(d, worker, "worker_silent", stopped=False)
        )
    else:
        query(
            "UPDATE ledger_task SET lease_until = ledger_now() WHERE id = %(id)s", {"id": task.id}
        )
    point.release()
    assert (task.result(), paid()) == ([SENT_ONE, None, SENT_TWO], ["a", "b"])
    assert task.events("intent.created")[1].header.seq > task.events("task.claimed")[1].header.seq


def test_a_shared_commit_that_landed_is_not_decided_again(held, paid):
    task, point = held(("outage", None), ("pay", "b"))
    point.release()
    doubt = task.records("attempt.doubted").facts
    assert (doubt.cause, doubt.stopped, paid()) == ("worker_failed", True, ["a"])
    assert task.types().count("intent.succeeded") == 1
    actions.kill(COMMAND_LINE, task.id, "Done.")


@pytest.mark.slow
def test_a_child_that_freezes_in_the_shared_commit_does_not_hold_up_its_supervisor(
    target, watchdog, order, paid
):
    with Commands() as commands:
        crew, other = Holders(commands, target), unique("other")
        crew.worker(2, TEST_HOLD="600", COUNTERFOIL_LEASE_SECONDS="600")
        point = target.hold(order, "between")
        target.script(order, "freeze", True)
        steps = ("pay", "a"), ("point", "between"), ("freeze", None), ("pay", "b")
        task, child = crew.script(order, *steps), psutil.Process(point.pid)
        point.release()
        until(lambda: child.status() == psutil.STATUS_STOPPED, "the child to freeze")
        time.sleep(outcome_boxes.TIME_TO_COMMIT)

        target.script(other, "die", True)  # Only the supervisor can put that task back in line.
        assert crew.script(other, ("pay", "c"), ("die", None)).result() == [SENT_ONE, None]

        child.kill()
        assert (task.result(), paid()) == ([SENT_ONE, None, None, SENT_TWO], ["a", "b"])


def test_a_box_takes_only_what_its_supervisor_can_answer_for():
    box = OutcomeBox(watch := OutcomeWatch())
    assert not box.put(b"The supervisor has never looked.")
    watch.sleep(0, [box])
    assert not box.put(bytes(outcome_boxes.LARGEST + 1))
    assert box.put(b"first")
    assert not box.put(b"It would overwrite the first.")
    watch.sleep(600, [box])
    assert [box.take(box.due() + 1), box.take(float("inf"))] == [b"first", None]
    assert box.put(b"second")
    box.empty()
    assert box.take(float("inf")) is None
