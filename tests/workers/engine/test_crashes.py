"""SIGKILL at each boundary of a tool call. Refunds are counted in the target's own books."""

import os
import signal

import pytest

from approvals.requests import votes
from ledger.access.actors import COMMAND_LINE
from tests.support.runners import ON_BOTH
from tests.support.tasks import actor
from workers import actions

BOUNDARIES = ["before_intent", "after_intent", "after_effect", "after_outcome"]


def crash(shop, target, order, tool, at):
    hold = target.hold(order, at)
    task = shop.start(order, tool)
    os.kill(hold.pid, signal.SIGKILL)
    return task


@ON_BOTH
@pytest.mark.parametrize("at", BOUNDARIES)
@pytest.mark.parametrize("tool", ["readback", "idempotent"])
def test_a_tool_that_can_recover_refunds_once(shop, target, order, tool, at):
    task = crash(shop, target, order, tool, at)
    assert [task.result()] == target.refunds[order]
    assert task.events("lease.lost")[0].facts.cause == "worker_died"
    repeated = (tool, at) == ("idempotent", "after_effect")
    assert target.requests[order] == [str(task.intent.id)] * (2 if repeated else 1)


@pytest.mark.parametrize("at", ["before_intent", "after_outcome"])
def test_a_crash_outside_the_call_needs_no_recovery(shop, target, order, at):
    task = crash(shop, target, order, "plain", at)
    assert [task.result()] == target.refunds[order]
    assert "attempt.doubted" not in task.types()


@ON_BOTH
def test_verdict_happened_gives_the_agent_the_result_and_sends_nothing(shop, target, order):
    task = crash(shop, target, order, "plain", "after_effect")
    intent = task.left_to_a_person()
    assert task.row.waiting_for == "reconciliation"
    actions.resolve(COMMAND_LINE, intent.id, 1, "happened", "In the books.", {"id": "re_1"})
    assert task.result() == {"id": "re_1"}
    assert len(target.refunds[order]) == 1


def test_verdict_retry_runs_the_call_again(shop, target, order):
    task = crash(shop, target, order, "plain", "after_intent")
    intent = task.left_to_a_person()
    assert target.refunds[order] == []
    actions.resolve(COMMAND_LINE, intent.id, 1, "retry", "Not in the books.")
    assert [task.result()] == target.refunds[order]


def test_verdict_fail_tells_the_agent_why_and_sends_nothing(shop, target, order):
    task = crash(shop, target, order, "plain", "after_intent")
    actions.resolve(COMMAND_LINE, task.left_to_a_person().id, 1, "fail", "Paid by cheque.")
    assert task.result() == {"error": "not_executed", "message": "Paid by cheque."}
    assert target.refunds[order] == []


@ON_BOTH
def test_running_a_gated_call_again_needs_a_fresh_approval(shop, target, order):
    hold = target.hold(order, "after_intent")
    task, approver = shop.start(order, "gated"), actor("approver")
    first = task.pending_approval()
    votes.approve(approver, first.id, first.digest)
    os.kill(hold.pid, signal.SIGKILL)
    actions.resolve(COMMAND_LINE, task.left_to_a_person().id, 1, "retry", "Not in the books.")
    second = task.pending_approval()
    assert second.id != first.id
    assert target.refunds[order] == []
    votes.approve(approver, second.id, second.digest)
    assert [task.result()] == target.refunds[order]


@pytest.mark.parametrize("second", [["refuse"], ["busy", "busy"]])
def test_a_clean_failure_after_doubt_leaves_the_intent_in_doubt(shop, target, order, second):
    target.script(order, "after_intent", None, *second)
    task = crash(shop, target, order, "idempotent", "after_effect")
    intent = task.left_to_a_person()
    assert [attempt["state"] for attempt in intent.attempts] == [
        "in_doubt",
        *["absent"] * len(second),
    ]
    assert (task.row.status, len(target.refunds[order])) == ("waiting", 1)


def test_absent_counts_only_once_the_settle_time_has_passed(shop, target, order):
    task = crash(shop, target, order, "readback", "after_intent")
    task.result()
    died = task.events("attempt.doubted")[0].header.at
    [clearing] = [e.facts for e in task.events("readback.answered") if e.facts.cleared]
    assert (clearing.asked_at - died).total_seconds() >= 0.5


def test_a_task_that_keeps_crashing_its_worker_is_blocked(shop, target, order):
    target.script(order, "before_intent", *["exit"] * 5)
    task = shop.start(order).reaches("blocked")
    assert (task.row.blocked, task.types().count("lease.lost")) == ("crash_loop", 5)
    actions.resume(COMMAND_LINE, task.id)
    assert [task.result()] == target.refunds[order]
