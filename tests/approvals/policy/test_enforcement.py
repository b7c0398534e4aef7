"""Policy and the emergency stop, enforced before anything reaches the target."""

from uuid import uuid4

import pytest

from approvals.policy import controls, gates, managing, trials
from approvals.stops import emergency
from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict, Forbidden, Invalid
from ledger.format.records import replace
from ledger.models import Approval, Intent
from ledger.store import clock, reading
from tests.support.tasks import actor, approve, tamper
from tests.support.waiting import until


def rule(then, *lines, name="rule"):
    return "\n".join(["[[rule]]", f'name = "{name}"', f'then = "{then}"', *lines, ""])


@pytest.fixture
def shop(module_shop):
    return module_shop


@pytest.fixture
def capped(shop):
    """Makes a rule with a cap for each note, on this file's calls alone."""

    def make(then, terms):
        cap = f'cap = {{ {terms}, window = "1h", per = "note" }}'
        return rule(then, f'agent = "{shop.agent}"', cap)

    return make


def test_a_denied_call_never_runs_and_its_intent_names_the_rule(shop, policy, target, order):
    version = policy(rule("deny", 'when = "amount > 100"', name="large"))
    task = shop.start(order, "keyed")
    assert "rule large forbids it" in task.result()["message"]
    ruling = {"policy": version, "effect": "deny", "ground": "rule", "rule": "large"}
    assert (task.intent.ruling, task.intent.status) == (ruling, "rejected")
    assert target.requests[order] == []
    assert [shop.start(order, "keyed", amount=5).result()] == target.refunds[order]


def test_an_agent_denied_a_tool_does_not_get_an_earlier_result_by_its_key(shop, policy, order):
    shop.start(order, "keyed").result()
    policy(f'[agent.{shop.agent}]\ntools = ["other"]')
    assert "list of tools" in shop.start(order, "keyed").result()["message"]


def test_every_version_stays_in_the_ledger_and_a_stale_edit_is_refused(ledger, policy):
    first = policy(rule("deny"))
    assert policy(rule("deny").replace("\n", "\r\n")) == first
    assert policy(rule("ask")) == first + 1
    assert managing.dump(actor("auditor"), first) == rule("deny")
    assert reading.system_events(["policy.applied"])[-1].facts.version == first + 1
    with pytest.raises(Conflict, match="has been applied since"):
        managing.apply(COMMAND_LINE, "", based_on=first)
    with pytest.raises(Forbidden):
        managing.apply(actor("operator", "approver", "auditor"), "")


def test_a_misspelt_group_is_refused_and_other_misspelt_names_are_warned_of(shop, policy):
    with pytest.raises(Invalid, match=r"Line 4: there is no group finanse\. Did you mean finance"):
        policy(rule("ask", 'groups = "finanse"'))
    source = rule("ask", f'tool = ["plain{shop.suffix}", "wier"]', 'when = "amuont > 1"')
    first, second = managing.check(COMMAND_LINE, source).warnings
    assert "Line 5" in first and "Did you mean amount?" in first
    assert "Line 4: no worker has tool wier" in second


def test_many_small_refunds_do_not_slip_under_a_cap(shop, policy, capped, target, order):
    policy(capped("deny", 'sum = "amount", over = 1000'))
    target.script(order + "0", "after_effect", "raise")
    shop.start(order + "0", amount=99, note=order).left_to_a_person()  # In doubt, so it counts.
    holds = [target.hold(f"{order}{n}", "before_intent") for n in range(1, 31)]
    tasks = [shop.start(f"{order}{n}", amount=99, note=order) for n in range(1, 31)]
    for n in range(0, 30, 3):  # Three at a time, at the same instant.
        assert len({hold.pid for hold in holds[n : n + 3]}) == 3
        for hold in holds[n : n + 3]:
            hold.release()
    errors = [task.result().get("error") for task in tasks]
    assert sum(len(target.refunds[f"{order}{n}"]) for n in range(31)) == 10
    assert errors.count("rejected") == 21
    assert "error" not in shop.start(order, amount=99, note=order + "_other").result()


def test_a_cap_counts_earlier_calls_but_not_failures_or_repeats(
    shop, policy, capped, target, order
):
    first = shop.start(order, "keyed", note=order).result()
    target.script(order + "1", "after_intent", "refuse")
    shop.start(order + "1", note=order).result()
    policy(capped("ask", "over = 2"))
    assert "error" not in shop.start(order + "2", note=order).result()
    assert shop.start(order, "keyed", note=order).result() == first
    over = shop.start(order + "3", note=order)
    approve(over.pending_approval())
    assert [over.result()] == target.refunds[order + "3"]


def test_a_lost_amount_makes_no_room_under_a_cap(shop, policy, capped, target, order):
    (first := shop.start(order, amount=99, note=order)).result()
    policy(capped("deny", 'sum = "amount", over = 100'))
    elsewhere, move = uuid4(), "UPDATE ledger_part SET chain = %s WHERE chain = %s"
    tamper(move, elsewhere, first.id)
    try:
        second = shop.start(order + "2", amount=99, note=order)
        second.records("intent.created")
    finally:
        tamper(move, first.id, elsewhere)
    assert second.events("intent.created")[0].facts.ruling.ground == "unevaluable"
    assert target.requests[order + "2"] == []


def test_a_policy_that_came_after_the_approval_denies_at_dispatch(shop, policy, target, order):
    task = shop.start(order, "gated")
    approval = task.pending_approval()
    version = policy(rule("deny"))
    approve(approval)
    assert task.result()["error"] == "rejected"
    assert (task.intent.ruling["policy"], target.requests[order]) == (version, [])


def test_a_stricter_gate_voids_the_approval_and_asks_again(shop, policy, target, order):
    task = shop.start(order, "gated")
    first = task.pending_approval()
    policy(rule("ask", 'groups = "finance"'))
    approve(first)
    second = task.pending_approval()
    assert (Approval.objects.get(id=first.id).status, target.requests[order]) == ("void", [])
    approve(second, actor("approver", groups=["finance"]))
    assert [task.result()] == target.refunds[order]


def test_a_call_in_doubt_that_policy_now_denies_goes_to_a_person(shop, policy, target, order):
    hold = target.hold(order, "after_effect")
    task = shop.start(order, "idempotent")
    assert hold.pid
    policy(rule("deny"))
    hold.release("raise")
    assert (task.left_to_a_person().why, len(target.requests[order])) == ("policy", 1)


def test_a_draft_is_tried_against_past_intents_and_changes_nothing(shop, policy, capped, order):
    tasks = [shop.start(order, amount=40, note=order) for _ in range(3)]
    assert all(task.result() for task in tasks)
    version = controls.current().version
    draft = capped("ask", 'sum = "amount", over = 100')
    trial = trials.run(COMMAND_LINE, draft, limit=3)
    latest = Intent.objects.latest("created_at")
    assert [(c.intent.id, c.would.ruling.ground) for c in trial.changes] == [(latest.id, "cap")]
    assert (trial.tried, controls.current().version) == (3, version)


def test_a_trial_counts_a_cap_as_the_live_policy_does(shop, policy, capped, order):
    source = capped("ask", 'sum = "amount", over = 100')
    policy(source)
    shop.start(order, amount=60, note=order).result()
    pending = shop.start(order, amount=50, note=order)
    pending.pending_approval()
    assert "error" not in shop.start(order, amount=30, note=order).result()
    last = shop.start(order, amount=11, note=order)
    last.pending_approval()
    for limit in (4, 1):  # With one call tried, the earlier ones still count.
        assert trials.run(COMMAND_LINE, source, limit).changes == []

    # Had the second been sent at once, the third would have been asked about, and not the last.
    wider = trials.run(COMMAND_LINE, source.replace("over = 100", "over = 125"), 4).changes
    assert [change.would.ruling.effect for change in wider] == ["allow", "ask", "allow"]


def test_a_trial_reports_a_lost_expiry_only_if_a_rule_had_given_it(shop, policy, order):
    policy(source := rule("ask", 'expires = "1h"'))
    shop.start(order).pending_approval()
    assert trials.run(COMMAND_LINE, source, 1).changes == []
    [change] = trials.run(COMMAND_LINE, rule("ask"), 1).changes
    by_the_caller = replace(change.intent, gate=gates.anyone(expires=77))
    assert trials._fallback_expiry(by_the_caller, lambda _: controls.current().policy) == 77


@pytest.mark.parametrize("scope", ["everything", "agent", "tool"])
def test_a_stop_holds_new_attempts_records_those_in_flight_and_lifts(
    shop, policy, target, order, scope
):
    hold = target.hold(order, "after_intent")
    flying, approved = shop.start(order), shop.start(order + "_approved", "gated")
    approval = approved.pending_approval()
    assert hold.pid
    names = {"agent": {"agent": shop.agent}, "tool": {"tool": "plain" + shop.suffix}}
    stop = emergency.engage(COMMAND_LINE, "The bank is down.", **names.get(scope, {}))
    hold.release()
    held = shop.start(order + "_held").reaches("waiting", "stop")
    approve(approval)
    approved.reaches(*(["completed"] if scope == "tool" else ["waiting", "stop"]))
    assert [flying.result()] == target.refunds[order]
    assert target.requests[order + "_held"] == []

    emergency.lift(COMMAND_LINE, stop)
    assert [held.result()] == target.refunds[order + "_held"]
    assert [approved.result()] == target.refunds[order + "_approved"]
    with pytest.raises(Conflict):
        emergency.lift(COMMAND_LINE, stop)


def test_an_approval_that_expires_during_a_stop_is_not_used(shop, policy, target, order):
    stop = emergency.engage(COMMAND_LINE, "The bank is down.")
    task = shop.start(order, "expiring")
    approve(approval := task.pending_approval())
    until(lambda: clock.now() > approval.expires_at, "the expiry")
    emergency.lift(COMMAND_LINE, stop)
    assert (task.result()["error"], target.requests[order]) == ("rejected", [])


def test_a_stop_needs_a_real_name_and_a_role_that_covers_it(shop, policy):
    with pytest.raises(Invalid, match=f"Did you mean {shop.agent}"):
        emergency.engage(COMMAND_LINE, "Why.", agent=shop.agent + "x")
    limited = actor("operator", agents=[shop.agent])
    with pytest.raises(Forbidden):
        emergency.engage(limited, "Why.", tool="plain" + shop.suffix)
    emergency.lift(limited, emergency.engage(limited, "Why.", agent=shop.agent))
    with pytest.raises(Forbidden):
        emergency.lift(limited, emergency.engage(COMMAND_LINE, "Why."))


def test_a_rule_trips_the_stop_after_so_many_doubts(own_shop, policy, target, order):
    own_shop.worker()
    trip = 'trip = { in_doubt = 2, window = "10m" }'
    policy(rule("stop", f'tool = "plain{own_shop.suffix}"', trip, name="breaker"))
    for n in "12":
        assert not controls.current().stops
        target.script(order + n, "after_effect", "raise")
        own_shop.start(order + n).left_to_a_person()
    held = own_shop.start(order).reaches("waiting", "stop")
    [stop] = controls.current().stops.values()
    assert (stop.rule, target.requests[order]) == ("breaker", [])
    emergency.lift(COMMAND_LINE, stop.id)
    assert [held.result()] == target.refunds[order]
