"""An effect that the work has lost sight of is never sent again on trust."""

from ledger.access.actors import COMMAND_LINE
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Run, approve
from workers import actions


def test_a_repeat_that_the_code_means_runs_in_a_task_and_in_its_children(staff, order, paid):
    same = ["pay", "same"]
    staff.script(order, same, same, ("child", [same, ["child", [same]]]), same).result()
    assert paid() == ["same"] * 5


def test_a_child_started_after_one_that_failed_gets_its_results(staff, target, order, paid):
    target.script(order, "x", "raise")
    steps = [["pay", "a"], ["pay", "a"], ["look", "x"], ["pay", "a"]]
    parent = staff.start_agent("family", order=order, children=[steps], again=True)
    assert (parent.result(), paid()) == ([["a", "a", None, "a"]], ["a"] * 3)
    first, second = (Run(event.facts.child) for event in parent.events("child.started"))
    assert "lost sight of it" in words(signed_in("operator").get(f"/tasks/{second.id}/"))
    # The first is still on the Attention page, where someone may retry it.
    Run(actions.retry(COMMAND_LINE, first.id)).result()
    assert paid() == ["a"] * 3


def test_children_side_by_side_each_make_their_own_call(staff, target, order, paid):
    target.script(order, "x", "raise")
    slow = target.hold(order, "slow")
    both = [[["pay", "same"], ["look", "x"]], [["look", "slow"], ["pay", "same"]]]
    parent = staff.start_agent("family", order=order, children=both)
    parent.records("child.ended")
    slow.release()
    parent.reaches("failed")
    assert paid() == ["same", "same"]


def test_forks_share_their_effects_and_their_childrens(staff, order, paid):
    steps = ("pay", "a"), ("pay", "a"), ("child", [["pay", "b"]]), ("signal", None), ("pay", "a")
    source = staff.script(order, *steps).reaches("waiting", "signal")
    after_first = source.records("intent.succeeded").header.seq + 1
    forks = [Run(actions.fork(COMMAND_LINE, source.id, seq)) for seq in (2, after_first)]
    for task in (*forks, source):
        actions.signal(COMMAND_LINE, task.id, "go")
    for task in (*forks, source):
        task.result()
    assert paid() == ["a", "a", "b", "a"]


def test_a_fork_that_inherits_a_child_still_makes_the_call_that_it_means(staff, order, paid):
    steps = ("child", [["pay", "a"]]), ("signal", None), ("pay", "a")
    source = staff.script(order, *steps).reaches("waiting", "signal")
    fork = Run(actions.fork(COMMAND_LINE, source.id, source.row.seq))
    actions.signal(COMMAND_LINE, fork.id, "go")
    fork.result()
    assert paid() == ["a", "a"]


def test_a_call_approved_in_a_fork_and_in_its_source_is_sent_once(staff, order, paid):
    source = staff.script(order, ("gated", "x"))
    request = source.pending_approval()
    fork = Run(actions.fork(COMMAND_LINE, source.id, source.row.seq))
    for one in (fork.pending_approval(), request):
        approve(one)
    assert (source.result(), fork.result(), paid()) == (["x"], ["x"], ["x"])


def test_a_call_waits_while_its_twin_is_in_doubt(staff, target, order, paid):
    target.script(order, "paid x", "raise")
    source = staff.script(order, ("signal", None), ("pay", "x")).reaches("waiting", "signal")
    fork = Run(actions.fork(COMMAND_LINE, source.id, 2))
    actions.signal(COMMAND_LINE, source.id, "go")
    doubt = source.left_to_a_person()
    actions.signal(COMMAND_LINE, fork.id, "go")
    fork.reaches("waiting", "key")
    actions.resolve(COMMAND_LINE, doubt.id, 1, "happened", "It is in the books.", "seen")
    assert (fork.result()[1], paid()) == ("seen", ["x"])


def test_a_result_that_cannot_be_stored_is_no_error_to_fall_back_from(staff, order, paid):
    task = staff.start_agent("persistent", order=order, by_name=False).reaches("failed")
    assert (task.outcome["type"], paid()) == ("ResultNotStored", ["card"])


def test_a_call_whose_result_could_not_be_stored_is_never_sent_again(staff, order, paid):
    task = staff.start_agent("persistent", order=order, by_name=True)
    assert (task.result(), paid()) == ("gave up", ["card"])


def test_a_child_started_right_after_a_cancellation_gets_the_lost_result(staff, order, paid):
    assert (staff.start_agent("impatient", order=order, then="child").result(), paid()) == (
        "x",
        ["x"],
    )


def test_a_loss_outlasts_a_continuation_and_a_fork_from_after_it(staff, order, paid):
    source = staff.start_agent("impatient", order=order, then="continue")
    source.records("task.continued")
    fork = Run(actions.fork(COMMAND_LINE, source.id, source.reaches("waiting", "signal").row.seq))
    for task in (fork, source):
        actions.signal(COMMAND_LINE, task.id, "go")
        task.result()
    assert paid() == ["x", "x"]  # The second is a repeat that the code means.


def test_a_member_of_a_failed_gather_does_not_repeat_what_replaced_it(staff, target, order, paid):
    target.script(order, "x", "raise")
    slow = target.hold(order, "slow")
    task = staff.start_agent("gathering_again", order=order)
    task.records("intent.succeeded")
    slow.release()
    task.result()
    assert paid() == ["x", "x"]
