"""The limits that the manual states, and the ways round them that it offers."""

from ledger.access.actors import COMMAND_LINE
from ledger.models import Task
from tests.support.runners import ON_BOTH
from tests.support.tasks import Run
from workers import actions


@ON_BOTH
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
