"""Retries of a batch: each item keeps its own answers, and is paid once."""

import pytest

from ledger.access.actors import COMMAND_LINE
from tests.support.signed_in import signed_in, words
from tests.support.tasks import retried
from workers import actions

pytestmark = pytest.mark.slow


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


def test_an_error_that_was_handled_later_in_a_batch_is_not_tried_again(staff, target, order, paid):
    target.script(order, "check a", "raise")
    target.script(order, "paying card b", "refuse")
    retried(staff.start_agent("batch_with_fallback", order=order)).result()
    assert paid() == ["bank b", "card a"]


def test_the_same_item_with_another_amount_waits_for_a_person(staff, target, order, paid):
    target.script(order, "check a", "raise")
    task = retried(staff.start_agent("running_total", order=order)).reaches("blocked")
    assert (task.row.blocked, paid()) == ("would_repeat", ["b 10", "c 20", "a 10"])
    assert "If both should happen" in words(signed_in("operator").get(f"/tasks/{task.id}/"))
    actions.resume(COMMAND_LINE, task.id)
    task.records("task.blocked", 2)
    assert paid() == ["b 10", "c 20", "a 10", "b 20"]
