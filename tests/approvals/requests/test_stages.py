"""Who may approve, in what order, and what happens when decisions race."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from django.db import connection

from approvals.requests import votes
from ledger import verify
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.errors import Conflict, Forbidden, Invalid
from ledger.models import Approval
from ledger.store import clock, reading
from tests.support.tasks import Run, account, actor, approve
from tests.support.waiting import until
from workers import actions

TWO_STAGES = """
[[rule]]
name = "purchases"
then = "ask"
stages = [
    { groups = "managers" },
    { groups = "finance", escalate_after = "1s", escalate_to = "directors" },
]
"""


def at_once(*functions):
    """Whether each went through."""
    barrier = threading.Barrier(len(functions))

    def run(function):
        with contextlib.closing(connection), contextlib.suppress(Conflict):
            connection.ensure_connection()
            barrier.wait(30)
            function()
            return True
        return False

    with ThreadPoolExecutor(len(functions)) as pool:
        return list(pool.map(run, functions))


def test_stages_go_in_order_with_distinct_people_and_escalate(shop, policy, target, order):
    policy(TWO_STAGES)
    both = actor("approver", groups=["managers", "finance"])
    director = actor("approver", groups=["directors"])
    task = shop.start(order)
    approval = task.pending_approval()
    for early in (actor("approver", groups=["finance"]), director, actor("approver")):
        with pytest.raises(Forbidden, match="waiting for someone in managers"):
            approve(approval, early)
    approve(approval, both)
    with pytest.raises(Conflict, match="Each person counts once"):
        approve(approval, both)
    escalated = task.records("approval.escalated").header.at
    assert (escalated - task.events("approval.advanced")[0].header.at).total_seconds() >= 1
    assert target.requests[order] == []
    approve(approval, director)
    assert [task.result()] == target.refunds[order]
    cast = [(event.facts.stage, event.facts.group) for event in task.events("vote.cast")]
    assert cast == [(1, "managers"), (2, "directors")]


def test_one_rejection_rejects_whatever_came_before(shop, target, order):
    task = shop.start(order, "two_approvers")
    approve(approval := task.pending_approval())
    votes.reject(actor("approver"), approval.id, approval.digest, "No.")
    assert (task.result()["error"], target.requests[order]) == ("rejected", [])


def test_neither_the_person_it_runs_for_nor_a_service_approves_and_both_are_recorded(shop, order):
    person, service = account("approver"), actor("service", "approver", "viewer")
    input = {"order": order, "tool": "gated"}
    approval = Run.start(shop.agent, input, on_behalf_of=person.username.upper()).pending_approval()
    for voter in (actor_for(person), service):
        with pytest.raises(Forbidden):
            approve(approval, voter)
    refused = reading.system_events(["decision.refused"])[-2:]
    assert [(e.header.actor, e.facts.code, e.facts.approval) for e in refused] == [
        (f"user:{person.id}", "own_task", approval.id),
        (service.id, "service_account", approval.id),
    ]
    with pytest.raises(Invalid, match="names no account"):
        Run.start(shop.agent, input, on_behalf_of=person.username + "x")


def test_two_last_votes_at_the_same_instant_dispatch_once(shop, target, order):
    for n in "123":
        task = shop.start(order + n, "two_approvers")
        approve(approval := task.pending_approval())
        last = [actor("approver"), actor("approver")]
        assert sorted(at_once(*(partial(approve, approval, by) for by in last))) == [False, True]
        assert [task.result()] == target.refunds[order + n]


def test_an_approval_racing_a_kill_never_sends_after_the_kill(shop, target, order):
    for n in "123":
        task, approver = shop.start(order + n, "gated"), actor("approver")
        approval = task.pending_approval()
        at_once(partial(approve, approval, approver), partial(actions.kill, COMMAND_LINE, task.id))
        types = task.types()
        verify.check_task(task.id)
        if "task.killed" in types:
            assert "attempt.started" not in types[types.index("task.killed") :]
        assert len(target.requests[order + n]) <= types.count("attempt.started")


def test_an_approval_racing_its_expiry_either_runs_in_time_or_not_at_all(shop, target, order):
    tasks = {order + str(early): shop.start(order + str(early), "expiring") for early in range(3)}
    approver = actor("approver")
    for early, task in enumerate(tasks.values()):
        approval = task.pending_approval()
        time.sleep(max(0, (approval.expires_at - clock.now()).total_seconds() - early * 0.02))
        with contextlib.suppress(Conflict):
            approve(approval, approver)
    for name, task in tasks.items():
        ran = "error" not in task.result()
        assert len(target.refunds[name]) == ran
        expires_at = Approval.objects.get(task=task.id).expires_at
        assert all(event.header.at < expires_at for event in task.events("attempt.started"))


def test_a_spent_approval_buys_nothing_after_three_more_resumes(shop, target, order):
    holds = [target.hold(order, "after_outcome") for _ in range(4)]
    task = shop.start(order, "gated")
    approve(task.pending_approval())
    for hold in holds[:3]:
        assert hold.pid
        actions.pause(COMMAND_LINE, task.id)
        hold.release("exit")
        until(lambda: task.row.worker is None, "the worker to be lost")
        actions.resume(COMMAND_LINE, task.id)
    holds[3].release()
    assert [task.result()] == target.refunds[order]
    assert task.types().count("approval.requested") == 1
