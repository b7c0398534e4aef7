"""One suite for all four frameworks, with the real libraries and a scripted model.

Effects are counted at the target.
"""

import json
import os
import signal
from decimal import Decimal

import pytest

from approvals.requests import edits, votes
from ledger.access.actors import COMMAND_LINE
from ledger.models import Definition, Intent
from tests.support.signed_in import signed_in, words
from tests.support.tasks import approve
from workers import actions

pytestmark = pytest.mark.slow

FRAMEWORKS = ["autogen", "langchain", "openai_agents", "pydantic_ai"]
ASYNC = [f"{name}.run_async" for name in FRAMEWORKS]
MAIN = [*ASYNC, "langchain.run"]
OTHERS = [
    "autogen.run_team",
    "langchain.run_graph",
    "langchain.run_streamed",
    "openai_agents.run",
    "pydantic_ai.run",
]


def test_sigkill_right_after_the_effect_gives_one_effect(world, target):
    cases = world.cases(MAIN)
    for case in cases:
        hold = target.hold(case.order, "after_effect")
        case.start([case.call("quote")], [case.call("refund", "25")], held=True)
        os.kill(hold.pid, signal.SIGKILL)
    for case in cases:
        case.task.records("attempt.doubted")
        case.enter()
    for case in cases:
        assert case.heard()[1:] == ["Refunded 25."], case
        assert case.refunds() == ["25"], case
        passed = target.passed[case.order]
        assert (passed.count("model"), passed.count("quote")) == (3, 1), case


def test_of_two_parallel_calls_one_waits_for_approval_and_each_runs_once(world, approver):
    cases = world.cases(MAIN + OTHERS)
    for case in cases:
        case.start([case.call("refund", "250"), case.call("refund", "25", "b")])
    for case in cases:
        case.waits()
        approval = case.task.pending_approval()
        assert (case.refunds(), case.refunds("b")) == ([], ["25"]), case
        approve(approval, approver)
        case.enter()
    for case in cases:
        assert case.heard() == ["Refunded 250.", "Refunded 25."], case
        assert (case.refunds(), case.refunds("b")) == (["250"], ["25"]), case
        assert case.task.types().count("task.claimed") == 2, case


def test_the_model_hears_of_a_rejection_and_of_an_edit_which_is_what_runs(world, approver):
    cases = world.cases(ASYNC)
    for case in cases:
        case.start([case.call("refund", "900")], [case.call("refund", "250")], id="call_0")
    for case in cases:
        case.waits()
        approval = case.task.pending_approval()
        votes.reject(approver, approval.id, approval.digest, "Far too much.")
        case.enter()
    for case in cases:
        case.waits()
        approval = case.task.pending_approval()
        edits.propose(approver, approval.id, approval.digest, {"amount": "120"}, "Less postage.")
        case.enter()
    for case in cases:
        case.waits()
        approve(case.task.pending_approval())
        case.enter()
    for case in cases:
        rejected, edited = case.heard()
        assert "rejected" in rejected and "Far too much." in rejected, case
        assert "Refunded 120." in edited and "An approver changed" in edited, case
        assert case.refunds() == ["120"], case


def test_a_tool_that_runs_past_its_timeout_is_in_doubt(world, target):
    cases = world.cases(ASYNC)
    holds = [target.hold(case.order, "after_effect") for case in cases]
    for case, hold in zip(cases, holds, strict=True):
        case.start([case.call("hasty", "25")], held=True)
        assert hold.pid
    for case in cases:
        assert case.task.records("attempt.doubted").facts.cause == "timeout", case
        assert (case.task.intent.status, case.task.intent.next) == ("in_doubt", "person"), case
        assert (target.passed[case.order].count("model"), case.refunds()) == (1, ["25"]), case
    for hold in holds:
        hold.release()


def test_an_undescribed_tool_that_raises_waits_for_a_person_unknown_to_the_model(world, target):
    cases = world.cases(MAIN, ["hosted"]) + world.cases(ASYNC, ["remote"])
    cases += world.cases(["autogen.with_a_workbench"], ["hosted"])
    for case in cases:
        target.script(case.order, "after_effect", "raise")
        case.start([case.call("wire", "25")])
    for case in cases:
        case.waits()
        intent = case.task.left_to_a_person()
        assert target.passed[case.order].count("model") == 1, case
        assert Definition.objects.get(version=intent.version).name == "wire", case
        actions.resolve(COMMAND_LINE, intent.id, 1, "happened", "In the books.", "It went.")
        case.enter()
    for case in cases:
        assert (case.heard(), case.refunds()) == (["It went."], ["25"]), case


def test_bad_arguments_and_refusals_reach_the_model_and_injected_arguments_the_tool(world):
    cases = world.cases(MAIN, ["hosted"])
    for case in cases:
        case.start([case.call("refund", "plenty"), case.call("closed"), case.call("whoami")])
    for case in cases:
        _, refused, injected = sorted(case.heard(), key=lambda t: (" by call_" in t, "card" in t))
        assert refused == "This call had no effect. The card is closed.", case
        assert injected.startswith(f"{case.order} by call_"), case
        intents = Intent.objects.filter(task=case.task.id).order_by("tool")
        assert [intent.tool for intent in intents] == ["closed", "whoami"], case
        assert case.task.part(intents[1].arguments) == {"order": case.order}, case


def test_each_intent_links_to_its_reply_and_the_prompt_reads_as_a_conversation(world):
    cases, reader = world.cases(ASYNC, ["hosted"]), signed_in("operator")
    for case in cases:
        case.start([case.call("refund", "25")], [case.call("quote"), case.call("wire", "5", "b")])
    for case in cases:
        case.heard()
        task = case.task
        replies, intents = task.events("model.replied"), task.events("intent.created")
        assert [i.header.ref for i in intents] == [r.header.seq for r in replies[:2]], case
        spent = {(r.facts.input_tokens, r.facts.output_tokens, r.facts.cost_nanos) for r in replies}
        assert spent == {(200, 50, 300_000)}, case
        assert task.part(task.intent.arguments)["amount"] == Decimal(5), case
        page = words(reader.get(f"/tasks/{task.id}/events/{replies[1].header.seq}/conversation/"))
        for said in ("Be brief.", "refund", "Refunded 25.", "wire"):
            assert said in page, case
        assert "tool_calls" not in page and "tool_call_id" not in page, case


def test_an_agent_that_another_calls_or_hands_off_to_is_guarded_too(world, approver):
    asking = {
        "autogen.run_async": ("expert", "task"),
        "langchain.run": ("delegate", "said"),
        "openai_agents.run_async": ("ask", "input"),
        "pydantic_ai.run_async": ("delegate", "said"),
    }
    cases = world.cases(asking)
    for case in cases:
        tool, argument = asking[case.run]
        case.start([[tool, {argument: case.script([case.call("refund", "250")])}]])
    cases += [handed := world.cases(["openai_agents.run_async"], ["hosted"])[0]]
    handed.start([["transfer_to_billing", {}]], [handed.call("refund", "250")])
    for case in cases:
        case.waits()
        approve(case.task.pending_approval(), approver)
        case.enter()
    for case in cases:
        assert "Refunded 250." in case.heard()[-1], case
        assert case.refunds() == ["250"], case


def test_a_function_that_is_already_a_tool_keeps_its_own_options(world, approver):
    cases = world.cases([run for run in ASYNC if "openai" not in run], ["hosted"])
    for case in cases:
        case.start([case.call("native", "25")])
    for case in cases:
        approval = case.task.pending_approval()
        votes.reject(approver, approval.id, approval.digest, "Not today.")
    for case in cases:
        assert "Not today." in case.heard()[0], case
        assert case.task.types().count("intent.created") == 1, case


def test_a_failed_task_is_retried_without_repeating_its_effect(world, target):
    cases = world.cases(ASYNC, ["remote"])
    for case in cases:
        target.script(case.order, "model", None, "raise")
        case.start([case.call("wire", "25")])
    for case in cases:
        assert case.exit() == "StepFailed", case
        actions.retry(COMMAND_LINE, case.task.id)
        case.enter()
    for case in cases:
        assert (case.heard(), case.refunds()) == (["Refunded 25."], ["25"]), case


def test_what_is_particular_to_one_framework(world):
    runs = ["langchain.with_a_second_try", "openai_agents.run_async", "pydantic_ai.run_async"]
    again, handmade, picky = world.cases(runs, ["hosted"])
    again.start([again.call("wire", "25")])
    handmade.start([handmade.call("handmade", "25")])
    picky.start([["picky", {}]])
    for case in (again, handmade):
        assert (case.heard(), case.refunds()) == (["Refunded 25."], ["25"]), case
        assert case.task.types().count("intent.created") == 1
    assert picky.heard() == ["Spell it out."]


def test_what_cannot_be_guarded_is_refused_before_any_effect(world):
    refusals = {
        "autogen.with_a_code_executor": "would run its code again",
        "autogen.with_unguarded_tools": "guards no tools",
        "langchain.with_hosted_tool": 'guard.step("web_search")',
        "langchain.with_no_reply": "No recorded reply asked for this call of wire",
        "openai_agents.with_a_conversation": "With conversation_id",
        "openai_agents.with_hosted_tool": 'guard.step("web_search")',
        "pydantic_ai.with_hosted_tool": 'guard.step("web_search")',
    }
    cases = world.cases(refusals, ["hosted"])
    for case in cases:
        case.start([case.call("wire", "25")])
    for case in cases:
        assert refusals[case.run] in case.task.reaches("failed").outcome["message"], case
        assert case.refunds() == [], case


def test_the_example_in_each_manual_waits_for_approval_and_then_refunds(world, approver):
    pages = [f"docs/frameworks/{name.replace('_', '-')}.md" for name in FRAMEWORKS]
    cases = world.cases(pages, ["remote"])
    for case in cases:
        case.said = "Order 1042 never came."
        case.enter()
    for case in cases:
        case.waits()
        approve(case.task.pending_approval(), approver)
        case.enter()
        assert (case.exit(), case.task.result()) == ("completed", "That is done."), case
        assert case.task.types().count("model.replied") == 3, case
        assert case.task.part(case.task.intent.result) == "Refunded 180.00 for order 1042.", case


def test_nothing_is_sent_to_a_tracing_service(world, target, traces):
    """It also answers for every test before it."""
    for case in (cases := world.cases(ASYNC, ["hosted"])):
        case.start([case.call("quote")])
    for case in cases:
        case.heard()
    assert (traces.heard, target.passed["elsewhere"]) == ([], [])
    [asked_for] = world.cases(["openai_agents.with_tracing"], ["remote"])
    asked_for.start()
    asked_for.heard()
    assert json.loads(traces.heard[0])["data"]
