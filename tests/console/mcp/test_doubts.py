"""Upstreams and workers that fail in the middle of a call."""

import os
import signal
import subprocess

import psutil
import pytest

from ledger.access.actors import COMMAND_LINE
from ledger.models import Task
from tests.console.mcp.support import API_KEY, SHOP, TOOLS, Served, shop_entry, start_worker
from tests.support.processes import PROJECT, is_running
from tests.support.servers import listens
from tests.support.tasks import actor
from tests.support.waiting import free_port, until
from workers import actions

pytestmark = pytest.mark.slow


def assert_in_doubt(answer):
    assert answer.is_error and answer.status == "in_doubt", answer
    assert "may or may not" in answer.text and "Do not try to do this another way" in answer.text


def test_an_error_after_the_effect_is_in_doubt_until_a_person_decides(
    served, caller, target, order, paid
):
    target.script(order, "after", "raise")
    answer = caller.call("refund", order=order, amount=5)
    assert_in_doubt(answer)
    assert "The printer is out of paper. Our key is [secret]." in answer.text
    intent = answer.task.left_to_a_person()
    assert API_KEY not in f"{answer.task.part(intent.error)}{served.worker.output}"

    # Neither moving on nor asking for a repeat sends it again.
    caller.call("refund", order=order, amount=6)
    assert_in_doubt(
        caller.call("refund", order=order, amount=5, counterfoil_repeat=str(answer.task.id))
    )
    actions.resolve(actor("operator"), intent.id, 1, "happened", "Booked.", {"result": "re_1"})
    done = caller.outcome("refund", order=order, amount=5)
    assert done.result["structuredContent"] == {"result": "re_1"} and paid() == [5, 6]


def test_an_error_that_the_file_calls_a_refusal_is_no_doubt(caller, target, order, paid):
    target.script(order, "before", "refuse")
    answer = caller.call("refund", order=order, amount=5)
    assert answer.status == "not_done" and "The card has been closed." in answer.text
    assert answer.task.intent.status == "failed" and paid() == []


def test_an_upstream_killed_after_the_effect_is_started_again_and_leaves_nothing(
    served, caller, target, order, paid
):
    daemon = psutil.Process(int(caller.call("start_daemon").text))
    hold = target.hold(order, "after")
    call = caller.in_background("refund", order=order, amount=5)
    os.kill(hold.pid, signal.SIGKILL)
    assert_in_doubt(call.result())
    assert not is_running(daemon)
    assert_in_doubt(caller.call("refund", order=order, amount=5))
    assert caller.call("find_refund", order=order).text == f"Refunded 5 of {order}"
    assert paid() == [5] and served.status().pid != hold.pid


@pytest.mark.parametrize("point", ["before", "after"])
def test_a_readback_settles_a_call_whose_upstream_was_killed(caller, target, order, paid, point):
    hold = target.hold(order, point)
    call = caller.in_background("refund_checked", order=order, amount=5)
    os.kill(hold.pid, signal.SIGKILL)
    call.result()
    done = caller.outcome("refund_checked", order=order, amount=5)
    assert not done.is_error and paid() == [5]
    assert done.text.startswith("re_1" if point == "before" else f"Refunded 5 of {order}")


def test_a_read_is_made_again_if_its_upstream_dies(caller, target, order):
    hold = target.hold(order, "find")
    call = caller.in_background("find_refund", order=order)
    os.kill(hold.pid, signal.SIGKILL)
    assert call.result().text == f"Nothing for {order}"


def test_a_timeout_ends_the_upstream_so_that_it_cannot_act_later(caller, target, order, paid):
    hold = target.hold(order, "before")
    call = caller.in_background("refund_checked", order=order, amount=5)
    hung = psutil.Process(hold.pid)
    doubted = call.result().task.records("attempt.doubted")
    assert doubted.facts.stopped and not is_running(hung)
    hold.release()
    assert not caller.outcome("refund_checked", order=order, amount=5).is_error
    assert paid() == [5]


def test_killing_the_task_ends_the_upstream(served, caller, target, order, paid):
    hold = target.hold(order, "before")
    call = caller.in_background("refund", order=order, amount=5)
    hung = psutil.Process(hold.pid)
    [task] = Task.objects.filter(starter=caller.account.actor_id)
    actions.kill(COMMAND_LINE, task.id, "It hangs.")
    assert_in_doubt(call.result())
    until(lambda: not is_running(hung), "the upstream to end")
    hold.release()
    assert caller.outcome("find_refund", order=order).text == f"Nothing for {order}"


def test_a_worker_killed_after_the_effect_takes_its_upstream_along_and_nothing_is_repeated(
    commands, web, watchdog, target, tmp_path, order, paid
):
    served = Served(web, shop_entry(target))
    worker, caller = start_worker(commands, tmp_path, served), served.caller()
    holds = [target.hold(order, "after") for _ in range(2)]
    checked = caller.in_background("refund_checked", order=order, amount=5)
    upstream = psutil.Process(holds[0].pid)
    plain = caller.in_background("refund", order=order, amount=6)
    assert holds[1].pid
    worker.stop(signal.SIGKILL)
    until(lambda: not is_running(upstream), "the upstream to end")
    assert_in_doubt(plain.result())
    checked.result()
    refused = caller.call("refund", order=order, amount=7)
    assert refused.status == "not_done" and "No worker is running" in refused.text

    start_worker(commands, tmp_path, served)
    assert caller.outcome("refund_checked", order=order, amount=5).text.startswith("Refunded 5")
    assert_in_doubt(caller.call("refund", order=order, amount=6))
    assert paid() == [5, 6]


def test_an_http_upstream_gets_its_header_and_is_found_again(
    commands, web, watchdog, target, tmp_path, order, paid, request
):
    port = free_port()

    def start():
        env = os.environ | {"TEST_TARGET": target.url, "TEST_API_KEY": API_KEY}
        server = subprocess.Popen([*SHOP, str(port)], cwd=PROJECT, env=env)
        request.addfinalizer(lambda: (server.kill(), server.wait()))
        until(lambda: listens(port), "the upstream")
        return server

    entry = {"url": f"http://127.0.0.1:{port}/mcp", "counterfoil": {"hold": 0.3, "tools": TOOLS}}
    good = Served(web, entry | {"headers": {"Authorization": "Bearer ${SHOP_KEY}"}})
    bad = Served(web, entry | {"headers": {"Authorization": "Bearer an-old-key"}})
    server = start()
    worker, caller = start_worker(commands, tmp_path, good, bad), good.caller()
    assert "401" in bad.status("down").detail
    assert "has not started" in bad.caller().call("refund", order=order, amount=1).text
    assert caller.call("refund", order=order, amount=1).text == "re_1"

    hold = target.hold(order, "after")
    call = caller.in_background("refund", order=order, amount=2)
    os.kill(hold.pid, signal.SIGKILL)
    assert_in_doubt(call.result())
    server.wait()
    unsent = caller.outcome("refund", order=order, amount=3)
    assert unsent.status == "not_done" and "not available" in unsent.text
    start()
    good.status("ready")
    assert caller.outcome("refund", order=order, amount=3).text == "re_3"
    target.script(order, "after", "not_found")  # Its HTTP status is 404, but the tool has run.
    assert_in_doubt(caller.call("refund", order=order, amount=4))
    assert paid() == [1, 2, 3, 4]
    assert API_KEY not in worker.output and "an-old-key" not in worker.output
