"""Children, topics and memory, and the limits that hold across workers."""

import os
import signal
from datetime import timedelta

import pytest

from ledger.access.actors import COMMAND_LINE
from ledger.errors import Forbidden
from ledger.models import Intent, Task
from tests.support.tasks import Run, actor, approve
from tests.support.waiting import until
from workers import actions


def children(task, count=1):
    rows = Task.objects.filter(source=task.id).order_by("created_at")
    task.until(lambda: rows.count() >= count, "its children")
    return [Run(row.id) for row in rows]


@pytest.mark.slow
def test_a_parent_killed_while_spawning_200_children_runs_each_once(crew, target, order, paid):
    hold = target.hold(order, "halfway")
    parent = crew.start_agent("fan", order=order, count=200)
    os.kill(hold.pid, signal.SIGKILL)
    assert parent.result() == [str(number) for number in range(200)]
    assert sorted(paid()) == sorted(parent.outcome)
    assert len(children(parent)) == 200


@pytest.mark.parametrize(("action", "ending"), [("kill", "killed"), ("cancel", "cancelled")])
def test_kill_and_cancel_pass_down(crew, order, paid, action, ending):
    parent = crew.script(order, ("child", [["child", [["reserve", "a"], ["signal", None]]]]))
    [child] = children(parent)
    [grandchild] = children(child)
    grandchild.reaches("waiting", "signal")
    getattr(actions, action)(COMMAND_LINE, parent.id)
    for task in (grandchild, child, parent):
        task.reaches(ending)
    assert paid() == (["a"] if action == "kill" else ["a", "undo a"])


def test_whoever_started_an_ancestor_cannot_approve(crew, order):
    starter = actor("operator", "approver")
    parent = crew.script(order, ("child", [["child", [["gated", "x"]]]]), by=starter)
    [grandchild] = children(children(parent)[0])
    with pytest.raises(Forbidden, match="came of"):
        approve(grandchild.pending_approval(), starter)
    approve(grandchild.pending_approval())
    assert parent.result() == [[["x"]]]


def test_a_failed_child_raises_in_its_parent(crew, target, order):
    target.script(order, "x", "raise")
    parent = crew.script(order, ("child", [["look", "x"]])).reaches("failed")
    assert parent.outcome["type"] == "ChildFailed"
    assert "The reply was lost" in parent.outcome["message"]


def test_a_slow_subscriber_holds_nobody_back_and_keeps_its_order(crew, target, order, paid):
    hold = target.hold(order, "paying slow 0")
    messages = [("publish", {"order": order, "number": n}) for n in range(5)]
    assert crew.script(order, *messages).result() == [2] * 5
    until(lambda: len(paid()) == 5, "the quick subscriber")
    assert paid() == [f"quick {n}" for n in range(5)]
    backlog = Task.objects.filter(agent="slow_reader" + crew.suffix, waiting_for="turn")
    assert backlog.count() == 4
    actions.kill(COMMAND_LINE, backlog.order_by("position")[1].id)
    hold.release()
    until(lambda: len(paid()) == 9, "the slow subscriber")
    assert paid()[5:] == [f"slow {n}" for n in (0, 1, 3, 4)]


def test_compare_and_set_loses_no_increment(crew, order):
    for task in [crew.start_agent("incrementer", order=order, times=15) for _ in range(3)]:
        task.result()
        assert task.types().count("memory.written") == 15
    assert crew.script(order, ("get", order), ("get", "nothing")).result() == [45, None]


def test_an_agent_with_a_limit_runs_one_at_a_time_beside_others(crew, target, order):
    hold = target.hold(order, "x")
    tasks = [crew.script(order, ("look", "x"), agent="alone") for _ in range(4)]
    assert hold.pid
    crew.script(order, ("look", "other")).result()
    assert sorted(task.row.status for task in tasks) == ["queued"] * 3 + ["running"]
    hold.release()
    spans = []
    for task in tasks:
        task.result()
        spans.append(
            [task.events(f"task.{type}")[0].header.at for type in ("claimed", "completed")]
        )
    moments = [moment for span in sorted(spans) for moment in span]
    assert moments == sorted(moments)


def test_a_flood_of_one_agent_does_not_starve_another(own_crew, order, paid):
    own_crew.worker().stop()
    for number in range(20):
        own_crew.start_agent("leaf", order=order, number=number)
    task = own_crew.script(order, ("pay", "other"))
    own_crew.worker(concurrency=1)
    task.result()
    assert paid().index("other") <= 1


def test_a_rate_holds_across_tasks(crew, order, paid):
    tasks = [crew.script(order, ("limited", str(n))) for n in range(5)]
    assert sorted(task.result()[0] for task in tasks) == sorted(paid())
    starts = sorted(task.events("attempt.started")[0].header.at for task in tasks)
    assert all(b - a >= timedelta(seconds=1.5) for a, b in zip(starts, starts[2:], strict=False))
    assert not Intent.objects.filter(task__in=[task.id for task in tasks], throttled=True)
