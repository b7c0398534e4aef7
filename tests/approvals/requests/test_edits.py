"""An approver's edit, and the hooks that show and check the world around a call."""

from decimal import Decimal

import pytest

from approvals.requests import edits
from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict, Forbidden, Invalid
from tests.support.tasks import actor, approve
from workers import actions

TIERS = """
[[rule]]
name = "any"
then = "ask"
{}

[[rule]]
name = "large"
when = "amount > 1000"
then = "ask"
quorum = 2

[[rule]]
name = "huge"
when = "amount > 9000"
then = "deny"
"""


def edit(task, by, **changes):
    """Returns the request that follows."""
    approval = task.pending_approval()
    edits.propose(by, approval.id, approval.digest, changes, "Only part came back.")
    return task.pending_approval()


def amounts(target, order):
    return [refund["amount"] for refund in target.refunds[order]]


def test_an_edit_is_a_new_revision_that_others_approve_and_the_agent_learns_of(shop, target, order):
    task, editor = shop.start(order, "two_approvers"), actor("approver")
    first = task.pending_approval()
    approve(first, early := actor("approver"))
    second = edit(task, editor, amount="50.10")
    assert (second.revision, second.votes, second.digest != first.digest) == (2, [], True)
    assert task.part(second.arguments) == {"order": order, "amount": Decimal("50.10"), "note": ""}
    with pytest.raises(Conflict, match="void"):
        approve(first)
    with pytest.raises(Forbidden, match="You edited"):
        approve(second, editor)
    approve(second, early)
    approve(second)
    assert task.result()["edited_to"] == Decimal("50.10")
    assert amounts(target, order) == ["50.10"]


def test_an_edit_that_crosses_a_threshold_needs_two_approvers(shop, policy, target, order):
    policy(TIERS.format(""))
    task = shop.start(order)
    assert task.pending_approval().quorum == 1
    approve(second := edit(task, actor("approver"), amount=5000))
    assert (second.quorum, second.ruling["rule"]) == (2, "large")
    assert task.intent.status == "awaiting_approval"
    approve(second)
    task.result()
    assert amounts(target, order) == ["5000"]


def test_an_edit_below_the_tools_own_threshold_still_needs_its_quorum(shop, order):
    edited = edit(shop.start(order, "two_above_100"), actor("approver"), amount=5)
    assert (edited.quorum, edited.ruling["ground"]) == (2, "edit")


def test_an_edit_keeps_the_expiry_of_a_rule_that_it_no_longer_matches(shop, policy, order):
    policy('[[rule]]\nname = "large"\nwhen = "amount > 100"\nthen = "ask"\nexpires = "30d"')
    edited = edit(shop.start(order), actor("approver"), amount=5)
    assert (edited.ruling["ground"], (edited.expires_at - edited.created_at).days) == ("edit", 30)


def test_the_tools_check_refuses_an_edit_and_says_why(shop, target, order):
    task, editor = shop.start(order, "hooked"), actor("approver")
    first = task.pending_approval()
    again = edit(task, editor, amount="1000.01")
    first.refresh_from_db()
    [(refused, reason)] = edits.refusals(editor, [first, again]).items()
    assert (refused, task.part(reason)) == (first.id, "The balance is only 1000.")
    approve(edit(task, editor, amount=1000))
    task.result()
    assert amounts(target, order) == ["1000"]


def test_an_edit_that_stops_fitting_while_it_waits_is_never_sent(shop, target, order):
    target.script(order, "before", 1000, 1000, 300)
    task = shop.start(order, "hooked")
    approve(edit(task, actor("approver"), amount=900))
    assert task.result() == {"error": "not_executed", "message": "The balance is only 300."}
    assert (task.events("intent.failed")[0].facts.why, target.requests[order]) == ("edit", [])


def test_a_rule_may_let_the_editor_count(shop, policy, target, order):
    policy(TIERS.format("editor_counts = true"))
    task, editor = shop.start(order), actor("approver")
    approve(edit(task, editor, amount=5), editor)
    task.result()
    assert amounts(target, order) == ["5"]


def test_an_edit_that_policy_denies_leaves_the_call_as_it_was(shop, policy, target, order):
    policy(TIERS.format(""))
    task, editor = shop.start(order), actor("approver")
    again = edit(task, editor, amount=9001)
    assert "rule huge forbids" in task.part(task.events("edit.refused")[0].facts.parts["reason"])
    approve(again, editor)
    assert (again.revision, "edited_to" in task.result()) == (1, False)
    assert amounts(target, order) == ["250.00"]


def test_an_edit_claims_its_new_business_key_unless_another_call_has_it(shop, target, order):
    taken, free, editor = order + "_taken", order + "_free", actor("approver")
    shop.start(taken, "gated_keyed").pending_approval()
    task = shop.start(order, "gated_keyed")
    assert edit(task, editor, order=taken).revision == 1
    approve(edit(task, editor, order=free))
    task.result()
    assert shop.start(free, "gated_keyed").result() == target.refunds[free][0]
    assert shop.start(order, "gated_keyed").pending_approval()
    assert (len(target.refunds[free]), target.refunds[order]) == (1, [])


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"amount": "lots"}, "amount: 'lots'"),
        ({"tool": "wire"}, "it takes: order, amount, note"),
        ({"amount": "250.00"}, "changes nothing"),
        ({}, "changes nothing"),
        ([1], "by name"),
    ],
)
def test_an_edit_that_does_not_fit_leaves_the_request_open(shop, order, changes, said):
    task = shop.start(order, "gated")
    approval = task.pending_approval()
    with pytest.raises(Invalid, match=said):
        edits.propose(actor("approver"), approval.id, approval.digest, changes, "Why.")
    assert task.pending_approval().id == approval.id


def test_one_intent_shows_the_state_before_the_call_and_the_check_after(shop, target, order):
    task = shop.start(order, "hooked", because="It arrived broken.")
    approval = task.pending_approval()
    assert task.part(approval.before) == {"balance": 1000}
    assert task.part(approval.summary) == f"Refund 250.00 for {order}"
    assert task.part(task.intent.explanation) == "It arrived broken."
    approve(approval)
    assert [task.result()] == target.refunds[order]
    assert (task.intent.verification, task.intent.flagged) == ("passed", False)


def test_a_world_that_changed_after_the_approval_voids_it(shop, target, order):
    target.script(order, "before", 1000, 20, 20)
    task = shop.start(order, "hooked")
    approve(first := task.pending_approval())
    second = task.pending_approval()
    assert (task.part(second.before), target.requests[order]) == ({"balance": 20}, [])
    assert second.digest != first.digest
    approve(second)
    assert [task.result()] == target.refunds[order]


@pytest.mark.parametrize("good_looks", [0, 1])
def test_nothing_is_sent_if_the_state_cannot_be_read(shop, target, order, good_looks):
    target.script(order, "before", *[None] * good_looks, "raise", "raise", "raise")
    task = shop.start(order, "hooked")
    if good_looks:
        approve(task.pending_approval())
    assert "The before hook" in task.result()["message"]
    assert target.requests[order] == []


def test_a_failed_check_is_flagged_until_a_person_deals_with_it(shop, target, order):
    target.script(order, "verify", "exit", "gil", "wrong")
    task = shop.start(order, "hooked")
    approve(task.pending_approval())
    assert [task.result()] == target.refunds[order]
    assert (task.intent.verification, task.intent.flagged) == ("failed", True)
    actions.acknowledge(COMMAND_LINE, task.intent.id, "Corrected at the bank.")
    assert (task.intent.verification, task.intent.flagged) == ("failed", False)
