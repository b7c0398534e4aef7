"""A retry is the same work going on: it makes again only what made the task fail."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict
from tests.support.api import Api
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Crew, approve, retried
from workers import actions
from workers.attention.items import Board

pytestmark = pytest.mark.slow


def test_it_goes_on_from_the_failure_and_leaves_the_attention_page(staff, target, order, paid):
    target.script(order, "x", "raise", "raise", "fine")
    task = staff.script(order, ("pay", "first"), ("look", "x"), ("pay", "last")).reaches("failed")
    assert actions.preview_retry(COMMAND_LINE, task.id).happened == []
    assert retried(retried(task)).result() == ["first", "fine", "last"]
    assert (paid(), task.row.retries) == (["first", "last"], 2)
    assert Board(COMMAND_LINE).find("failed", str(task.id)) is None


@pytest.mark.parametrize(("shape", "retries"), [("group", 1), ("plain", 2)])
def test_only_the_errors_that_were_raised_are_tried_again(
    staff, target, order, paid, shape, retries
):
    for name in "ac":
        target.script(order, f"check {name}", "raise")
    task = staff.start_agent("batch", order=order, shape=shape)
    for _ in range(retries):
        retried(task)
    task.result()
    assert paid() == list("bdac")


def test_the_preview_and_the_timeline_say_what_had_happened(staff, target, order):
    target.script(order, "check a", "raise")
    task, client = staff.start_agent("batch", order=order, shape="plain"), signed_in("operator")
    preview = Api.holding("operator").get(f"/tasks/{task.reaches('failed').id}/retry")
    assert len(preview["already_happened"]) == 3
    assert words(client.get(f"/tasks/{task.id}/retry/")).count("is not sent again") >= 3
    retried(task).result()
    assert "did not run again" in words(client.get(f"/tasks/{task.id}/"))


def test_the_preview_says_when_no_call_is_made_again(staff, target, order):
    target.script(order, "paying card", "refuse")
    task = staff.start_agent("other_way", order=order, then="bug").reaches("failed")
    page = words(signed_in("operator").get(f"/tasks/{task.id}/retry/"))
    assert "No call is made again" in page


def test_the_preview_says_that_what_was_undone_is_done_again(staff, target, order):
    target.script(order, "x", "raise")
    task = staff.script(order, ("reserve", "a"), ("look", "x"), agent="careful").reaches("failed")
    page = words(signed_in("operator").get(f"/tasks/{task.id}/retry/"))
    assert "undone when it failed is done again" in page
    assert "No call is made again" not in page


@pytest.mark.parametrize(
    ("then", "status", "books"),
    [("step", "completed", ["bank"]), ("bug", "failed", ["bank"]), ("wrap", "completed", ["card"])],
)
def test_an_error_counts_as_handled_once_an_effect_has_made_up_for_it(
    staff, target, order, paid, then, status, books
):
    target.script(order, "paying card", "refuse")
    target.script(order, "x", "raise")
    retried(staff.start_agent("other_way", order=order, then=then)).reaches(status)
    assert paid() == books


def test_effects_in_except_and_finally_are_not_repeated(staff, target, order, paid):
    target.script(order, "x", "raise", "raise")
    retried(retried(staff.start_agent("alerting", order=order))).result()
    assert paid() == ["alert", "summary", "work"]


def test_it_keeps_its_id_its_key_and_its_unread_signals(staff, target, order, paid):
    target.script(order, "x", "raise")
    task = staff.start_agent("keyed", order=order)
    actions.signal(COMMAND_LINE, task.id, "message", "before")
    actions.signal(COMMAND_LINE, task.id, "start")
    retried(task)
    sent = actions.deliver(COMMAND_LINE, task.row.agent, order, "message", "after")
    assert (sent, task.result(), paid()) == ((task.id, False), ["before", "after"], [str(task.id)])


def test_it_is_refused_while_another_task_has_its_key(staff, target, order):
    target.script(order, "x", "raise")
    first = staff.start_agent("keyed", order=order)
    actions.signal(COMMAND_LINE, first.id, "start")
    first.reaches("failed")
    second = staff.start_agent("keyed", order=order).reaches("waiting", "signal")
    with pytest.raises(Conflict, match=f"Task {second.id} has taken"):
        retried(first)


def test_a_fork_from_before_the_failure_does_not_stop_it(staff, target, order, paid):
    target.script(order, "x", "raise")
    task = staff.script(order, ("pay", "a"), ("signal", None), ("look", "x"), ("pay", "b"))
    actions.fork(COMMAND_LINE, task.id, task.reaches("waiting", "signal").row.seq)
    actions.signal(COMMAND_LINE, task.id, "go")
    retried(task).result()
    assert paid() == ["a", "b"]


def test_of_two_retries_at_once_one_runs(staff, target, order, paid):
    target.script(order, "x", "raise")
    task = staff.script(order, ("pay", "first"), ("look", "x"), ("pay", "last")).reaches("failed")

    def retry(_):
        with contextlib.suppress(Conflict), contextlib.closing(connection):
            return actions.retry(COMMAND_LINE, task.id)

    with ThreadPoolExecutor() as pool:
        assert list(filter(None, pool.map(retry, range(2)))) == [task.id]
    task.result()
    assert paid() == ["first", "last"]


def test_a_request_that_is_sent_twice_retries_once(staff, target, order):
    target.script(order, "x", "raise", "raise")
    task = staff.script(order, ("look", "x"))
    for _ in range(2):
        actions.retry(COMMAND_LINE, task.reaches("failed").id, idempotency_key="once")
    assert (task.row.status, task.row.retries) == ("failed", 1)


def test_a_rejected_call_is_put_to_approvers_afresh(staff, order, paid):
    task, approver = staff.script(order, ("gated", "x")), Api.holding("approver")
    first = task.pending_approval()
    approver.post(f"/approvals/{first.id}/reject", {"digest": first.digest, "reason": "Not yet."})
    second = retried(task).pending_approval()
    approve(second)
    assert (task.result(), paid(), second.intent != first.intent) == (["x"], ["x"], True)


def test_what_compensation_undid_is_done_again_and_nothing_else(staff, target, order, paid):
    target.script(order, "x", "raise")
    steps = ("book", "a"), ("pay", "kept"), ("look", "x")
    task = staff.script(order, *steps, agent="careful")
    approve(task.pending_approval())
    retried(task).result()
    assert paid() == ["a", "kept", "undo a", "a"]


def test_it_is_refused_if_the_saved_state_counts_on_what_was_undone(staff, target, order, paid):
    target.script(order, "x", "raise")
    with pytest.raises(Conflict, match="counts on that call"):
        retried(staff.start_agent("relay", order=order))
    assert paid() == ["seat", "0", "undo seat"]


def test_a_call_that_happened_after_a_person_failed_it_is_not_sent_again(
    commands, watchdog, target, order, paid
):
    (crew := Crew(commands, target)).worker()
    sent = target.hold(order, "paid x")
    task = crew.script(order, ("pay", "x"))
    os.kill(sent.pid, signal.SIGSTOP)
    actions.resolve(COMMAND_LINE, task.left_to_a_person().id, 1, "fail", "Not in the books.")
    task.reaches("failed")
    sent.release()
    os.kill(sent.pid, signal.SIGCONT)
    task.records("intent.conflicted")
    assert (retried(task).result(), paid()) == (["x"], ["x"])


def test_a_timeout_that_was_handled_fires_again(staff, target, order, paid):
    target.script(order, "check a", "raise")
    slow = target.hold(order, "authorise b")
    task = staff.start_agent("pay_by_card_or_bank", order=order)
    task.records("intent.succeeded")
    slow.release()
    retried(task).result()
    assert paid() == ["bank b", "card a"]


@pytest.mark.parametrize("gathered", [False, True])
def test_a_timeout_fires_again_although_its_step_answered_later(
    staff, target, order, paid, gathered
):
    target.script(order, "check", "raise")
    slow = target.hold(order, "slow")
    task = staff.start_agent("answered_too_late", order=order, gathered=gathered)
    task.records("intent.succeeded")
    slow.release()
    retried(task).result()
    assert paid() == ["x", "x"]
