"""Retries and budgets, in tasks on a real worker and in remote ones."""

import contextlib
from datetime import timedelta

import pytest

import counterfoil as cf
from ledger.access.actors import COMMAND_LINE
from ledger.models import Task
from tests.sdk.providers import agents
from tests.sdk.providers.provider import CHAT, MESSAGE
from tests.support.processes import Commands
from tests.support.tasks import Run
from tests.support.waiting import unique
from workers import actions

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def worker(ledger, watchdog):
    with Commands() as commands:
        yield commands.worker("tests.sdk.providers.agents", 1)


@pytest.fixture(params=["hosted", "remote"])
def start(request):
    """Runs an agent until it ends or must wait."""
    if request.param == "hosted":
        request.getfixturevalue("worker")
        return lambda agent, **input: Run.start(agent.name, input)
    remote = request.getfixturevalue("remote")

    def start(agent, **input):
        key = unique("key")
        stops = contextlib.suppress(cf.Pending, cf.Blocked)
        with stops, remote.task(key, wait=False, budget=agent.budget) as task:
            task.result = agent.__wrapped__(**input)
        return remote.run(key)

    return start


@pytest.mark.parametrize("client", ["chat", "messages", "with_httpx"])
def test_the_next_try_is_no_sooner_than_the_provider_asked(start, provider, client):
    provider.script = [(429, {"Retry-After": "600"}, {})]
    task = start(agents.asker, client=client, url=provider.url)
    task.records("task.suspended")
    (failed,) = task.events("step.failed")
    assert failed.facts.retry_at - failed.header.at == timedelta(seconds=600)
    assert provider.requests == 1


@pytest.mark.parametrize(("client", "reply"), [("chat", CHAT), ("messages", MESSAGE)])
def test_a_call_goes_through_after_the_wait_and_is_counted(start, provider, client, reply):
    provider.script = [(429, {"retry-after-ms": "200"}, {}), (200, {}, reply)]
    task = start(agents.asker, client=client, url=provider.url)
    assert (task.result(), provider.requests, task.row.tokens) == ("answered", 2, 100_150)
    assert task.row.cost_nanos == {"chat": 125_750_000, "messages": 31_050_000}[client]


@pytest.mark.parametrize(
    ("client", "status", "error", "requests"),
    [
        ("chat", 400, "BadRequestError", 1),
        ("messages", 401, "AuthenticationError", 1),
        ("with_requests", 422, "HTTPError", 1),
        ("with_requests", 500, "HTTPError", 5),
    ],
)
def test_a_refused_request_is_sent_once(start, provider, client, status, error, requests):
    provider.script = [(status, {}, {})]
    task = start(agents.asker, client=client, url=provider.url)
    assert (task.result(), provider.requests) == (error, requests)


@pytest.mark.parametrize(
    ("budget", "kind", "says"),
    [
        ("cost", "unpriced", "Model services_scripted has no price"),
        ("cost", "text", "has no token counts"),
        ("tokens", "text", "has no token counts"),
    ],
)
def test_a_budget_that_cannot_be_kept_blocks_the_task(start, budget, kind, says):
    task = start(agents.TALKERS[budget], kind=kind).reaches("blocked")
    assert says in task.outcome and task.types().count("model.replied") == 1


@pytest.mark.parametrize(
    ("budget", "kind", "uncounted"),
    [
        ("default", "text", "usage"),
        ("default", "unpriced", "price"),
        ("tokens", "unpriced", "price"),
    ],
)
def test_other_budgets_let_an_uncounted_call_pass_and_record_it(start, budget, kind, uncounted):
    task = start(agents.TALKERS[budget], kind=kind)
    assert task.result() == 3
    assert {event.facts.uncounted for event in task.events("model.replied")} == {uncounted}


def test_a_reply_that_cannot_be_stored_is_still_counted(start):
    task = start(agents.TALKERS["cost"], kind="unstorable")
    assert (task.result(), task.row.tokens) == (3, 30)


def test_an_ancestors_budget_blocks_too_until_a_person_resumes(worker):
    parent = Run.start(agents.parent.name, {"kind": "unpriced"})
    blocked = Task.objects.filter(root=parent.id, blocked="budget")
    actions.resume(COMMAND_LINE, parent.until(blocked.first, "the child to be blocked").id)
    assert parent.result() == 3
