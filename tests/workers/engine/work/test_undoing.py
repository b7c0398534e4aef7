"""Cancel undoes all that the work did and nobody else relies on, and lists what it leaves."""

import pytest

from ledger import verify
from ledger.access.actors import COMMAND_LINE
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Run
from workers import actions
from workers.attention import handling
from workers.attention.items import Board

pytestmark = pytest.mark.slow

WAIT = ("signal", None)


def cancel(task):
    """What it left standing."""
    actions.cancel(COMMAND_LINE, task.reaches("waiting", "signal").id)
    verify.check_task(task.reaches("cancelled").id)
    item = Board(COMMAND_LINE).find("standing", str(task.id))
    return " ".join(task.part(task.row.not_done)) if item else ""


def test_ended_childrens_effects_are_undone_with_its_own_latest_first(staff, order, paid):
    child = [["reserve", "b"], ["child", [["reserve", "c"]]]]
    task = staff.script(order, ("reserve", "a"), ("child", child), ("reserve", "d"), WAIT)
    assert cancel(task) == ""
    assert paid()[4:] == ["undo d", "undo c", "undo b", "undo a"]
    verify.check_task(task.records("child.started").facts.child)


def test_a_retried_task_undoes_what_it_did_before_it_failed(staff, target, order, paid):
    target.script(order, "x", "raise")
    task = staff.script(order, ("reserve", "a"), ("look", "x"), WAIT).reaches("failed")
    actions.retry(COMMAND_LINE, task.id)
    assert (cancel(task), paid()) == ("", ["a", "undo a"])


@pytest.mark.parametrize("first", ["reserve", "child"])
def test_a_fork_undoes_what_it_inherited_from_a_failed_source(staff, target, order, paid, first):
    target.script(order, "x", "raise")
    step = ("reserve", "a") if first == "reserve" else ("child", [["reserve", "a"]])
    source = staff.script(order, step, ("look", "x"), WAIT).reaches("failed")
    fork = Run(actions.fork(COMMAND_LINE, source.id, source.row.seq - 1))
    assert (cancel(fork), paid()) == ("", ["a", "undo a"])


@pytest.mark.parametrize("sharing", ["fork", "fork of a parent", "early fork", "key"])
@pytest.mark.parametrize("owner_first", [True, False])
def test_a_shared_effect_stands_until_the_last_task_lets_go(
    staff, order, paid, sharing, owner_first
):
    step = ("child", [["reserve", "a"]]) if sharing == "fork of a parent" else ("reserve", "a")
    owner = staff.script(order, step, WAIT).reaches("waiting", "signal")
    if sharing == "key":
        other = staff.script(order, step, WAIT)
    else:
        other = Run(
            actions.fork(COMMAND_LINE, owner.id, 2 if "early" in sharing else owner.row.seq)
        )
    other.reaches("waiting", "signal")
    first, second = (owner, other) if owner_first else (other, owner)
    assert "relies on it" in cancel(first)
    assert paid() == ["a"]
    assert (cancel(second), paid()) == ("", ["a", "undo a"])


def test_an_effect_that_a_completed_task_relies_on_stands(staff, order, paid):
    owner = staff.script(order, ("reserve", "a"), WAIT).reaches("waiting", "signal")
    follower = staff.script(order, ("reserve", "a")).reaches("completed")
    assert f"task {follower.id} relies on it" in cancel(owner)
    assert paid() == ["a"]


def test_a_child_that_was_wound_up_relies_on_nothing(staff, target, order, paid):
    target.script(order, "x", "raise")
    owner = staff.script(order, ("reserve", "a"), WAIT).reaches("waiting", "signal")
    staff.start_agent("forgiving", order=order, steps=[["reserve", "a"], ["look", "x"]]).result()
    assert (cancel(owner), paid()) == ("", ["a", "undo a"])


def test_a_fork_of_a_child_is_listed_as_left_standing(staff, target, order, paid):
    target.script(order, "x", "raise")
    parent = staff.script(order, ("child", [["look", "x"], ["reserve", "a"]]), WAIT)
    child = parent.reaches("failed").records("child.started").facts.child
    fork = Run(actions.fork(COMMAND_LINE, child, 2)).reaches("completed")
    actions.retry(COMMAND_LINE, parent.id)
    assert f"Task {fork.id}, a fork of its child, was left alone" in cancel(parent)
    assert paid() == ["a"]


def test_effects_with_no_compensation_are_on_the_attention_page(staff, order):
    task = staff.script(order, ("pay", "a"), ("child", [["pay", "b"]]), WAIT)
    assert "2 calls of pay" in cancel(task)
    client = signed_in("operator")
    assert "were left standing" in words(client.get(f"/attention/standing/{task.id}/"))
    assert "What it left standing" in words(client.get(f"/tasks/{task.id}/"))
    handling.close(COMMAND_LINE, Board(COMMAND_LINE).get("standing", str(task.id)), "They stay.")
    assert Board(COMMAND_LINE).find("standing", str(task.id)) is None


def test_what_a_killed_child_did_stands(staff, order, paid):
    steps = [["reserve", "a"], list(WAIT)]
    parent = staff.start_agent("grandparent", order=order, steps=steps)
    actions.kill(COMMAND_LINE, grandchild(parent).id)
    assert "a kill undoes nothing" in cancel(parent)
    assert paid() == ["a"]


def grandchild(task):
    child = Run(task.records("child.started").facts.child).reaches("completed")
    return Run(child.records("child.started").facts.child).reaches("waiting", "signal")


def test_cancel_passes_through_a_child_that_has_ended(staff, order, paid):
    parent = staff.start_agent("grandparent", order=order, steps=[["reserve", "a"], list(WAIT)])
    left = grandchild(parent)
    assert (cancel(parent), left.row.status, paid()) == ("", "cancelled", ["a", "undo a"])


def test_kill_passes_through_a_child_that_has_ended(staff, order, paid):
    parent = staff.start_agent("grandparent", order=order, steps=[["reserve", "a"], list(WAIT)])
    left = grandchild(parent)
    actions.kill(COMMAND_LINE, parent.id)
    assert (left.reaches("killed").row.ended, paid()) == ("killed", ["a"])
