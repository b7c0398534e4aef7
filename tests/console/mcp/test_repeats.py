"""The gateway's rule for repeats: when an equal call gets the first result, and when it is new."""

import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import urlsplit

import httpx
import pytest

from console.mcp import answers
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.erasure import requests as erasure
from ledger.store import clock
from tests.console.mcp.support import tasks_of
from tests.support.tasks import Run, approve
from tests.support.waiting import until
from workers import actions
from workers.gateway import repeats
from workers.gateway.calls import Gateway
from workers.gateway.progress import Progress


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


def hang_up(caller, target, tool, order):
    """Make a call of 5, and close the connection just after its effect. Returns the call's hold."""
    hold, address = target.hold(order, "after"), urlsplit(caller.url)
    params = {"name": tool, "arguments": {"order": order, "amount": 5}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    request = httpx.Request("POST", caller.url, json=body, headers=caller.headers)
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(f"POST {address.path} HTTP/1.1\r\n{head}\r\n".encode() + request.content)
        assert hold.pid
    return hold


def wait_until_lost(caller):
    assert Run(tasks_of(caller).first().id).records("gateway.answered").facts.answer == "lost"


def test_a_dropped_reply_is_given_to_the_next_request(caller, target, order, paid):
    hang_up(caller, target, "refund", order).release()
    wait_until_lost(caller)
    again = caller.call("refund", order=order, amount=5)
    assert again.text.startswith("re_1\n") and "nothing was done again" in again.text
    assert paid() == [5]


@pytest.mark.parametrize(
    ("tool", "status", "sent"), [("refund", "done_earlier", [5]), ("set_amount", "done", [5, 5])]
)
def test_x_y_x_with_the_first_answer_lost_sends_x_again_only_if_that_is_harmless(
    caller, target, order, paid, tool, status, sent
):
    """The client gives up on x, and sends y while x is still running. Then y ends last."""
    x, y = hang_up(caller, target, tool, order), target.hold(f"{order}-y", "before")
    second = caller.in_background(tool, order=f"{order}-y", amount=1)
    assert y.pid
    x.release()
    wait_until_lost(caller)
    y.release()
    assert second.result().status == "done"
    assert caller.call(tool, order=order, amount=5).status == status and paid() == sent


@pytest.mark.parametrize("x_has_ended", [True, False])
@pytest.mark.parametrize(
    ("tool", "status", "sent"),
    [("refund", "done_earlier", [5, 1]), ("set_amount", "done", [5, 1, 5])],
)
def test_x_y_x_is_not_taken_for_done_because_the_upstream_was_slow_to_answer_x(
    caller, target, order, paid, tool, status, sent, x_has_ended
):
    """x has its effect before y does, but the upstream answers y first."""
    x = hang_up(caller, target, tool, order)
    assert caller.call(tool, order=order, amount=1).status == "done"
    if x_has_ended:
        x.release()
        wait_until_lost(caller)
        assert caller.call(tool, order=order, amount=5).status == status
    else:
        gateway = Gateway.open(actor_for(caller.account), urlsplit(caller.url).path.split("/")[-1])
        call, _ = gateway.call(tool, {"order": order, "amount": 5})
        x.release()
        Run(call.task).result()
        answer = answers.result(call, Progress.of(call.task), str)
        assert answer["_meta"]["counterfoil/status"] == status
    assert paid() == sent


def test_an_idempotent_call_is_not_sent_again_when_the_caller_was_told_to_ask(
    served, caller, policy, order, paid
):
    policy(served.ask_rule("set_amount"))
    first = caller.call("set_amount", order=order, amount=500).task
    approve(first.pending_approval())
    first.result()
    caller.call("set_amount", order=order, amount=1)
    assert caller.call("set_amount", order=order, amount=500).status == "done_earlier"
    assert paid() == [500, 1]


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


def test_an_erased_call_is_still_not_repeated(caller, order, paid):
    task = caller.call("refund", order=order, amount=5).task
    task.result()
    erasure.erase(COMMAND_LINE, "Asked.", erasure.preview(COMMAND_LINE, task.id).digest, task.id)
    until(lambda: "erased" in caller.call("refund", order=order, amount=5).text, "the erasure")
    assert paid() == [5]


def test_an_equal_call_is_sent_again_once_the_first_is_reversed(served, order, paid):
    caller = served.caller()
    first = caller.call("refund", order=order, amount=5)
    caller.call("refund", order=order, amount=5)
    assert paid() == [5]
    actions.reverse(COMMAND_LINE, first.task.intent.id, "It bounced.")
    assert (caller.call("refund", order=order, amount=5).status, paid()) == ("done", [5, 5])
