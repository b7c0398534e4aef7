"""Calls made together each get their own result, on the first run and on every replay."""

import os
import signal

import pytest

from approvals.requests import votes
from ledger.access.actors import COMMAND_LINE
from ledger.models import Approval
from tests.support.runners import ON_BOTH
from tests.support.tasks import actor, approve
from workers import actions


@pytest.mark.parametrize("agent", ["gathering", "threaded"])
@ON_BOTH
def test_steps_that_finish_in_reverse_replay_the_same(crew, target, order, paid, agent):
    holds = {name: target.hold(order, name) for name in "abc"}
    task = crew.start_agent(agent, order=order, names=list("abc"))
    assert all(hold.pid for hold in holds.values())
    for done, name in enumerate("cba", 1):
        holds[name].release(name.upper())
        task.records("step.completed", done)
    task.reaches("waiting", "signal")
    actions.signal(COMMAND_LINE, task.id, "go")
    assert task.result()["results"] == ["A", "B", "C"]
    assert sorted(name for name in target.passed[order] if len(name) == 1) == list("abc")
    if agent == "gathering":
        assert (task.outcome["arrived"], paid()) == (["C", "B", "A"], ["C,B,A"])


def test_identical_calls_keep_their_own_results(crew, target, order):
    target.script(order, "same", "1", "2", "3")
    task = crew.start_agent("gathering", order=order, names=["same"] * 3)
    task.reaches("waiting", "signal")
    first = {
        e.facts.address: task.part(e.facts.parts["result"]) for e in task.events("step.completed")
    }
    actions.signal(COMMAND_LINE, task.id, "go")
    assert task.result()["results"] == [first[address] for address in sorted(first)]
    assert sorted(first.values()) == ["1", "2", "3"]


@ON_BOTH
def test_a_worker_killed_between_two_finishes_runs_only_the_other_again(crew, target, order):
    target.script(order, "a", "A")
    hold = target.hold(order, "b")
    target.script(order, "b", "B")
    task = crew.start_agent("gathering", order=order, names=["b", "a"])
    task.records("step.completed")
    os.kill(hold.pid, signal.SIGKILL)
    actions.signal(COMMAND_LINE, task.id, "go")
    assert task.result() == {"results": ["B", "A"], "arrived": ["A", "B"]}
    assert (target.passed[order].count("a"), target.passed[order].count("b")) == (1, 2)


@ON_BOTH
def test_approvals_are_open_at_once_and_decided_in_any_order(crew, target, order, paid):
    sibling = target.hold(order, "paid free")
    task = crew.start_agent("spending", order=order, asked=["x", "y", "z"], free=["free"])
    task.records("approval.requested", 3)
    assert sibling.pid
    assert task.row.status == "running"
    sibling.release()
    task.reaches("waiting", "approval")
    assert task.types().index("intent.succeeded") < task.types().index("task.suspended")
    x, y, z = Approval.objects.filter(task=task.id).order_by("seq")
    approve(z)
    task.records("intent.succeeded", 2)
    votes.reject(actor("approver"), y.id, y.digest, "Not y.")
    approve(x)
    assert task.result() == ["x", "Not y.", "z", "free"]
    assert paid() == ["free", "z", "x"]


@ON_BOTH
def test_a_call_that_loses_a_race_is_withdrawn(crew, order, paid):
    task = crew.start_agent("racing", order=order)
    approval = task.pending_approval()
    actions.signal(COMMAND_LINE, task.id, "go")
    task.records("intent.withdrawn")
    task.reaches("waiting", "signal")
    actions.signal(COMMAND_LINE, task.id, "end")
    assert (task.result(), paid()) == ("gave up", [])
    assert Approval.objects.get(id=approval.id).status == "withdrawn"


def test_a_call_that_is_never_awaited_fails_the_task(crew, order, paid):
    task = crew.start_agent("forgetful", order=order).reaches("failed")
    assert "never awaited" in task.outcome["message"]
    assert paid() == []
