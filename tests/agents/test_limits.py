"""The limits that the manual states, and the ways round them that it offers."""

from ledger.access import COMMAND_LINE
from ledger.models import Task
from tests.support.tasks import Run
from workers import actions


def test_a_steps_timeout_leaves_its_sibling_in_doubt(crew, target, order, paid):
    holds = target.hold(order, "brief"), target.hold(order, "paid beside")
    task = crew.start_agent("hasty", order=order)
    doubt = task.left_to_a_person()
    for hold in holds:
        hold.release()
    actions.resolve(COMMAND_LINE, doubt.id, 1, "happened", "It is in the books.", "beside")
    timed_out, result = task.result()
    assert ("TimeoutError" in timed_out, result, paid()) == (True, "beside", ["beside"])


def test_a_failed_parents_child_runs_on(crew, order, paid):
    steps = [["signal", None], ["pay", "late"]]
    parent = crew.start_agent("deserter", order=order, steps=steps).reaches("failed")
    child = Run(Task.objects.get(source=parent.id).id).reaches("waiting", "signal")
    actions.signal(COMMAND_LINE, child.id, "go")
    child.result()
    assert paid() == ["late"]


def test_cancel_leaves_what_a_completed_child_did(crew, order, paid):
    steps = [("child", [["reserve", "theirs"]]), ("reserve", "own"), ("signal", None)]
    parent = crew.script(order, *steps).reaches("waiting", "signal")
    actions.cancel(COMMAND_LINE, parent.id)
    parent.reaches("cancelled")
    assert paid() == ["theirs", "own", "undo own"]


def test_a_failed_child_is_started_again_by_a_fork_and_not_by_a_retry(crew, target, order):
    target.script(order, "x", "raise", "fine")
    source = crew.script(order, ("child", [["look", "x"]])).reaches("failed")
    retry = Run(actions.fork(COMMAND_LINE, source.id)).reaches("failed")
    assert (retry.outcome["type"], target.passed[order]) == ("ChildFailed", ["x"])
    [started] = source.events("child.started")
    assert Run(actions.fork(COMMAND_LINE, source.id, started.header.seq)).result() == [["fine"]]
