"""Calls through the gateway with the official Python client, and the rule for repeats."""

import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import urlsplit

import httpx
import pytest
from mcp import MCPError

from approvals.requests import edits, votes
from approvals.stops import emergency
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.erasure import requests as erasure
from ledger.errors import Forbidden, Invalid
from ledger.models import Task
from ledger.store import clock
from ledger.viewing import descriptions
from tests.console.mcp.support import API_KEY
from tests.support.tasks import Run, account, actor, approve
from tests.support.waiting import until
from workers import actions
from workers.gateway import repeats
from workers.gateway.progress import Progress


def tasks_of(caller):
    return Task.objects.filter(starter=caller.account.actor_id).order_by("created_at")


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


def test_the_same_call_again_gets_the_first_result_and_can_be_repeated_on_purpose(
    caller, order, paid
):
    first = caller.call("refund", order=order, amount=5)
    again = caller.call("refund", amount=5.0, note="none", order=order)
    assert (again.status, again.is_error, again.task.id) == ("repeated", False, first.task.id)
    assert again.text.startswith("re_1\n") and "nothing was done again" in again.text
    assert f'"counterfoil_repeat": "{first.task.id}"' in again.text and paid() == [5]
    assert "counterfoil_repeat" in caller.tools()["refund"].input_schema["properties"]

    on_purpose = {"order": order, "amount": 5, "counterfoil_repeat": str(first.task.id)}
    assert caller.call("refund", **on_purpose).text == "re_2"
    # That call can be issued again too, and a value that a model made up means nothing.
    assert caller.call("refund", **on_purpose).status == "repeated"
    assert caller.call("refund", **on_purpose | {"counterfoil_repeat": "yes"}).status == "repeated"
    assert paid() == [5, 5]


def test_after_another_effect_the_same_arguments_are_a_new_call(caller, order, paid):
    for amount in (1, 2, 1, 2, 1):
        assert caller.call("refund", order=order, amount=amount).status == "done"
    assert paid() == [1, 2, 1, 2, 1]


def test_neither_a_read_nor_a_refused_call_is_moving_on(caller, target, order, paid):
    caller.call("refund", order=order, amount=1)
    caller.call("find_refund", order=order)
    target.script(order, "before", "refuse")
    assert caller.call("refund", order=order, amount=2).status == "not_done"
    assert caller.call("refund", order=order, amount=1).status == "repeated"
    assert caller.call("refund", order=order, amount=2).status == "done"
    assert paid() == [1, 2]


def test_a_repeat_is_judged_by_when_it_was_asked(caller, order):
    done = Progress.of(caller.call("refund", order=order, amount=1).task.id)
    who, then = repeats.Caller(caller.account.actor_id, None), clock.now()
    assert not repeats.is_repeat(done, who, then + timedelta(seconds=601), 600, None)
    caller.call("refund", order=order, amount=2)
    assert repeats.is_repeat(done, who, then, 600, None)
    assert not repeats.is_repeat(done, who, clock.now(), 600, None)


def test_reads_are_always_fresh_and_their_errors_pass_through(caller, target, order):
    assert caller.call("find_refund", order=order).text == f"Nothing for {order}"
    target.refund(order, 7, order)
    assert caller.call("find_refund", order=order).text == f"Refunded 7 of {order}"
    target.script(order, "find", "raise")
    failed = caller.call("find_refund", order=order)
    assert failed.is_error and "No such order." in failed.text and "DOUBT" not in failed.text


def test_equal_calls_at_once_act_once_for_each_caller(served, target, order, paid):
    one, other = served.caller(), served.caller()
    holds = [target.hold(order, "after") for _ in range(2)]
    calls = [each.in_background("refund", order=order, amount=5) for each in (one, other) * 3]
    for hold in holds:
        assert hold.pid
    for hold in holds:
        hold.release()
    answers = [call.result() for call in calls]
    assert len({answer.task.id for answer in answers[::2]}) == 1
    assert len({answer.task.id for answer in answers}) == 2
    assert paid() == [5, 5] and not any(answer.is_error for answer in answers)


def test_a_business_key_holds_across_callers(served, order, paid):
    with ThreadPoolExecutor() as pool:
        callers = [served.caller(), served.caller()]
        answers = list(pool.map(lambda c: c.outcome("refund_once", order=order, amount=5), callers))
    assert paid() == [5] and [a.text.partition("\n")[0] for a in answers] == ["re_1", "re_1"]
    assert sum("may be done only once" in answer.text for answer in answers) == 1
    other = callers[0].call("refund_once", order=order, amount=6)
    assert other.status == "not_done" and "with other arguments" in other.text and paid() == [5]


def test_a_dropped_reply_is_given_to_the_next_request(caller, target, order, paid):
    hold, address = target.hold(order, "after"), urlsplit(caller.url)
    params = {"name": "refund", "arguments": {"order": order, "amount": 5}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    request = httpx.Request("POST", caller.url, json=body, headers=caller.headers)
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(f"POST {address.path} HTTP/1.1\r\n{head}\r\n".encode() + request.content)
        assert hold.pid
    hold.release()
    assert Run(tasks_of(caller).get().id).records("gateway.answered").facts.answer == "lost"
    again = caller.call("refund", order=order, amount=5)
    assert again.text.startswith("re_1\n") and "nothing was done again" in again.text
    assert paid() == [5]


def approved_unheard(caller, order, *amounts):
    """Make the calls, and then approve each in turn. The caller hears only that they wait."""
    tasks = [caller.call("refund", order=order, amount=amount).task for amount in amounts]
    for task in tasks:
        approve(task.pending_approval())
        task.result()
    return tasks


def test_x_y_x_with_the_first_answer_unheard_neither_acts_again_nor_passes_for_success(
    caller, gated, order, paid
):
    [first] = approved_unheard(caller, order, 500)
    caller.call("refund", order=order, amount=1)
    for _ in range(2):
        answer = caller.call("refund", order=order, amount=500)
        assert answer.is_error and answer.status == "done_earlier" and paid() == [500, 1]
        assert answer.text.startswith("DONE EARLIER") and answer.text.endswith("\nre_1")
    assert f'"counterfoil_repeat": "{first.id}"' in answer.text
    again = caller.call("refund", order=order, amount=500, counterfoil_repeat=str(first.id))
    approve(again.task.pending_approval())
    again.task.result()
    assert paid() == [500, 1, 500]


def test_calls_that_waited_together_each_succeed_and_an_overtaken_one_only_once(
    caller, gated, order, paid
):
    approved_unheard(caller, order, 500, 600)
    said = [caller.call("refund", order=order, amount=n).status for n in (500, 600, 500, 600)]
    assert said == ["done", "done", "done_earlier", "repeated"] and paid() == [500, 600]


def test_a_success_that_went_unheard_for_long_is_outdated(caller, gated, order):
    [task] = approved_unheard(caller, order, 500)
    done, who = Progress.of(task.id), repeats.Caller(caller.account.actor_id, None)
    tomorrow = clock.now() + timedelta(days=1)
    assert not repeats.is_outdated(done, who, clock.now(), 600)
    assert repeats.is_repeat(done, who, tomorrow, 600, None)
    assert repeats.is_outdated(done, who, tomorrow, 600)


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


def test_an_erased_call_is_still_not_repeated(caller, order, paid):
    task = caller.call("refund", order=order, amount=5).task
    task.result()
    erasure.erase(COMMAND_LINE, "Asked.", erasure.preview(COMMAND_LINE, task.id).digest, task.id)
    until(lambda: "erased" in caller.call("refund", order=order, amount=5).text, "the erasure")
    assert paid() == [5]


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


def test_an_equal_call_is_sent_again_once_the_first_is_reversed(served, order, paid):
    caller = served.caller()
    first = caller.call("refund", order=order, amount=5)
    caller.call("refund", order=order, amount=5)
    assert paid() == [5]
    actions.reverse(COMMAND_LINE, first.task.intent.id, "It bounced.")
    assert (caller.call("refund", order=order, amount=5).status, paid()) == ("done", [5, 5])
