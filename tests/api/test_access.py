"""Every operation in the schema, with every role, an outsider and nobody."""

import hashlib
from uuid import uuid4

import pytest
from django.db import connection

from approvals import votes
from ledger.models import Token
from tests.support.api import Api, operations
from tests.support.tasks import actor
from tests.support.waiting import unique

READERS = {"approver", "operator", "auditor", "admin"}
SEERS = READERS | {"viewer"}
OPERATORS = {"operator", "admin"}
EVERYONE = SEERS | {"service", "outsider", "no role"}

# Who is let through, and what they then meet. The task has ended, so a decision is a 409.
EXPECTED = {
    "get_schema": (EVERYONE, 200),
    "list_agents": (EVERYONE, 200),
    "list_tasks": (EVERYONE, 200),
    "list_approvals": (EVERYONE, 200),
    "list_intents": (EVERYONE, 200),
    "start_task": (OPERATORS | {"service"}, 201),
    "get_task": (SEERS, 200),
    "list_events": (SEERS, 200),
    "get_approval": (SEERS, 200),
    "get_intent": (SEERS, 200),
    "kill_task": (OPERATORS, 409),
    "pause_task": (OPERATORS, 409),
    "resume_task": (OPERATORS, 409),
    "approve": ({"approver"}, 409),
    "reject": ({"approver"}, 409),
    "edit_approval": ({"approver"}, 409),
    "resolve_intent": (OPERATORS, 409),
    "acknowledge_intent": (OPERATORS, 409),
    "get_policy": ({"auditor", "admin"}, 200),
    "list_policy_versions": ({"auditor", "admin"}, 200),
    "check_policy": ({"admin"}, 400),
    "try_policy": ({"admin"}, 400),
    "apply_policy": ({"admin"}, 400),
    "list_stops": (EVERYONE, 200),
    "engage_stop": (OPERATORS, 400),
    "lift_stop": (OPERATORS | {"outsider"}, 409),  # Of a stop that is not in force.
}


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


@pytest.mark.parametrize(("method", "template"), operations())
def test_each_role_gets_only_what_it_may(cast, ids, idle_agent, method, template):
    name = operations()[method, template]["operationId"]
    allowed, status = EXPECTED[name]
    template = template.removeprefix("/api/v1")
    id = ids.get(template.split("/")[1], str(uuid4()))
    path, vote = template.format(id=id), {"digest": "0", "reason": "Why not."}
    body = {
        "start_task": {"agent": idle_agent},
        "approve": vote,
        "reject": vote,
        "edit_approval": vote | {"changes": {}},
        "acknowledge_intent": {"reason": "Why not."},
        **{f"{verb}_policy": {"source": "unusable"} for verb in ("check", "try", "apply")},
        "engage_stop": {"tool": "absent", "reason": "Why not."},
        "resolve_intent": {"attempt": 1, "verdict": "fail", "reason": "Why not."},
    }.get(name)
    for role, api in cast.items():
        response = api.send(method, path, body)
        hidden = name == "lift_stop" or (role not in SEERS and "{id}" in template)
        expected = status if role in allowed else 404 if hidden else 403
        assert response.status_code == expected, role
        assert role in READERS or "private" not in response.text, role
        if hidden:
            absent = str(uuid4())
            missing = api.send(method, template.format(id=absent), body)
            assert missing.text.replace(absent, id) == response.text
    assert Api().send(method, path, body).status_code == (200 if name == "get_schema" else 401)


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
