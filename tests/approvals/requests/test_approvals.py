import pytest

from approvals.requests import votes
from ledger.errors import Conflict, Forbidden, Invalid
from tests.support.tasks import actor


def test_a_rejected_call_never_runs_and_the_agent_gets_the_reason(shop, target, order):
    task, approver = shop.start(order, "gated"), actor("approver")
    approval = task.pending_approval()
    with pytest.raises(Invalid, match="Say why"):
        votes.reject(approver, approval.id, approval.digest, "  ")
    votes.reject(approver, approval.id, approval.digest, "It was not returned.")
    assert task.result() == {"error": "rejected", "message": "It was not returned."}
    assert target.passed[order].count("after_intent") == 0


def test_a_vote_counts_only_for_its_own_digest_and_only_once(shop, target, order):
    task, other = shop.start(order, "gated"), shop.start(order + "_2", "gated")
    approval, approver = task.pending_approval(), actor("approver")
    with pytest.raises(Conflict, match="not this request's"):
        votes.approve(approver, approval.id, other.pending_approval().digest)
    votes.approve(approver, approval.id, approval.digest)
    with pytest.raises(Conflict, match="already approved"):
        votes.approve(actor("approver"), approval.id, approval.digest)
    assert [task.result()] == target.refunds[order]
    assert {e.header.action for e in task.events()} == {None, approval.digest}


@pytest.mark.parametrize(("amount", "asked"), [("100", False), ("100.01", True)])
def test_a_condition_decides_whether_to_ask(shop, order, amount, asked):
    task = shop.start(order, "above_100", amount=amount)
    task.records("intent.created")
    assert ("approval.requested" in task.types()) == asked


def test_a_quorum_takes_distinct_people_who_did_not_start_the_task(shop, target, order):
    starter, first = actor("operator", "approver"), actor("approver")
    task = shop.start(order, "two_approvers", by=starter)
    approval = task.pending_approval()
    with pytest.raises(Forbidden, match="You started this task"):
        votes.approve(starter, approval.id, approval.digest)
    votes.approve(first, approval.id, approval.digest)
    with pytest.raises(Conflict, match="already decided"):
        votes.approve(first, approval.id, approval.digest)
    assert task.intent.status == "awaiting_approval"
    votes.approve(actor("approver"), approval.id, approval.digest)
    assert [task.result()] == target.refunds[order]


def test_expiry_denies(shop, target, order):
    assert shop.start(order, "expiring").result()["error"] == "rejected"
    assert target.refunds[order] == []


def test_arguments_too_large_for_a_person_are_refused_before_any_intent(shop, order):
    task = shop.start(order, "gated", note="x" * 1024 * 1024)
    assert "1 MiB" in task.result()["message"]
    assert task.intent is None
