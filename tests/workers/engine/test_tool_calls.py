"""Each row and rule of the tool-call protocol that needs no crash."""

import pytest

from ledger.access.actors import COMMAND_LINE
from ledger.errors import Conflict, Invalid
from workers import actions


def test_the_intent_is_committed_before_the_tool_runs(shop, target, order):
    hold = target.hold(order, "after_intent")
    task = shop.start(order)
    assert hold.pid
    assert task.intent.status == "in_flight"
    hold.release()
    assert [task.result()] == target.refunds[order]


def test_an_ungated_call_costs_two_commits(shop, order):
    task = shop.start(order)
    task.result()
    events = [event.header for event in task.events() if event.header.action]
    assert [e.type for e in events] == ["intent.created", "attempt.started", "intent.succeeded"]
    assert events[0].at == events[1].at < events[2].at


def test_a_result_that_cannot_be_stored_is_described_and_not_sought_again(shop, target, order):
    target.script(order, "after_effect", "unstorable")
    task = shop.start(order, "idempotent")
    assert task.result()["error"] == "result_not_stored"
    assert (task.intent.status, len(target.requests[order])) == ("succeeded", 1)


def test_not_executed_reaches_the_agent(shop, target, order):
    target.script(order, "after_intent", "refuse")
    assert shop.start(order).result() == {"error": "not_executed", "message": "The card is closed."}
    assert target.passed[order].count("after_intent") == 1


@pytest.mark.parametrize(("failures", "refunds"), [(2, 1), (3, 0)])
def test_a_retryable_failure_is_retried_up_to_the_limit(shop, target, order, failures, refunds):
    target.script(order, "after_intent", *["busy"] * failures)
    task = shop.start(order)
    assert ("error" in task.result()) == (refunds == 0)
    assert (len(task.intent.attempts), len(target.refunds[order])) == (3, refunds)


def test_a_long_backoff_is_a_durable_timer(shop, target, order):
    target.script(order, "after_intent", "busy")
    task = shop.start(order, "slow_retry")
    assert [task.result()] == target.refunds[order]
    assert "task.suspended" in task.types()
    due = task.events("intent.scheduled")[0]
    assert 1.5 <= (due.facts.due_at - due.header.at).total_seconds() <= 3
    assert task.events("attempt.started")[1].header.at >= due.facts.due_at


def test_an_agent_cannot_retry_around_doubt(shop, target, order):
    target.script(order, "after_effect", "raise")
    task = shop.start(order, agent="stubborn")
    task.left_to_a_person()
    task.until(lambda: target.passed[order].count("swallowed") == 3, "the agent to give up")
    assert (task.row.status, len(target.refunds[order])) == ("waiting", 1)
    assert task.types().count("intent.created") == 1


def test_an_idempotent_tool_goes_to_a_person_when_its_attempts_are_spent(shop, target, order):
    target.script(order, "after_effect", *["raise"] * 3)
    assert shop.start(order, "idempotent").left_to_a_person().why == "attempts_spent"
    assert (len(target.requests[order]), len(target.refunds[order])) == (3, 1)


def test_an_idempotent_tool_is_not_repeated_once_its_key_could_expire(shop, target, order):
    target.script(order, "after_effect", "loop")
    assert shop.start(order, "short_key").left_to_a_person().why == "key_expired"
    assert len(target.requests[order]) == 1


def test_a_readback_that_cannot_tell_is_asked_again(shop, target, order):
    target.script(order, "after_effect", "raise")
    target.script(order, "readback", "inconclusive", "exit")
    task = shop.start(order, "readback")
    assert [task.result()] == target.refunds[order]
    answers = [event.facts.answer for event in task.events("readback.answered")]
    assert answers == ["inconclusive", "inconclusive", "found"]


def test_a_verdict_needs_the_latest_attempt_a_reason_and_a_fitting_result(shop, target, order):
    target.script(order, "after_effect", "raise")
    task = shop.start(order)
    intent = task.left_to_a_person().id
    with pytest.raises(Conflict, match="the latest is 1"):
        actions.resolve(COMMAND_LINE, intent, 2, "fail", "Checked.")
    with pytest.raises(Invalid, match="needs a reason"):
        actions.resolve(COMMAND_LINE, intent, 1, "fail", " ")
    with pytest.raises(Invalid, match="not of type 'object'"):
        actions.resolve(COMMAND_LINE, intent, 1, "happened", "Checked.", "re_1")
    actions.resolve(COMMAND_LINE, intent, 1, "happened", "Checked.", {"id": "re_1"})
    with pytest.raises(Conflict, match="not in doubt"):
        actions.resolve(COMMAND_LINE, intent, 1, "retry", "Checked.")
    assert task.result() == {"id": "re_1"}


def test_a_tool_called_inside_a_step_does_not_run(shop, target, order):
    task = shop.start_agent("nested", order=order).reaches("failed")
    assert "called inside the step sneak" in task.outcome["message"]
    assert target.refunds[order] == []


def test_a_step_is_retried_and_then_fails_its_task(shop, target, order):
    target.script(order, "quote", *["raise"] * 3)
    task = shop.start(order).reaches("failed")
    assert task.types().count("step.failed") == 3
    assert "ConnectionResetError: The reply was lost." in task.outcome["message"]


def test_a_sleep_holds_no_worker(shop, target, order):
    task = shop.start(order, pause=1.5)
    assert [task.result()] == target.refunds[order]
    assert "task.suspended" in task.types()
    assert task.intent.created_at >= task.events("timer.started")[0].facts.until
