"""The runners' routes, called by hand: who may take a task, and requests that come late."""

from uuid import uuid4

import pytest

from ledger.access.actors import COMMAND_LINE
from ledger.models import Agent, Intent, Task
from tests.support.api import Api
from tests.support.runner_by_hand import ByHand, document
from tests.support.tasks import Run
from tests.support.waiting import unique
from workers import actions
from workers.names import catalog, managing


@pytest.fixture
def runner(ledger, settings):
    settings.LEASE_SECONDS = 3600
    runner = ByHand(unique("served"))
    runner.publish()
    runner.task = Run.start(runner.agent, {"card": "4242"})
    return runner


def call(address="0/0/1"):
    return {"address": address, "name": unique("pay")}


def test_another_service_account_gets_nothing_of_its_tasks(runner):
    other = ByHand(runner.agent)
    assert "another account's runners" in other.publish(409)["detail"]
    assert other.take() is None
    assert other.supervise("poll", agents={runner.agent: 1})["agents"] == []
    assert runner.take()["state"] == {"card": "4242"}
    other.id, other.holder = runner.id, runner.holder
    other.post(f"{runner.task.id}/intent", 404, **call())
    other.supervise("lost", holder=runner.holder, task=str(runner.task.id), cause="killed")
    assert runner.task.row.status == "running"


def enter(api, agent, status=200):
    return api.post("/remote/claim", {"holder": str(uuid4()), "agent": agent, "key": "k"}, status)


def test_only_its_own_account_starts_remote_tasks_under_a_runners_agent(runner):
    assert enter(Api.holding("service"), runner.agent, 409)["code"] == "name_taken"
    assert not Task.objects.filter(agent=runner.agent, remote=True).exists()
    assert enter(runner.api, runner.agent)["held"]


def test_a_name_that_remote_tasks_use_goes_only_to_their_accounts_runner(ledger):
    own, other = ByHand(name := unique("remote")), ByHand(name)
    enter(own.api, name)
    assert "another account's remote tasks" in other.publish(409)["detail"]
    own.publish()


def test_a_row_that_is_altered_to_name_another_accounts_runner_gives_it_nothing(runner, undone):
    other = ByHand(unique("other"))
    other.publish()
    own = Run.start(other.agent, {})
    other.take()
    undone()
    Task.objects.filter(id=runner.task.id).update(worker=own.row.worker)
    other.post(f"{runner.task.id}/readback", 404)


def test_an_agent_that_only_the_first_release_published_is_not_free_to_take(ledger):
    runner = ByHand(unique("old"))
    definition = catalog.introduce("worker:old", document(runner.agent))
    Agent.objects.create(name=runner.agent, definition=definition)
    assert runner.publish(409)["code"] == "name_taken"
    managing.release(COMMAND_LINE, runner.agent)
    runner.publish()


def test_a_released_runner_takes_no_more_but_reports_what_it_had_begun(runner):
    runner.take()
    intent = runner.post(f"{runner.task.id}/intent", **call())["key"]
    managing.release(COMMAND_LINE, runner.agent)
    runner.post(f"{runner.task.id}/outcome", intent=intent, attempt=1, result=1)
    assert runner.task.intent.status == "succeeded"
    Run.start(runner.agent, {})
    runner.holder = str(uuid4())
    assert runner.take() is None


def test_a_token_for_some_agents_cannot_subscribe_to_a_topic(ledger):
    name = unique("served")
    runner = ByHand(name, Api.holding("service", agents=[name]))
    assert "subscribes to a topic" in runner.publish(403, topics=["orders"])["detail"]
    runner.publish()


@pytest.mark.parametrize(
    "changes",
    [
        {"budget": {}},
        {"remote": True},
        {"kind": "tool"},
        {"arguments": {"type": 7}},
        {"name": "a b"},
    ],
)
def test_a_malformed_definition_is_refused_and_nothing_is_published(ledger, changes):
    runner = ByHand(unique("served"))
    runner.publish(400, **changes)
    assert not Agent.objects.filter(name=runner.agent).exists()


def test_late_copies_from_an_earlier_continuation_change_nothing(runner):
    runner.take()
    path = runner.task.id
    for _ in range(2):
        body = {"holder": runner.holder, "runner": {"id": runner.id}, "state": {"left": 1}}
        following = runner.api.post(f"/remote/{path}/continue", body)["task"]
        assert (following["continuation"], following["state"]) == (1, {"left": 1})
    assert runner.post(f"{path}/intent", **call())["do"] == "stop"
    assert runner.post(f"{path}/finish", result=1)["held"]
    assert runner.task.types()[-2:] == ["task.claimed", "task.continued"]
    assert runner.post(f"{path}/intent", state={"continuation": 1}, **call("1/0/1"))["do"] == "run"


def test_the_lease_is_kept_until_the_running_calls_have_reported(runner):
    runner.take()
    actions.pause(COMMAND_LINE, runner.task.id)
    path, asked = f"{runner.task.id}/intent", call()
    assert runner.post(path, state={"busy": True}, **asked)["standing"]["held"]
    assert not runner.post(path, state={"stopping": True}, **asked)["standing"]["held"]
    assert runner.task.events("task.released")[0].facts.why == "paused"
    assert not Intent.objects.filter(task=runner.task.id).exists()


def test_a_child_that_dies_before_it_hears_what_it_took_frees_the_task(runner):
    runner.take()
    runner.supervise("lost", holder=runner.holder, cause="worker_died", stopped=True)
    assert runner.task.row.status == "queued"
