"""Calls through the gateway with the official Python client."""

from datetime import timedelta

import psycopg
import pytest
from django.conf import settings
from mcp import MCPError

from approvals.requests import edits, votes
from approvals.stops import emergency
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.errors import Forbidden, Invalid
from ledger.store.database import query
from ledger.viewing import descriptions
from tests.console.mcp.support import API_KEY, tasks_of
from tests.support.tasks import account, actor, approve
from tests.support.waiting import until
from workers import actions


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_a_call_runs_through_the_engine_in_both_protocols(served, order, paid, mode, version):
    caller = served.caller(mode=mode)

    async def greeting(client):
        return client.protocol_version, client.instructions, client.server_capabilities

    agreed, instructions, capabilities = caller.using(greeting)
    assert agreed == version and instructions.startswith("Refunds are final.")
    assert capabilities.tools and not (capabilities.resources or capabilities.prompts)
    answer = caller.call("refund", order=order, amount=5)
    assert (answer.status, answer.text, paid()) == ("done", "re_1", [5])
    assert answer.result["structuredContent"] == {"result": "re_1"}
    assert answer.task.result() == {"outcome": "done"}
    assert answer.task.intent.tool == f"{served.name}.refund"
    [case] = descriptions.cases_of(COMMAND_LINE, [answer.task.id]).values()
    assert case.title == f"refund: order {order}, amount 5"


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ({"amount": "5"}, "amount: '5' is not of type 'integer'"),
        ({}, "'amount' is a required property"),
        ({"amount": 5, "dry_run": True}, "it takes: order, amount, note"),
    ],
)
def test_arguments_that_miss_the_schema_are_never_sent(caller, target, order, arguments, why):
    answer = caller.call("refund", order=order, **arguments)
    assert answer.is_error and answer.text.startswith("NOT DONE") and why in answer.text
    assert not target.passed[order] and not tasks_of(caller)


def test_an_unknown_tool_is_a_protocol_error(caller):
    async def call(client):
        with pytest.raises(MCPError, match="Unknown tool: nothing"):
            await client.call_tool("nothing", {})

    caller.using(call)


def test_a_call_that_needs_approval_is_pending_and_runs_once_approved(caller, gated, order, paid):
    pending = caller.call("refund", order=order, amount=500)
    request = pending.task.pending_approval()
    assert pending.is_error and pending.status == "pending" and "NOT done" in pending.text
    assert pending.url.endswith(f"/approvals/{request.id}/") and pending.url in pending.text
    assert request.expires_at - request.created_at == timedelta(days=1)
    assert caller.call("refund", order=order, amount=500).task.id == pending.task.id
    assert paid() == []

    approve(request)
    pending.task.result()
    done = caller.call("refund", order=order, amount=500)
    assert (done.status, done.is_error, paid()) == ("done", False, [500])
    assert caller.call("refund", order=order, amount=500).status == "repeated"
    told = [event.facts.answer for event in done.task.events("gateway.answered")]
    assert told == ["pending", "outcome", "repeat"]


def test_an_edit_is_checked_and_the_caller_hears_what_was_sent(caller, gated, order, paid):
    task = caller.call("refund", order=order, amount=500).task
    request = task.pending_approval()
    with pytest.raises(Invalid, match="not of type 'integer'"):
        edits.propose(actor("approver"), request.id, request.digest, {"amount": "x"}, "Less.")
    edits.propose(actor("approver"), request.id, request.digest, {"amount": 200}, "Less.")
    task.records("intent.revised")
    approve(task.pending_approval())
    done = caller.outcome("refund", order=order, amount=500)
    assert paid() == [200] and not done.is_error
    assert "An approver changed the arguments" in done.text and '"amount": 200' in done.text


def test_a_rejection_reaches_the_caller_and_a_repeat_asks_nobody(caller, gated, order, paid):
    task = caller.call("refund", order=order, amount=500).task
    request = task.pending_approval()
    votes.reject(actor("approver"), request.id, request.digest, "It was already replaced.")
    for _ in range(2):
        answer = caller.call("refund", order=order, amount=500)
        assert answer.is_error and answer.status == "not_done" and answer.task.id == task.id
        assert "It was already replaced." in answer.text
    assert "Nobody was asked again" in answer.text and paid() == []
    assert task.result()["outcome"] == "rejected"
    assert descriptions.cases_of(COMMAND_LINE, [task.id])[task.id].stage == "not done"


def test_the_person_behind_a_token_cannot_approve(served, gated, order):
    person, admin = account("approver"), actor("admin", "approver")
    callers = {
        actor_for(person).id: served.caller(issuer=admin, person=person),
        admin.id: served.caller(issuer=admin),
    }
    for barred, other in ((actor_for(person), admin), (admin, actor_for(person))):
        task = callers[barred.id].call("refund", order=order, amount=500).task
        with pytest.raises(Forbidden, match="someone else must approve"):
            approve(task.pending_approval(), barred)
        approve(task.pending_approval(), other)
        task.result()


def test_policy_covers_reads_and_an_approved_read_is_handed_over_once(
    served, caller, policy, target, order
):
    policy(served.ask_rule("find_refund", when=None))
    first = caller.call("find_refund", order=order)
    assert first.status == "pending" and not target.passed[order]
    approve(first.task.pending_approval())
    assert caller.outcome("find_refund", order=order).text.startswith(f"Nothing for {order}")
    second = caller.call("find_refund", order=order)
    assert second.status == "pending" and second.task.id != first.task.id


def test_a_cap_and_a_stop_apply(served, caller, policy, order, paid):
    cap = 'cap = { sum = "amount", per = "order", over = 10, window = "1h" }'
    policy(f'[[rule]]\nname = "cap"\ntool = "{served.name}.refund"\n{cap}\nthen = "deny"')
    caller.call("refund", order=order, amount=8)
    denied = caller.call("refund", order=order, amount=7)
    assert denied.status == "not_done" and "over the cap" in denied.text

    stop = emergency.engage(COMMAND_LINE, "Checking.", served.name, f"{served.name}.refund")
    held = caller.call("refund", order=order, amount=2)
    assert held.status == "pending" and "stopped" in held.text and paid() == [8]
    emergency.lift(COMMAND_LINE, stop)
    assert caller.outcome("refund", order=order, amount=2).status == "done" and paid() == [8, 2]


def test_killing_a_pending_call_ends_it(caller, gated, order, paid):
    task = caller.call("refund", order=order, amount=500).task
    actions.kill(COMMAND_LINE, task.id, "Not wanted.")
    assert caller.call("refund", order=order, amount=500).status == "not_done" and paid() == []


@pytest.mark.slow
def test_an_exported_call_verifies_offline(caller, commands, order, tmp_path):
    for _ in range(2):
        task = caller.call("refund", order=order, amount=5).task
    task.result()
    assert commands.run("export", tmp_path / "call.zip", "--task", task.id).returncode == 0
    key = commands.run("key").stdout.strip()
    verified = commands.run("verify", tmp_path / "call.zip", "--key", key)
    assert verified.returncode == 0, verified.stdout


def test_the_upstream_has_its_credential_and_nothing_else_does(served, caller):
    answer = caller.call("environment")
    seen = answer.result["structuredContent"]
    assert seen["TEST_API_KEY"] == "[secret]" and "COUNTERFOIL_HOME" not in seen
    assert API_KEY not in f"{answer}{answer.task.part(answer.task.intent.result)}"


def test_a_task_cannot_be_started_round_the_gateway(served):
    with pytest.raises(Invalid, match=f"/mcp/{served.name}"):
        actions.start(COMMAND_LINE, served.name, {"tool": "refund", "arguments": {}})


def test_a_new_call_and_its_outcome_are_each_announced(served, caller, order):
    channel = "counterfoil_gateway_calls"
    listeners = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND query = %(q)s"
    until(lambda: query(listeners, {"q": f"LISTEN {channel}"}), "the worker to listen")
    with psycopg.connect(settings.DATABASE_CONNINFO, autocommit=True) as listener:
        listener.execute(f"LISTEN {channel}")
        listener.execute("LISTEN counterfoil_gateway_outcomes")
        task = caller.call("refund", order=order, amount=5).task
        wanted = {served.name, str(task.id)}
        for notice in listener.notifies(timeout=30):
            wanted.discard(notice.payload)
            if not wanted:
                break
    assert not wanted
