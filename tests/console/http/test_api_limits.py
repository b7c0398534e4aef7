"""What is past a limit is refused, and costs the server little."""

import itertools
import json
from types import SimpleNamespace
from uuid import uuid4

import psutil
import pytest
from django.db import connection
from django.test import override_settings

import counterfoil as cf
from console.http.api import throttling
from counterfoil.codec.limits import MAX_BYTES, MAX_ITEMS
from counterfoil.protocol.messages import MAX_REQUEST_BYTES
from tests.support.api import Api
from tests.support.signed_in import signed_in
from tests.support.tasks import Run
from tests.support.waiting import unique, until

pytestmark = pytest.mark.slow

JSON = {"Content-Type": "application/json"}
HEADROOM = 400 << 20


@pytest.fixture
def limited(ledger, monkeypatch):
    """A site that allows one request a second, and whose clock stands still."""
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(throttling, "time", SimpleNamespace(monotonic=lambda: clock.now))
    for table in ("tokens", "addresses"):
        monkeypatch.setattr(throttling.TokenThrottle, table, throttling.Allowances())
    with override_settings(RATE_LIMIT=1, ALLAUTH_TRUSTED_PROXY_COUNT=1):
        yield clock


def statuses(api, count, **headers):
    return [api.send("GET", "/me", None, headers).status_code for _ in range(count)]


def test_a_token_past_its_rate_is_told_when_to_return_and_costs_no_query(limited, monkeypatch):
    api, other = Api.holding("viewer"), Api.holding("viewer")
    assert statuses(api, 11) == [200] * 10 + [429]
    with monkeypatch.context() as patch:
        patch.setattr(connection, "ensure_connection", lambda: pytest.fail("It asked."))
        assert "COUNTERFOIL_RATE_LIMIT" in api.refused(429, "rate_limited", "POST", "/tasks", {})
        assert api.send("GET", "/me").headers["Retry-After"] == "1"
    assert statuses(other, 1) == [200]
    limited.now += 1
    assert statuses(api, 2) == [200, 429]


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("path", ["/api/v1/nowhere", "/api/v1/tasks/", "/api/v2/tasks"])
def test_an_unknown_route_costs_no_query(limited, monkeypatch, method, path):
    """The throttle does not count these requests, so they must be cheap to refuse."""
    browser, token = signed_in("viewer"), {"Authorization": f"Bearer {Api.holding('viewer').token}"}
    with monkeypatch.context() as patch:
        patch.setattr(connection, "ensure_connection", lambda: pytest.fail("It asked."))
        assert browser.generic(method, path, headers=token).json()["code"] == "unknown_route"


def test_wrong_tokens_spend_their_address_and_not_its_real_tokens(limited):
    api, here = Api.holding("viewer"), {"X-Forwarded-For": "127.0.0.2"}
    assert statuses(api, 1, **here) == [200]
    assert [statuses(Api(unique("cft")), 1, **here)[0] for _ in range(11)] == [401] * 10 + [429]
    assert statuses(Api(), 1, **{"X-Forwarded-For": "127.0.0.3, 127.0.0.2"}) == [429]
    assert statuses(Api(), 1, **{"X-Forwarded-For": "127.0.0.3"}) == [401]
    assert statuses(api, 1, **here) == [200]


def test_heartbeats_and_outcomes_are_never_held_back(limited):
    api, holder = Api.holding("service"), {"holder": str(uuid4())}
    task = api.post("/remote/claim", {**holder, "agent": unique("remote"), "key": "1"})["task"]
    move = api.post(f"/remote/{task}/intent", {**holder, "address": "0/0/1", "name": unique("pay")})
    assert statuses(api, 9)[-1] == 429
    assert all(api.post(f"/remote/{task}/heartbeat", holder)["held"] for _ in range(15))
    outcome = {**holder, "intent": move["key"], "attempt": 1, "result": 7}
    assert api.post(f"/remote/{task}/outcome", outcome)["value"] == 7
    assert not api.post(f"/remote/{task}/release", holder)["held"]


@pytest.mark.parametrize(
    "schema",
    ['{"anyOf": [' * 48 + "{}" + "]}" * 48, '{"not": ' * 97 + "{}" + "}" * 97],
    ids=["lists", "objects"],
)
def test_a_schema_as_deep_as_json_may_be_is_taken_or_refused(ledger, schema):
    api, holder = Api.holding("service"), {"holder": str(uuid4())}
    task = api.post("/remote/claim", {**holder, "agent": unique("remote"), "key": "1"})["task"]
    call = {"address": "0/0/1", "name": unique("pay"), "signature": {"result": json.loads(schema)}}
    assert api.send("POST", f"/remote/{task}/intent", holder | call).status_code in (200, 400)
    api.post(f"/remote/{task}/finish", holder)


def filled(size, item, before=b"[", after=b"0]"):
    return before + item * ((size - len(before + after)) // len(item)) + after


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="Only Linux can set the cap")
def test_what_is_too_large_or_deep_is_refused_under_a_cap_on_memory(commands):
    web = commands.web(MALLOC_ARENA_MAX="1", COUNTERFOIL_RATE_LIMIT="1")
    api, large = Api.holding("service", url=web.url), MAX_REQUEST_BYTES
    api.get("/me")
    for process in (family := web.family()):
        process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + HEADROOM,) * 2)
    claim = json.dumps({"holder": str(uuid4()), "agent": unique("remote"), "key": "1"})[:-1]
    text = f'{claim}, "input": {{"text": "'.encode()
    stored = f'{claim}, "encoding": "stored", "input": "['.encode()
    for path, body, words in [
        ("/tasks", itertools.repeat(b" " * 2**20, 17), "limit of 16 MiB"),
        ("/tasks", b" " * (MAX_BYTES + 1), "limit of 16 MiB"),
        ("/tasks", b"[" * MAX_ITEMS, "100 levels"),
        ("/tasks", filled(MAX_BYTES, b'"[[[[[[[[[[[[[[[[",', after=b"[" * 101), "100 levels"),
        ("/tasks", filled(MAX_BYTES, b"{},"), "1,000,000 items"),
        ("/remote/claim", filled(MAX_BYTES, b"{},", stored, b'0]"}'), "1,000,000 items"),
        ("/remote/claim", filled(large, b"[],"), "1,000,000 items"),
        ("/remote/claim", filled(large, b'"ab",'), "1,000,000 items"),
        ("/remote/claim", filled(large, b"x", text, b'"}}'), "limit of 16 MiB"),
    ]:
        response = api.http.post(path, content=body, headers=JSON | {"Connection": "close"})
        assert response.status_code in (400, 413), web.output
        assert words in response.json()["detail"]

    # Whichever of the server's processes answers, it draws on the same allowance.
    until(lambda: api.send("GET", "/me").status_code == 429, "the limit on the rate")
    fresh = [Api(api.token, web.url).send("GET", "/me").status_code for _ in range(6)]
    assert fresh.count(429) >= 3
    with cf.Client(web.url, api.token) as client, client.task(unique("remote"), key="1") as task:
        task.result = "It waited its turn."
    assert Run(task.id).result() == "It waited its turn."
    assert {process.pid for process in family} <= {process.pid for process in web.family()}
