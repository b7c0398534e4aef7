"""Votes and verdicts. Refunds are counted in the target's own books."""

import os
import signal

import pytest

from tests.console.approvals.policies import TWO_STAGES
from tests.support.api import Api
from tests.support.tasks import Run, actor, approve, join, tamper


def test_the_refund_story_over_http(web, shop, target, order):
    service, approver, operator = (
        Api.holding(role, url=web.url) for role in ("service", "approver", "operator")
    )
    money_left = target.hold(order, "after_effect")
    task = Run(service.start(shop.agent, order=order, tool="gated", amount=19.99)["id"])

    task.pending_approval()
    [request] = approver.all("/approvals", status="pending", task=task.id)
    assert request["arguments"] == {"order": order, "amount": "19.99", "note": ""}
    vote = f"/approvals/{request['id']}/approve", {"digest": request["digest"]}
    assert approver.post(*vote)["status"] == "approved"
    approver.refused(409, "already_decided", "POST", *vote)

    os.kill(money_left.pid, signal.SIGKILL)
    task.left_to_a_person()
    [intent] = operator.all("/intents", status="in_doubt", task=task.id)
    assert (intent["next"], intent["attempts"][0]["cause"]) == ("person", "worker_died")
    receipt = target.find(order, intent["id"])
    verdict = {"attempt": 1, "verdict": "happened", "result": receipt, "reason": "In the books."}
    settled = operator.post(f"/intents/{intent['id']}/resolve", verdict)
    assert (settled["status"], settled["result"]) == ("succeeded", receipt)

    task.reaches("completed")
    assert [service.get(f"/tasks/{task.id}")["result"]] == target.refunds[order]
    assert receipt["amount"] == "19.99"
    events = operator.all(f"/tasks/{task.id}/events", limit=5)
    assert [event["type"] for event in events] == task.types()


def test_a_rejection_needs_the_digest_and_a_reason_which_the_agent_gets(
    approver, shop, target, order
):
    task = shop.start(order, "gated")
    request = task.pending_approval()
    path, vote = (
        f"/approvals/{request.id}/reject",
        {"digest": request.digest, "reason": "Too much."},
    )
    approver.refused(409, "stale_digest", "POST", path, vote | {"digest": "0" * 64})
    approver.refused(400, "reason_required", "POST", path, vote | {"reason": " "})
    rejected = approver.post(path, vote)
    [cast] = rejected["votes"]
    assert (rejected["status"], cast["reason"]) == ("rejected", "Too much.")
    assert cast["actor_name"] == approver.account.username
    assert "Too much." in task.result()["message"]
    assert target.refunds[order] == []
    [hidden] = Api.holding("viewer").get(f"/approvals/{request.id}")["votes"]
    assert (hidden["reason"], hidden["omitted"]) == (None, {"reason": "withheld"})


def test_altered_arguments_cannot_be_approved(approver, shop, order):
    request = shop.start(order, "gated").pending_approval()
    sql = "UPDATE ledger_part SET ciphertext = ciphertext || 'x' WHERE prefix = left(%s, 32)::uuid"
    tamper(sql, request.arguments)
    path = f"/approvals/{request.id}"
    assert approver.get(path)["omitted"] == {"arguments": "damaged"}
    approver.refused(409, "ledger_damaged", "POST", f"{path}/approve", {"digest": request.digest})


@pytest.mark.parametrize(("verdict", "refunds"), [("retry", 1), ("fail", 0)])
def test_a_verdict_is_about_one_attempt_and_counts_once(
    operator, shop, target, order, verdict, refunds
):
    target.script(order, "after_intent", "raise")
    task = shop.start(order)
    path = f"/intents/{task.left_to_a_person().id}/resolve"
    body = {"attempt": 1, "verdict": verdict, "reason": "Not in the books."}
    operator.refused(409, "stale_attempt", "POST", path, body | {"attempt": 2})
    operator.refused(400, "invalid_field", "POST", path, body | {"result": {}})
    operator.refused(400, "invalid_result", "POST", path, body | {"verdict": "happened"})
    assert operator.post(path, body)["status"] != "in_doubt"
    task.result()
    operator.refused(409, "not_in_doubt", "POST", path, body)
    assert len(target.refunds[order]) == refunds


def test_a_vote_meant_for_one_stage_never_counts_at_the_next(shop, policy, target, order):
    policy(TWO_STAGES)
    task, both = shop.start(order), Api.holding("approver")
    join(both.account, "managers")
    join(both.account, "finance")
    request = task.pending_approval()
    path, vote = f"/approvals/{request.id}", {"digest": request.digest, "reason": "As a manager."}
    approve(request, actor("approver", groups=["managers"]))
    for decision in ("approve", "reject", "request-changes"):
        both.refused(409, "stale_stage", "POST", f"{path}/{decision}", vote | {"stage": 1})
    edit = vote | {"stage": 1, "changes": {"amount": 5}}
    both.refused(409, "stale_stage", "POST", f"{path}/edit", edit)
    both.refused(400, "stage_required", "POST", f"{path}/approve", vote)
    assert both.post(f"{path}/approve", vote | {"stage": 2})["status"] == "approved"
    assert [task.result()] == target.refunds[order]


def test_a_request_says_why_its_edit_was_refused(approver, shop, order):
    task = shop.start(order, "hooked")
    path = f"/approvals/{(request := task.pending_approval()).id}"
    edit = {"digest": request.digest, "changes": {"amount": 9000}, "reason": "More."}
    approver.post(f"{path}/edit", edit)
    again = task.pending_approval()
    assert approver.get(path)["edit_refusal"] == "The balance is only 1000."
    assert approver.get(f"/approvals/{again.id}")["edit_refusal"] is None
    assert Api.holding("viewer").get(path)["omitted"]["edit_refusal"] == "withheld"
