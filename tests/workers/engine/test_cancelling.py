"""Cancel starts nothing new, waits for what is in doubt, and undoes effects in reverse."""

import os
import signal

import pytest

from approvals.requests import votes
from ledger import verify
from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict
from ledger.models import Approval, Intent
from tests.support.runners import ON_BOTH
from tests.support.tasks import actor, approve
from workers import actions


def cancelled(task):
    task.reaches("cancelled")
    verify.check_task(task.id)


@pytest.mark.parametrize(("wait", "of"), [(("sleep", 600), "timer"), (("gated", "x"), "approval")])
def test_cancel_during_a_wait_makes_no_later_intent(crew, order, paid, wait, of):
    task = crew.script(order, wait, ("pay", "later")).reaches("waiting", of)
    actions.cancel(COMMAND_LINE, task.id, "Not needed.")
    cancelled(task)
    assert "intent.created" not in task.types()[task.types().index("task.unwinding") :]
    assert (paid(), task.outcome) == ([], "Not needed.")
    assert not Approval.objects.filter(task=task.id, status="pending")


@ON_BOTH
def test_the_call_in_flight_finishes_and_is_undone_first(crew, target, order, paid):
    hold, crash = target.hold(order, "paid b"), target.hold(order, "paying undo a")
    steps = [("reserve", "a"), ("pay", "kept"), ("reserve", "b"), ("pay", "never")]
    task = crew.script(order, *steps)
    assert hold.pid
    actions.cancel(COMMAND_LINE, task.id)
    with pytest.raises(Conflict, match="already being wound up"):
        actions.cancel(COMMAND_LINE, task.id)
    hold.release()
    os.kill(crash.pid, signal.SIGKILL)
    actions.resolve(COMMAND_LINE, task.left_to_a_person().id, 1, "retry", "Not there.")
    cancelled(task)
    assert paid() == ["a", "kept", "b", "undo b", "undo a"]
    again = crew.script(order, ("reserve", "a")).reaches("failed")
    assert "since been undone" in again.outcome["message"]


def test_compensation_waits_for_what_is_in_doubt(crew, target, order, paid):
    target.script(order, "paid b", "raise")
    task = crew.script(order, ("reserve", "a"), ("reserve", "b"))
    doubt = task.left_to_a_person()
    actions.cancel(COMMAND_LINE, task.id)
    task.reaches("waiting", "reconciliation")
    with pytest.raises(Conflict, match="cannot run again"):
        actions.resolve(COMMAND_LINE, doubt.id, 1, "retry", "Again.")
    assert paid() == ["a", "b"]
    actions.resolve(COMMAND_LINE, doubt.id, 1, "happened", "It is in the books.", "b")
    cancelled(task)
    assert paid() == ["a", "b", "undo b", "undo a"]


@ON_BOTH
def test_a_compensation_is_gated_and_one_that_fails_is_flagged(crew, target, order, paid):
    target.script(order, "x", "raise")
    steps = [("book", "a"), ("book", "b"), ("look", "x")]
    task = crew.script(order, *steps, agent="careful")
    request = task.pending_approval()
    votes.reject(actor("approver"), request.id, request.digest, "Keep b.")
    task.records("approval.requested", 2)
    approve(task.pending_approval())
    assert task.reaches("failed").outcome["type"] == "StepFailed"
    assert paid() == ["a", "b", "undo a"]
    [flagged] = Intent.objects.filter(task=task.id, flagged=True)
    assert (flagged.compensation, "Keep b." in task.part(flagged.finding)) == ("failed", True)


def test_kill_compensates_nothing(crew, order, paid):
    task = crew.script(order, ("reserve", "a"), ("signal", None)).reaches("waiting", "signal")
    actions.kill(COMMAND_LINE, task.id)
    assert (task.row.status, task.row.ready_at, paid()) == ("killed", None, ["a"])
