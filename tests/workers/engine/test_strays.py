"""A sender has stopped only when its threads and subprocesses have."""

import os
import signal

import psutil
import pytest

from ledger.access.actors import COMMAND_LINE
from tests.support.processes import is_running
from tests.support.tasks import Shop
from tests.support.waiting import unique, until
from workers import actions

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def strays(lasting_commands, target, watchdog):
    shop = Shop(lasting_commands, target)
    shop.process = lasting_commands.worker("tests.workers.engine.stray_agents", 2, **shop.env)
    return shop


@pytest.mark.parametrize("stray", ["thread", "daemon"])
def test_a_stray_that_lands_is_found_and_not_repeated(strays, target, order, stray):
    held, waits = target.hold(order, "stray"), strays.process.output.count("Waiting for it")
    task = strays.start_agent("stray", order=order, stray=stray)
    assert held.pid
    until(lambda: strays.process.output.count("Waiting for it") > waits, "the worker to wait")
    assert task.intent.status == "in_flight"
    held.release()
    assert [task.result()] == target.refunds[order]
    assert len(task.intent.attempts) == 1


@pytest.mark.parametrize("stray", ["thread", "daemon"])
def test_a_stray_that_hangs_is_ended_at_the_timeout_and_needs_no_person(
    strays, target, order, stray
):
    held = target.hold(order, "stray")
    target.script(order, "tool", "refuse")
    task = strays.start_agent("stray", order=order, stray=stray, quickly=True)
    sender = psutil.Process(held.pid)
    assert task.records("attempt.doubted").facts.stopped
    assert not is_running(sender)
    held.release()
    assert [task.result()] == target.refunds[order]


def test_a_childs_death_ends_its_daemon_and_no_other_childs(strays, target):
    orders = unique("order"), unique("order")
    daemons = [target.hold(order, "stray") for order in orders]
    tools = [target.hold(order, "tool") for order in orders]
    tasks = [strays.start_agent("stray", order=order, stray="daemon") for order in orders]
    doomed, spared = (psutil.Process(daemon.pid) for daemon in daemons)
    os.kill(tools[0].pid, signal.SIGKILL)
    assert tasks[0].records("attempt.doubted").facts.stopped
    assert (is_running(doomed), is_running(spared)) == (False, True)
    for hold in daemons + tools:
        hold.release()
    for task, order in zip(tasks, orders, strict=True):
        assert [task.result()] == target.refunds[order]


def test_a_kill_ends_a_daemon(strays, target, order):
    held = target.hold(order, "stray")
    task = strays.start_agent("stray", order=order, stray="daemon")
    daemon = psutil.Process(held.pid)
    actions.kill(COMMAND_LINE, task.id, "It hangs.")
    until(lambda: not is_running(daemon), "the daemon to end")
    held.release()
    assert target.refunds[order] == []
