"""A retry is the same work going on: it makes again only what made the task fail."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from ledger import verify
from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict
from tests.support.api import Api
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Crew, Run, approve, retried
from workers import actions
from workers.attention.items import Board

pytestmark = pytest.mark.slow


def children(task):
    return [Run(event.facts.child) for event in task.events("child.started")]


def test_it_goes_on_from_the_failure_and_leaves_the_attention_page(staff, target, order, paid):
    target.script(order, "x", "raise", "raise", "fine")
    task = staff.script(order, ("pay", "first"), ("look", "x"), ("pay", "last")).reaches("failed")
    assert actions.preview_retry(COMMAND_LINE, task.id).happened == []
    assert retried(retried(task)).result() == ["first", "fine", "last"]
    assert (paid(), task.row.retries) == (["first", "last"], 2)
    assert Board(COMMAND_LINE).find("failed", str(task.id)) is None


@pytest.mark.parametrize("names", ["ab", "abcd", "bac", "bca"])
@pytest.mark.parametrize("shape", ["plain", "tool fails", "id first", "id after"])
def test_a_batch_that_collects_errors_pays_each_once(staff, target, order, paid, shape, names):
    target.script(order, "check a", "raise")
    target.script(order, "paying check a", "refuse")
    task = retried(staff.start_agent("batch", order=order, shape=shape, names=names))
    if (shape, names) == ("id first", "bca"):
        # The alert is the same tool in the same place, as a fallback payment would be.
        actions.resume(COMMAND_LINE, task.reaches("blocked").id)
    task.result()
    wages = [line.split() for line in paid() if not line.startswith(("check", "alert"))]
    assert sorted(name for name, *_ in wages) == sorted(names)
    assert len(set(paid())) == len(paid())
    assert len({words[-1] for words in wages}) == len(names)  # No two share a reference.


@pytest.mark.parametrize("shape", ["plain", "look first", "receipt", "memory"])
def test_a_retried_item_is_not_mistaken_for_a_later_one(staff, target, order, paid, shape):
    if shape == "look first":
        target.script(order, "check a", "raise")
    else:
        target.script(order, "paying a 10", "refuse")
    remembered = retried(staff.start_agent("wages", order=order, shape=shape)).result()
    receipts = [line.split() for line in paid() if line.startswith("receipt")]
    assert [line for line in paid() if "receipt" not in line] == ["b 10", "c 20", "a 10"]
    assert [name for _, name, _ in receipts] == (list("bca") if shape == "receipt" else [])
    assert remembered == ("bca" if shape == "memory" else None)


def test_a_retried_item_does_not_take_a_later_items_signal(staff, target, order, paid):
    target.script(order, "check a", "raise")
    task = staff.start_agent("wages", order=order, shape="signal")
    for amount in (2, 3):
        actions.signal(COMMAND_LINE, task.id, "amount", amount)
    actions.signal(COMMAND_LINE, retried(task).id, "amount", 1)
    task.result()
    assert paid() == ["b 2", "c 3", "a 1"]


def test_the_other_of_two_items_waits_for_a_person_if_it_has_changed(staff, target, order, paid):
    target.script(order, "paying a 10", "refuse")
    task = retried(staff.start_agent("wages", order=order, shape="running total", names="ab"))
    assert (task.reaches("blocked").row.blocked, paid()) == ("would_repeat", ["b 10", "a 10"])


def test_what_followed_a_chain_of_fallbacks_is_not_a_later_item(staff, target, order, paid):
    target.script(order, "first", "raise")
    task = retried(staff.start_agent("best_rate", order=order)).reaches("blocked")
    assert (task.row.blocked, paid()) == ("would_repeat", ["a second", "b second"])


def test_a_batch_of_equal_calls_makes_only_the_missing_one(staff, target, order, paid):
    target.script(order, "check a", "raise")
    retried(staff.start_agent("batch", order=order, shape="same call")).result()
    assert paid() == ["tick"] * 4


def test_a_batch_in_two_parallel_phases_pays_each_once(staff, target, order, paid):
    target.script(order, "check a", "raise")
    retried(staff.start_agent("batch_at_once", order=order)).result()
    assert sorted(paid()) == list("abcd")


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


def test_an_error_that_was_handled_later_in_a_batch_is_not_tried_again(staff, target, order, paid):
    target.script(order, "check a", "raise")
    target.script(order, "paying card b", "refuse")
    retried(staff.start_agent("batch_with_fallback", order=order)).result()
    assert paid() == ["bank b", "card a"]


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


def test_the_same_item_with_another_amount_waits_for_a_person(staff, target, order, paid):
    target.script(order, "check a", "raise")
    task = retried(staff.start_agent("running_total", order=order)).reaches("blocked")
    assert (task.row.blocked, paid()) == ("would_repeat", ["b 10", "c 20", "a 10"])
    assert "If both should happen" in words(signed_in("operator").get(f"/tasks/{task.id}/"))
    actions.resume(COMMAND_LINE, task.id)
    task.records("task.blocked", 2)
    assert paid() == ["b 10", "c 20", "a 10", "b 20"]


def test_a_child_with_other_input_in_the_same_place_waits_for_a_person(staff, target, order, paid):
    target.script(order, "x", "raise")
    task = retried(staff.start_agent("tidier", order=order)).reaches("blocked")
    assert (task.row.blocked, paid()) == ("would_repeat", ["0"])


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


def test_a_child_whose_effect_was_undone_is_started_again(staff, target, order, paid):
    target.script(order, "x", "raise")
    steps = ("child", [["pay", "kept"], ["book", "a"]]), ("look", "x")
    task = staff.script(order, *steps, agent="careful")
    approve(task.pending_approval())
    retried(task).result()
    assert paid() == ["kept", "a", "undo a", "a"]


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


def test_a_parent_carries_on_its_failed_children_and_theirs(staff, target, order, paid):
    for name in "xy":
        target.script(order, name, "raise", name)
    deep = [["pay", "a"], ["child", [["pay", "b"], ["look", "x"]]]]
    parent = staff.start_agent(
        "family", order=order, children=[deep, [["pay", "c"]], [["look", "y"]]]
    )
    preview = actions.preview_retry(COMMAND_LINE, parent.reaches("failed").id)
    first, _, last = children(parent)
    assert (len(preview.happened), preview.carried_on) == (3, [first.id, last.id])
    assert retried(parent).result() == [["a", ["b", "x"]], ["c"], ["y"]]
    assert sorted(paid()) == ["a", "b", "c"]
    for child in children(parent):
        verify.check_task(child.id)


@pytest.mark.parametrize("how", ["retry", "unfinished retry", "fork"])
def test_a_parent_takes_the_result_of_its_childs_own_retry(staff, target, order, paid, how):
    target.script(order, "x", "raise")
    parent = staff.script(order, ("child", [["pay", "a"], ["look", "x"]])).reaches("failed")
    [child], looking = children(parent), target.hold(order, "x")
    again = Run(actions.fork(COMMAND_LINE, child.id, 2)) if how == "fork" else retried(child)
    if how == "unfinished retry":
        retried(parent).reaches("waiting", "children")
    looking.release("fine")
    again.result()
    if how != "unfinished retry":
        retried(parent)
    assert (parent.result(), paid()) == ([["a", "fine"]], ["a"])


def test_a_killed_child_is_started_anew_without_repeating_its_effect(staff, order, paid):
    parent = staff.script(order, ("child", [["pay", "a"], ["signal", None]]))
    first = Run(parent.records("child.started").facts.child).reaches("waiting", "signal")
    actions.kill(COMMAND_LINE, first.id)
    second = Run(retried(parent).records("child.started", 2).facts.child)
    actions.signal(COMMAND_LINE, second.id, "go")
    parent.result()
    assert paid() == ["a"]


def test_a_child_whose_fork_was_cancelled_is_started_anew(staff, target, order, paid):
    target.script(order, "x", "raise")
    parent = staff.script(order, ("child", [["pay", "a"], ["look", "x"], ["signal", None]]))
    [child] = children(parent.reaches("failed"))
    fork = Run(actions.fork(COMMAND_LINE, child.id, 2)).reaches("waiting", "signal")
    actions.cancel(COMMAND_LINE, fork.id)
    fork.reaches("cancelled")
    actions.signal(COMMAND_LINE, retried(parent).records("child.started", 2).facts.child, "go")
    parent.result()
    assert paid() == ["a"]


def test_a_child_of_a_cancelled_task_is_not_retried(staff, target, order):
    target.script(order, "x", "raise")
    steps = [["look", "x"], ["signal", None]]
    parent = staff.start_agent("family", order=order, children=[steps], again=True)
    parent.records("child.started", 2)
    actions.cancel(COMMAND_LINE, parent.id)
    with pytest.raises(Conflict, match="cancelled or killed"):
        retried(children(parent.reaches("cancelled"))[0])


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


def test_a_retried_child_does_not_repeat_what_its_fallback_did(staff, target, order, paid):
    target.script(order, "x", "raise")
    retried(staff.start_agent("covering", order=order)).result()
    assert paid() == ["x"]


@pytest.mark.parametrize("waits", [False, True])
def test_a_child_that_fell_back_is_not_started_anew(staff, target, order, paid, waits):
    target.script(order, "paying card", "refuse")
    target.script(order, "x", "raise")
    with pytest.raises(Conflict, match="after an error or a timeout"):
        retried(staff.start_agent("booking", order=order, waits=waits))
    assert paid() == ["bank", "seat", "undo seat"]
