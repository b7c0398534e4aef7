"""Kill, pause, resume and deadlines."""

import psutil
import pytest

from approvals.requests import votes
from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict
from ledger.models import Approval
from tests.support.processes import is_running
from tests.support.tasks import actor, approve
from tests.support.waiting import until
from workers import actions


def hang(shop, target, order, how, tool="plain", at="after_intent"):
    hold, inner = target.hold(order, at), target.hold(order, "subprocess")
    task = shop.start(order, tool)
    hung = [psutil.Process(hold.pid)]
    hold.release(how)
    if how == "subprocess":
        hung.append(psutil.Process(inner.pid))
    return task, hung


def test_kill_ends_any_hung_call_and_frees_its_slot(own_shop, target, order):
    own_shop.worker(concurrency=1)
    for how in ("loop", "gil", "subprocess"):
        task, hung = hang(own_shop, target, order + how, how)
        waiting = own_shop.start(order + how + "_next")
        actions.kill(COMMAND_LINE, task.id, "It hangs.")

        until(lambda: not any(map(is_running, hung)), f"the {how} to end")  # noqa: B023
        assert [waiting.result()] == target.refunds[order + how + "_next"]
        assert task.records("attempt.stopped").facts.cause == "killed"
        assert (task.row.status, task.left_to_a_person().why) == ("killed", "no_recovery")


@pytest.mark.parametrize("how", ["loop", "gil"])
def test_a_call_that_hangs_while_heartbeats_continue_hits_its_deadline(shop, target, order, how):
    task, hung = hang(shop, target, order, how, "deadline")
    task.left_to_a_person()
    doubt = task.events("attempt.doubted")[0].facts
    assert (doubt.cause, doubt.stopped, is_running(hung[0])) == ("timeout", True, False)


def test_a_step_that_hangs_is_ended_and_tried_again(shop, target, order):
    task, _ = hang(shop, target, order, "gil", at="quote")
    assert [task.result()] == target.refunds[order]
    assert task.events("step.completed")[0].facts.attempt == 2


def test_a_killed_task_still_runs_its_readback(shop, target, order):
    task, _ = hang(shop, target, order, "loop", "readback", at="after_effect")
    actions.kill(COMMAND_LINE, task.id)
    assert task.records("intent.succeeded").facts.witness == "readback"
    assert (task.row.status, len(target.refunds[order])) == ("killed", 1)


def test_a_killed_task_makes_no_new_attempt_when_the_first_proves_absent(shop, target, order):
    task, _ = hang(shop, target, order, "loop", "readback")
    actions.kill(COMMAND_LINE, task.id)
    task.records("intent.withdrawn")
    assert (len(task.intent.attempts), target.refunds[order]) == (1, [])


def test_a_killed_task_takes_a_verdict_but_not_a_retry(shop, target, order):
    task, _ = hang(shop, target, order, "loop", "idempotent", at="after_effect")
    actions.kill(COMMAND_LINE, task.id)
    intent = task.left_to_a_person()
    with pytest.raises(Conflict, match="cannot run again"):
        actions.resolve(COMMAND_LINE, intent.id, 1, "retry", "Try it.")
    actions.resolve(COMMAND_LINE, intent.id, 1, "happened", "In the books.", {})
    assert (task.intent.status, task.row.status) == ("succeeded", "killed")
    assert len(target.requests[order]) == 1


def test_kill_withdraws_the_request_for_approval(shop, target, order):
    task = shop.start(order, "gated")
    approval = task.pending_approval()
    actions.kill(COMMAND_LINE, task.id)
    assert Approval.objects.get(id=approval.id).status == task.intent.status == "withdrawn"
    with pytest.raises(Conflict, match="already withdrawn"):
        votes.approve(actor("approver"), approval.id, approval.digest)
    with pytest.raises(Conflict, match="already ended"):
        actions.resume(COMMAND_LINE, task.id)


def test_pause_records_the_current_call_and_starts_no_other(shop, target, order):
    hold = target.hold(order, "quote")
    task = shop.start(order)
    assert hold.pid
    actions.pause(COMMAND_LINE, task.id)
    hold.release()
    task.records("task.released")
    assert (task.row.status, task.intent) == ("paused", None)
    actions.resume(COMMAND_LINE, task.id)
    assert [task.result()] == target.refunds[order]
    assert target.passed[order].count("quote") == 1


def test_an_approval_does_not_wake_a_paused_task(shop, target, order):
    task = shop.start(order, "gated")
    approval = task.pending_approval()
    actions.pause(COMMAND_LINE, task.id)
    votes.approve(actor("approver"), approval.id, approval.digest)
    shop.start(order + "_later").result()
    assert (task.row.status, target.refunds[order]) == ("paused", [])
    actions.resume(COMMAND_LINE, task.id)
    assert [task.result()] == target.refunds[order]


def test_an_effect_whose_check_a_kill_cut_off_is_flagged(shop, target, order):
    checking = target.hold(order, "verify")
    task = shop.start(order, "hooked")
    approve(task.pending_approval())
    assert checking.pid
    actions.kill(COMMAND_LINE, task.id, "Stop.")
    task.records("intent.verified")
    assert task.intent.flagged
    assert "the task ended first" in task.part(task.intent.finding)
