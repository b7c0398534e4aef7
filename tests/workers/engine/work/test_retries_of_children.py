"""Retries of a task that has children, and of a child."""

import pytest

from ledger import verify
from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict
from tests.support.tasks import Run, approve, retried
from workers import actions

pytestmark = pytest.mark.slow


def children(task):
    return [Run(event.facts.child) for event in task.events("child.started")]


def test_a_child_with_other_input_in_the_same_place_waits_for_a_person(staff, target, order, paid):
    target.script(order, "x", "raise")
    task = retried(staff.start_agent("tidier", order=order)).reaches("blocked")
    assert (task.row.blocked, paid()) == ("would_repeat", ["0"])


def test_a_child_whose_effect_was_undone_is_started_again(staff, target, order, paid):
    target.script(order, "x", "raise")
    steps = ("child", [["pay", "kept"], ["book", "a"]]), ("look", "x")
    task = staff.script(order, *steps, agent="careful")
    approve(task.pending_approval())
    retried(task).result()
    assert paid() == ["kept", "a", "undo a", "a"]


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
