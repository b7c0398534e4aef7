"""A retry respects a subscriber's turn, and gets back the business keys of what it undid."""

import pytest

from ledger import verify
from ledger.access.actors import COMMAND_LINE
from tests.support.tasks import Run, retried
from workers import actions

pytestmark = pytest.mark.slow


def test_a_subscribers_task_waits_for_the_one_that_has_the_turn(staff, target, order, paid):
    target.script(order, "x", "raise")
    messages = [[["look", "x"], ["pay", "1"]], [["signal", None], ["pay", "2"]], [["pay", "3"]]]
    publisher = staff.start_agent("publishing", order=order, messages=messages).reaches("completed")
    first, second, third = (Run(e.facts.tasks[0]) for e in publisher.events("message.published"))
    second.reaches("waiting", "signal")
    retried(first).reaches("waiting", "turn")
    actions.signal(COMMAND_LINE, second.id, "go")
    third.result()
    assert paid() == ["2", "1", "3"]
    verify.check_task(first.id)


def test_an_undone_call_with_a_business_key_is_done_again(staff, target, order, paid):
    target.script(order, "x", "raise")
    task = staff.script(order, ("reserve", "a"), ("look", "x"), agent="careful")
    retried(task).result()
    assert paid() == ["a", "undo a", "a"]
    verify.check_task(task.id)


def test_no_call_keeps_the_result_of_a_keyed_effect_that_was_undone(staff, target, order, paid):
    target.script(order, "x", "raise")
    task = staff.script(order, ("reserve", "a"), ("reserve", "a"), ("look", "x"), agent="careful")
    retried(task).result()
    assert paid() == ["a", "undo a", "a"]
    first, _, again = task.events("intent.created")
    taken = [event.facts.first_intent for event in task.events("call.deduplicated")]
    assert taken == [first.facts.intent, again.facts.intent]
    assert not task.events("call.reused")
