"""Remote processes that are killed, frozen or hung. Refunds are counted at the target."""

import os
import signal

import pytest

from ledger.access.actors import COMMAND_LINE
from ledger.models import Intent
from tests.support.tasks import approve
from tests.support.waiting import unique
from workers import actions

pytestmark = pytest.mark.slow

BOUNDARIES = ["before_intent", "after_intent", "after_effect", "after_outcome"]


def test_sigkill_at_each_boundary_refunds_once_whatever_the_recovery(remote, target):
    tools = ("readback", "idempotent", "plain")
    cases = {unique("order"): (tool, at) for tool in tools for at in BOUNDARIES}
    for order, (tool, at) in cases.items():
        hold = target.hold(order, at)
        remote.start(order, tool)
        os.kill(hold.pid, signal.SIGKILL)
    again = {order: remote.start(order, tool) for order, (tool, _) in cases.items()}
    for order, (tool, at) in cases.items():
        task = remote.run(order)
        if (tool, at) == ("plain", "after_effect"):
            intent, receipt = task.left_to_a_person(), target.refunds[order][0]
            actions.resolve(COMMAND_LINE, intent.id, 1, "happened", "In the books.", receipt)
        elif at == "after_intent" and tool != "idempotent":
            intent = task.left_to_a_person()
            # Silence does not show that the sender has stopped, so "absent" is not enough.
            assert intent.why == ("silent" if tool == "readback" else "no_recovery")
            assert target.refunds[order] == []
            actions.resolve(COMMAND_LINE, intent.id, 1, "retry", "Not in the books.")
    for order in cases:
        task = remote.run(order)
        assert [again[order].result()] == [task.result()] == target.refunds[order], cases[order]
        assert task.events("lease.lost")[0].facts.cause == "worker_silent"


def test_a_second_process_waits_for_the_lease_and_the_first_is_then_fenced(remote, target, order):
    hold = target.hold(order, "before_intent")
    first = remote.start(order)
    assert hold.pid == first.pid
    second, task = remote.start(order), remote.run(order)
    with pytest.raises(Exception, match="timed out"):
        second.wait(5)  # Longer than a lease, which heartbeats renew.
    assert target.passed[order] == ["quote", "before_intent"]
    first.send_signal(signal.SIGSTOP)
    assert [second.result()] == target.refunds[order]
    hold.release()
    first.send_signal(signal.SIGCONT)
    first.result()
    assert len(target.requests[order]) == 1
    assert task.types().count("task.claimed") == 2


def test_a_frozen_sender_keeps_its_late_outcome_and_starts_nothing(remote, target, order):
    hold = target.hold(order, "after_intent")
    first = remote.start(order, "readback")
    os.kill(hold.pid, signal.SIGSTOP)
    task = remote.run(order)
    task.records("attempt.doubted")
    assert Intent.objects.filter(task=task.id, status="in_doubt").exists()
    assert "readback" not in target.passed[order]
    second = remote.start(order, "readback")
    assert task.left_to_a_person().why == "silent"
    second.send_signal(signal.SIGSTOP)
    hold.release()
    first.send_signal(signal.SIGCONT)
    assert first.result() == {"raised": "LeaseLost"}
    second.send_signal(signal.SIGCONT)
    assert [second.result()] == target.refunds[order]


def test_an_ended_task_still_runs_its_readback_when_entered(remote, target, order):
    hold = target.hold(order, "after_effect")
    remote.start(order, "readback")
    os.kill(hold.pid, signal.SIGKILL)
    task = remote.run(order)
    actions.kill(COMMAND_LINE, task.id, "Stop it.")
    assert remote.start(order, "readback").result() == {"raised": "TaskEnded"}
    assert (task.intent.status, len(target.refunds[order])) == ("succeeded", 1)


def test_a_hung_tool_is_in_doubt_at_its_deadline_and_its_outcome_is_kept(remote, target, order):
    hold = target.hold(order, "after_effect")
    process, task = remote.start(order, "deadline"), remote.run(order)
    assert task.records("attempt.doubted").facts.cause == "timeout"
    assert task.intent.attempts[0]["stopped_at"] is None
    hold.release()
    assert [process.result()] == target.refunds[order]


def test_ctrl_c_in_a_tool_exits_leaves_doubt_and_hands_the_task_back(remote, target, order):
    hold = target.hold(order, "after_effect")
    process = remote.start(order, "readback")
    os.kill(hold.pid, signal.SIGINT)
    assert process.wait(60) == -signal.SIGINT
    task = remote.run(order)
    assert (task.row.status, task.intent.status) == ("queued", "in_doubt")
    assert [remote.start(order, "readback").result()] == target.refunds[order]


def test_a_process_may_exit_for_an_approval_and_another_finishes(remote, target, order):
    target.script(order, "quote", 50, 500)
    assert remote.start(order, "gated", wait=False).result() == {"raised": "Pending"}
    task = remote.run(order)
    approve(task.pending_approval())
    task.records("task.summoned")
    assert [remote.start(order, "gated", wait=False).result()] == target.refunds[order]
    assert target.refunds[order][0]["amount"] == "50"
