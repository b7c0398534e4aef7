"""What lists, filters and payloads show to whom, and how tokens are checked."""

import hashlib
from uuid import uuid4

import pytest
from django.db import connection

from approvals.requests import votes
from ledger.models import Token
from tests.support.api import Api
from tests.support.tasks import actor
from tests.support.waiting import unique

SEERS = {"viewer", "approver", "operator", "auditor", "admin"}


@pytest.fixture(scope="module")
def cast(ledger):
    return {role: Api.holding(role) for role in SEERS | {"service"}} | {
        "outsider": Api.holding(*SEERS, agents=[unique("other")]),
        "no role": Api.holding(),
    }


@pytest.fixture(scope="module")
def ids(shop):
    """A finished task, its approval and its intent, by their collections."""
    task = shop.start(unique("private"), "gated")
    request = task.pending_approval()
    votes.approve(actor("approver"), request.id, request.digest, "A private reason.")
    task.reaches("completed")
    return {"tasks": str(task.id), "approvals": str(request.id), "intents": str(request.intent)}


@pytest.mark.parametrize("kind", ["tasks", "approvals", "intents"])
def test_lists_hold_only_what_the_account_may_see(cast, ids, kind):
    for role, api in cast.items():
        listed = [row["id"] for row in api.get(f"/{kind}")["results"]]
        assert (ids[kind] in listed) == (role in SEERS), role


def test_a_viewer_is_told_what_is_withheld(cast, ids):
    viewer, path = cast["viewer"], f"/tasks/{ids['tasks']}"
    assert viewer.get(path)["omitted"] == {"input": "withheld", "result": "withheld"}
    assert viewer.all(f"{path}/events")[0]["omitted"] == {"input": "withheld"}
    assert viewer.get(f"/approvals/{ids['approvals']}")["omitted"] == {"arguments": "withheld"}
    assert "private" in cast["auditor"].get(path)["input"]["order"]


def test_a_filter_does_not_reveal_what_exists(cast, ids, shop):
    for name, real, absent in [
        ("agent", shop.agent, "absent"),
        ("task", ids["tasks"], str(uuid4())),
    ]:
        first, second = (
            cast["outsider"].refused(400, "invalid_parameter", "GET", "/intents", **{name: value})
            for value in (real, absent)
        )
        assert first.replace(real, absent) == second


def test_a_service_reads_its_own_tasks_and_the_agents_that_it_may_start(shop, idle_agent):
    service = Api.holding("service", agents=[idle_agent])
    task = service.start(idle_agent, a=1)
    assert [row["id"] for row in service.all("/tasks")] == [task["id"]]
    assert task["input"] == {"a": 1}
    [agent] = service.all("/agents")
    assert (agent["name"], agent["may_start"]) == (idle_agent, True)
    service.refused(403, "forbidden", "GET", "/approvals", task=task["id"])
    [agent] = Api.holding("viewer", agents=[shop.agent]).all("/agents")
    assert (agent["input_schema"]["required"], agent["may_start"]) == (["order"], False)


@pytest.mark.parametrize(
    ("header", "code"),
    [
        ("", "token_required"),
        ("Bearer", "token_required"),
        ("Token {}", "token_required"),
        ("Bearer {}x", "invalid_token"),
    ],
)
def test_only_a_bearer_token_lets_anyone_in(operator, header, code):
    headers = {"Authorization": header.format(operator.token)}
    assert operator.token not in Api().refused(401, code, "GET", "/tasks", headers=headers)


def test_a_token_is_kept_only_as_a_hash_and_ends_with_its_account(ledger):
    api = Api.holding("viewer")
    stored = Token.objects.get(account=api.account).hash
    assert stored == hashlib.sha256(api.token.encode()).hexdigest()
    with connection.cursor() as cursor:
        for table in ("ledger_token", "ledger_account"):
            cursor.execute(f"SELECT FROM {table} t WHERE strpos(t::text, %s) > 0", [api.token])
            assert cursor.rowcount == 0
    Api(stored).refused(401, "invalid_token", "GET", "/tasks")
    pasted = {"Authorization": f"bearer  {api.token} "}
    assert Api().send("GET", "/agents", headers=pasted).status_code == 200
    api.account.is_active = False
    api.account.save()
    api.refused(401, "invalid_token", "GET", "/tasks")
