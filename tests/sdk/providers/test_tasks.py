"""Retries and budgets, in tasks on a real worker and in remote ones."""

import contextlib
from datetime import timedelta

import openai
import pytest

import counterfoil as cf
from ledger.access.actors import COMMAND_LINE
from ledger.models import Task
from tests.sdk.providers import agents, clients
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
    assert task.events("model.replied")[0].facts.model_name == reply["model"]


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


def test_the_agent_gets_a_refusals_type_and_message_and_the_same_on_replay(worker, provider):
    provider.script = [(400, {}, {"error": "No such model"})]
    task = Run.start(agents.sender.name, {"kind": "plain", "url": provider.url, "then_wait": True})
    kind, original, message = task.result()
    assert (kind, original, provider.requests) == ("NotExecuted", "BadRequestError", 1)
    with pytest.raises(openai.BadRequestError) as raised:
        clients.chat(provider.url)
    assert message == str(raised.value)
    assert "task.suspended" in task.types()


@pytest.mark.parametrize(
    ("kind", "statuses", "said", "requests"),
    [
        ("plain", [400], ["NotExecuted", "BadRequestError"], 1),
        ("plain", [429, 200], ["sent"], 2),
        ("plain", [429], ["NotExecuted", "RateLimitError"], 3),
        ("step", [500], ["StepFailed", "InternalServerError"], 1),
        ("step", [404, 200], ["sent"], 2),
    ],
)
def test_a_providers_errors_mean_what_is_declared(start, provider, kind, statuses, said, requests):
    provider.script = [(status, {}, CHAT) for status in statuses]
    task = start(agents.sender, kind=kind, url=provider.url)
    assert (task.result()[:2], provider.requests) == (said, requests)


def test_a_refusal_does_not_clear_an_earlier_attempt_that_is_in_doubt(start, provider):
    provider.script = [(500, {}, {}), (400, {}, {})]
    task = start(agents.sender, kind="idempotent", url=provider.url)
    assert (task.left_to_a_person().why, provider.requests) == ("refused", 2)
