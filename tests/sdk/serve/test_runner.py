"""What only a runner meets. The tests of workers that are marked `ON_BOTH` cover the rest."""

import json
import os
import signal
from types import SimpleNamespace
from uuid import UUID

import psutil
import pytest

from counterfoil.serve import _command
from ledger.access import tokens
from ledger.access.actors import COMMAND_LINE
from ledger.errors import StartupError
from ledger.models import Agent, Token
from tests.support.api import Api
from tests.support.processes import is_running
from tests.support.remote import service_token
from tests.support.runner_by_hand import ByHand
from tests.support.signed_in import signed_in
from tests.support.tasks import Crew, Run, Shop, approve
from tests.support.waiting import unique, until
from workers import actions
from workers.attention.items import Board
from workers.models import Process, Schedule
from workers.names import catalog, managing
from workers.schedules import ticking

pytestmark = pytest.mark.slow

SERVER = ("django", "celery", "psycopg", "msgspec", "console", "workers", "approvals", "ledger")
APP = """
import os
import counterfoil as cf
from pydantic import BaseModel

class Receipt(BaseModel):
    id: str

@cf.step
def look():
    return Receipt(id="re_1")

if os.environ.get("RENAMED"):
    del Receipt

@cf.agent(name={name!r})
def agent() -> list:
    receipt = look()
    cf.wait_for_signal("go")
    return [receipt.id, hash("salted")]
"""


@pytest.fixture
def shop(commands, target, runner_env):
    return Shop(commands, target, runner_env)


@pytest.fixture
def app(tmp_path):
    (tmp_path / "app.py").write_text(APP.format(name=(name := unique("agent"))))
    return name


def refusal(runner):
    assert runner.popen.wait(60) == 2
    return runner.output.splitlines()[-1]


def test_an_approval_resumes_a_task_that_the_api_started(runner_shop, target, order):
    task = Run(Api.holding("service").start(runner_shop.agent, order=order, tool="hooked")["id"])
    approve(task.pending_approval())
    assert [task.result()] == target.refunds[order]
    assert task.intent.verification == "passed"
    assert task.intent.version == Agent.objects.get(name=runner_shop.agent).tools[task.intent.tool]


def test_a_schedule_and_a_parent_start_its_tasks_and_a_sleep_ends(runner_crew, order, paid):
    steps = [["sleep", 1.5], ["child", [["pay", "by the child"]]]]
    api, agent = Api.holding("operator"), "script" + runner_crew.suffix
    about = {"agent": agent, "name": order, "cron": "0 0 1 1 *", "zone": "UTC"}
    id = api.post("/schedules", about | {"input": {"order": order, "steps": steps}}, 201)["id"]
    ticking.tick(UUID(id), "watchdog:test", Schedule.objects.get(id=id).next_at)
    task = Run(Schedule.objects.get(id=id).last_task)
    assert task.result() == [None, ["by the child"]]
    assert paid() == ["by the child"] and "task.suspended" in task.types()


@pytest.mark.parametrize("how", ["loop", "gil"])
def test_a_deadline_ends_the_code(runner_shop, target, order, how):
    hold = target.hold(order, "after_intent")
    task = runner_shop.start(order, "deadline")
    child = psutil.Process(hold.pid)
    hold.release(how)
    doubt = task.records("attempt.doubted").facts
    assert (doubt.cause, doubt.stopped, is_running(child)) == ("timeout", True, False)


def test_a_kill_ends_the_code_and_its_subprocess(runner_shop, target, order):
    target.script(order, "after_intent", "subprocess")
    hold = target.hold(order, "subprocess")
    task = runner_shop.start(order)
    subprocess = psutil.Process(hold.pid)
    actions.kill(COMMAND_LINE, task.id, "It hangs.")
    until(lambda: not is_running(subprocess), "the subprocess to end")
    task.until(lambda: task.intent.attempts[0]["stopped_at"], "the death to be recorded")
    assert target.refunds[order] == []


def test_a_readback_whose_child_dies_is_asked_again(runner_shop, target, order):
    target.script(order, "after_effect", "exit")
    target.script(order, "readback", "exit")
    task = runner_shop.start(order, "readback")
    assert [task.result()] == target.refunds[order]
    assert [e.facts.answer for e in task.events("readback.answered")] == ["inconclusive", "found"]


def test_a_pause_waits_for_a_running_step_and_keeps_its_result(runner_crew, target, order):
    slow, quick = target.hold(order, "slow"), target.hold(order, "quick")
    task = runner_crew.start_agent("uneven", order=order)
    assert slow.pid == quick.pid
    actions.pause(COMMAND_LINE, task.id)
    quick.release()
    until(lambda: "between" in target.passed[order], "the other branch to go on")
    slow.release("kept")
    assert task.records("task.released").facts.why == "paused"
    actions.resume(COMMAND_LINE, task.id)
    assert task.result() == ["kept", "after"]
    assert target.passed[order].count("slow") == 1


def test_two_runners_share_the_work_and_run_nothing_twice(shop, target):
    runners = [shop.worker(concurrency=1), shop.worker(concurrency=1)]
    holds = {order: target.hold(order, "after_intent") for order in map(unique, "oo")}
    tasks = {order: shop.start(order) for order in [*holds, *map(unique, "oooooo")]}
    parents = {psutil.Process(hold.pid).ppid() for hold in holds.values()}
    assert parents == {runner.pid for runner in runners}
    for hold in holds.values():
        hold.release()
    for order, task in tasks.items():
        assert [task.result()] == target.refunds[order]
        assert task.row.epoch == 1


def test_it_waits_out_a_server_that_is_down_and_loses_no_outcome(shop, proxy, target, order):
    proxy.down = True
    env = shop.runner | shop.env | {"COUNTERFOIL_URL": proxy.url}
    runner = shop.commands.start_runner(shop.app, 1, **env)
    runner.until(lambda: "cannot be reached" in runner.output, "it to wait")
    proxy.down = False
    runner.until(lambda: "The runner is running" in runner.output, "it to start")

    hold = target.hold(order, "after_intent")
    task = shop.start(order, "deadline")
    child = psutil.Process(hold.pid)
    proxy.down = True
    hold.release()
    task.records("lease.lost")  # By now the tool's own timeout has passed too.
    proxy.down = False
    assert [task.result()] == target.refunds[order]
    assert task.events("intent.succeeded")[0].facts.witness == "tool"
    assert is_running(child)


def test_every_reply_may_be_lost_once(commands, target, runner_env, proxy, order):
    handle, seen = proxy.handle, set()

    def lose_first_reply(path, body, headers):
        reply = handle(path, body, headers)
        if path.endswith(("/beat", "/poll")) or body in seen:
            return reply
        seen.add(body)
        return None

    crew = Crew(commands, target, runner_env | {"COUNTERFOIL_URL": proxy.url})
    crew.worker(concurrency=1)
    proxy.handle = lose_first_reply
    counter, payer = (
        crew.start_agent("counter", order=order, left=2),
        crew.script(order, ["pay", "1"]),
    )
    actions.signal(COMMAND_LINE, counter.id, "go", 10)
    assert (counter.result(), payer.result()) == (12, ["1"])
    assert (target.passed[order].count("2"), len(target.refunds[order])) == (1, 1)
    assert "lease.lost" not in counter.types() + payer.types()


def test_the_pages_show_it_and_say_when_it_has_gone(shop, target, order):
    def unserved():
        return Board(COMMAND_LINE).find("unserved", shop.agent)

    runner, browser = shop.worker(concurrency=1), signed_in("operator")
    hold = target.hold(order, "before_intent")
    task = shop.start(order)
    assert hold.pid
    page = browser.get(f"/agents/{shop.agent}/").text
    assert "Runner " in page and f"process {runner.pid}" in page and str(task.id) in page
    waiting = shop.start(order + "_2")
    assert not unserved()

    os.killpg(runner.pid, signal.SIGKILL)
    until(unserved, "the Attention page to say so")
    assert "No live worker has this agent" in browser.get(f"/agents/{shop.agent}/").text
    second = shop.worker(concurrency=1)
    assert task.result() and waiting.result()
    assert second.stop() == 0
    assert not Process.objects.filter(pid=second.pid).exists()


def test_it_needs_no_server_package_and_blocks_a_task_that_it_cannot_read(
    commands, runner_env, app, tmp_path
):
    blocker = f"import sys; sys.modules.update(dict.fromkeys({SERVER}))"
    (tmp_path / "sitecustomize.py").write_text(blocker)
    env = runner_env | {"cwd": tmp_path, "PYTHONPATH": str(tmp_path)}
    (tmp_path / "app.py").write_text(
        APP.format(name=app) + "import sys\nassert sys.modules['django'] is None"
    )
    first = commands.runner("app", 1, **env)
    task = Run.start(app, {}).reaches("waiting", "signal")
    first.stop()
    commands.runner("app", 1, RENAMED="1", **env)
    actions.signal(COMMAND_LINE, task.id, "go")
    assert "cannot use its result" in task.reaches("blocked").outcome


def test_an_agent_moves_from_a_worker_with_its_tasks_once_an_admin_allows_it(
    commands, runner_env, app, tmp_path
):
    worker = commands.worker("app", 1, cwd=tmp_path)
    first, second = (Run.start(app, {}).reaches("waiting", "signal") for _ in range(2))
    actions.signal(COMMAND_LINE, first.id, "go")
    on_the_worker = first.result()
    worker.stop()
    said = ByHand(app).publish(409)["detail"]
    assert "belongs to a worker. Give yours another name=. To move" in said

    managing.release(COMMAND_LINE, app)
    runner = commands.runner("app", 1, cwd=tmp_path, **runner_env)
    actions.signal(COMMAND_LINE, second.id, "go")
    assert second.result() == on_the_worker  # So the two have the same hash seed.
    on_a_worker = SimpleNamespace(version="0" * 16, origin=(), __module__="app")
    with pytest.raises(StartupError, match="belongs to a runner"):
        catalog.publish(Process(id="worker:other", kind="worker"), {app: on_a_worker}, {})

    managing.release(COMMAND_LINE, app)
    assert f"may no longer serve {app}" in refusal(runner)


def test_it_outlives_a_database_that_lost_its_deploy_and_stops_when_its_token_is_revoked(
    commands, watchdog, proxy, app, tmp_path
):
    (earlier := ByHand(app)).publish()
    handle = proxy.handle

    def forget_the_deploy(path, body, headers):
        """The runner is told that it has published, and the database has none of it."""
        if path.endswith("/publish") and "process" in (sent := json.loads(body)):
            path = path.removesuffix("publish") + "leave"
            body = json.dumps({"runner": sent["runner"]}).encode()
        return handle(path, body, headers)

    proxy.handle = forget_the_deploy
    env = {"COUNTERFOIL_URL": proxy.url, "COUNTERFOIL_TOKEN": earlier.api.token}
    runner = commands.runner("app", 1, cwd=tmp_path, **env)
    Run.start(app, {}).reaches("waiting", "signal")

    tokens.revoke_token(COMMAND_LINE, Token.objects.get(account=earlier.api.account).id)
    assert "counterfoil token add" in refusal(runner)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda: {"COUNTERFOIL_TOKEN": "cft_wrong"}, "counterfoil token add"),
        (lambda: {"COUNTERFOIL_TOKEN": service_token(unique("other"))}, "the service role"),
        (lambda: {"DJANGO_SETTINGS_MODULE": "no.settings"}, "no.settings cannot be imported"),
    ],
)
def test_it_says_in_one_line_why_it_cannot_start(commands, runner_env, app, tmp_path, change, said):
    runner = commands.start_runner("app", 1, cwd=tmp_path, **runner_env | change())
    assert said in refusal(runner)
    assert len(runner.output.splitlines()) == 1


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"COUNTERFOIL_TOKEN": ""}, "COUNTERFOIL_TOKEN is not set"),
        ({"COUNTERFOIL_URL": "localhost:8000"}, "COUNTERFOIL_URL must be"),
    ],
)
def test_a_wrong_variable_is_named_before_anything_starts(
    runner_env, monkeypatch, capsys, change, said
):
    for name, value in (runner_env | change).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("sys.argv", ["serve", "--app", "app"])
    monkeypatch.setattr(_command, "_log_to_stderr", lambda: None)
    monkeypatch.setattr(_command.hash_seed, "restart_unless_seeded", pytest.fail)
    assert _command.main() == 2
    [line] = capsys.readouterr().err.splitlines()
    assert said in line
