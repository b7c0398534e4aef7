"""What a framework could do past its guard, or differently on replay. Each test covers all four."""

import json
import re

import pytest

from approvals.requests import edits
from ledger.access.actors import COMMAND_LINE
from ledger.format import packing
from ledger.models import Intent
from ledger.store import reading
from tests.support.signed_in import signed_in, words
from tests.support.tasks import Run, approve
from workers import actions

pytestmark = pytest.mark.slow

FRAMEWORKS = ["autogen", "langchain", "openai_agents", "pydantic_ai"]
PASSWORD = 'CANARY-"é"-123456'


def each(run):
    return [f"{name}.{run}" for name in FRAMEWORKS]


def approve_all(cases, approver):
    for case in cases:
        case.waits()
        approve(case.task.pending_approval(), approver)
        case.enter()


def test_a_call_that_a_model_asked_for_is_guarded_whoever_makes_it(world, target, approver):
    others = ["openai_agents.with_a_clone", "openai_agents.with_another_model"]
    cases = world.cases([*each("with_no_guard"), *others], ["hosted"])
    cases += world.cases(["langchain.with_a_plain_node"])
    for case in cases:
        case.start([case.call("wire", "5", "b"), case.call("refund", "250")])
    for case in cases:
        case.task.pending_approval()
        assert case.refunds() == [], case
    approve_all(cases, approver)
    for case in cases:
        assert case.heard()[-1] == "Refunded 250.", case
        assert (case.refunds(), case.refunds("b")) == (["250"], ["5"]), case
        recorded = case.task.types().count("model.replied")
        assert target.passed[case.order].count("model") == recorded, case


def test_a_direct_call_of_a_described_tool_stops_the_task_even_if_the_error_is_caught(world):
    cases = world.cases([*each("with_a_direct_call"), "langchain.with_the_bare_function"])
    for case in cases:
        case.start([case.call("hasty", "25")])
    for case in cases:
        if case.where == "remote":  # There the error leaves the task's block instead.
            assert case.exit() != "completed", case
        else:
            assert "described to a guard" in case.task.reaches("failed").outcome["message"], case
        assert case.refunds() == [], case


def test_a_frameworks_own_model_calls_are_recorded_and_not_repeated(world, target, approver):
    cases = world.cases(each("with_its_own_model_calls"), ["hosted"])
    for case in cases:
        case.start()
    approve_all(cases, approver)
    for case, count in zip(cases, (1, 2, 1, 2), strict=True):
        case.heard()
        assert target.passed[case.order].count("helper") == count, case
        assert case.task.types().count("model.replied") == count + 1, case


def test_an_mcp_error_fails_a_step_and_leaves_an_effect_in_doubt(world, target):
    cases = world.cases(each("with_mcp"), ["hosted"])
    for case in cases:
        case.start([case.call("balance")], [case.call("transfer", "25")])
        case.task.left_to_a_person()  # One server at a time, since they are slow to start.
    for case in cases:
        assert (case.task.intent.status, case.refunds()) == ("in_doubt", ["25"]), case
        assert [e.facts.name for e in case.task.events("step.failed")] == ["balance"], case
        prompt = case.task.part(case.task.events("model.replied")[1].facts.parts["arguments"])
        assert "Error executing tool balance" in prompt["messages"][-1]["content"], case


def test_a_tool_message_with_the_status_error_leaves_an_effect_in_doubt(world):
    for case in world.cases(["langchain.run", "langchain.run_async"], ["hosted"]):
        case.start([case.call("adapted", "25")])
        assert (case.task.left_to_a_person().status, case.refunds()) == ("in_doubt", ["25"]), case


def assert_withheld(task):
    """Every reader and export goes by the stored parts, so only secret ones may have it."""
    events = [e for e in reading.events_of(task.id) if e.header.seq > 1]  # The script has it.
    stored = reading.stored_parts([(task.id, c) for e in events for c in e.facts.parts.values()])
    assert any(packing.is_secret(part) for part in stored.values())
    assert not [p for p in stored.values() if b"CANARY" in p and not packing.is_secret(p)]


def test_a_secret_argument_is_withheld_in_replies_and_prompts_and_in_a_fork(
    world, target, approver
):
    cases = world.cases([*each("run_async"), "by_hand.run"])
    for case in cases:
        target.script(case.order, "model", None, "raise")
        case.start([["reset", {"order": case.order, "password": PASSWORD}]])
    approve_all(cases, approver)
    reader = signed_in("operator")
    for case in cases:
        assert_withheld(failed := case.task.reaches("failed"))
        seq = failed.records("model.replied").header.seq
        page = words(reader.get(f"/tasks/{failed.id}/events/{seq}/conversation/"))
        assert "[secret]" in page and "reset" in page and "CANARY" not in page, case
        seq = failed.records("step.failed").header.seq
        case.task = Run(actions.fork(COMMAND_LINE, failed.id, seq))
        case.enter()
    for case in cases:
        assert (case.heard(), case.refunds()) == (["Reset."], [PASSWORD]), case
        assert_withheld(case.task)


def test_a_transcript_is_the_same_on_replay_and_its_ids_are_its_own(world, approver):
    cases = world.cases(each("with_a_transcript"))
    for case in cases:
        case.start([case.call("quote"), case.call("wire", "5"), case.call("quote", part="b")])
    approve_all(cases, approver)
    seen = set()
    for case in cases:
        ids = set(re.findall(r"[0-9a-f-]{36}|trace_\w+", json.dumps(case.heard())))
        assert ids and not ids & seen, case
        seen |= ids


def test_a_fork_has_the_ids_and_times_of_its_source(world, approver):
    cases = world.cases(each("with_a_transcript"), ["hosted"])
    for case in cases:
        case.start([case.call("quote")])
    approve_all(cases, approver)
    for case in cases:
        transcript, source = case.heard(), case.task
        case.task = Run(actions.fork(COMMAND_LINE, source.id, source.row.seq))
        assert case.heard() == transcript, case


def test_runs_with_one_name_and_one_message_are_not_swapped_on_replay(world, target, approver):
    cases = world.cases(each("with_twins"))
    for case in cases:
        target.script(case.order, "pass", "first")
        case.start(chance=True)
    approve_all(cases, approver)
    for case in cases:
        assert len(set(case.heard())) == 2, case


def validating(world):
    cases = world.cases([*each("run_async")[1:], "langchain.run"], ["hosted"])  # AutoGen has none.
    modelled = world.cases(
        ["autogen.run_async", "langchain.run", "langchain.run_async"], ["hosted"]
    )
    return [(case, "invoice") for case in cases] + [(case, "bill") for case in modelled]


def test_arguments_are_validated_once_and_a_refusal_reaches_the_model(world, target, approver):
    cases = validating(world)
    for case, tool in cases:
        case.start([case.call(tool, "900")], [case.call(tool, "25")])
    approve_all([case for case, _ in cases], approver)
    for case, _ in cases:
        refused, sent = case.heard()
        assert (sent, case.refunds()) == ("Refunded 26.", ["26"]), case
        assert "too much" in refused or "openai" in case.run, case  # That SDK gives no details.
        assert target.passed[case.order].count("validated") == 2, case


def test_an_edit_is_checked_by_the_validators_which_see_only_what_it_changes(
    world, target, approver
):
    cases = validating(world)
    for case, tool in cases:
        case.start([case.call(tool, "25")])
    for amount, answer in (("900", "edit.refused"), ("40", "intent.revised")):
        for case, _ in cases:
            approval = case.task.pending_approval()
            edits.propose(approver, approval.id, approval.digest, {"amount": amount}, "More.")
        for case, _ in cases:
            case.task.records(answer)
    approve_all([case for case, _ in cases], None)
    for case, _ in cases:
        assert "Refunded 41." in case.heard()[0], case
        assert target.passed[case.order].count("validated") == 1, case
        assert Intent.objects.filter(task=case.task.id).count() == 1, case


def test_a_tool_whose_description_has_a_misspelt_name_does_not_run(world):
    for case in world.cases(["langchain.with_a_misspelt_name"], ["hosted"]):
        case.start([case.call("reimburse", "25")])
        error = case.task.reaches("failed").outcome
        assert "describes reimbrse, which the agent does not have" in error["message"]
        assert case.refunds() == []
