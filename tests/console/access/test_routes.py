"""Every route in the URL configuration, as every kind of account and as nobody.

Each request really acts, and is then rolled back, so that the next meets the same scene.
"""

import copy
import json
import re
from types import SimpleNamespace
from uuid import uuid4

import pytest
from django.urls import URLResolver, get_resolver, resolve

from console.http.api.problems import unknown_route
from ledger.access import groups, tokens
from ledger.access.actors import COMMAND_LINE
from ledger.models.catalog import ROLES
from ledger.store.database import query
from tests.console.access.routes import ANYONE, CASES, ENTRANCES, READERS, SEEN_BY, SEERS
from tests.support.api import Api
from tests.support.ledgers import rolled_back
from tests.support.scene import PAYLOAD
from tests.support.signed_in import POLL, signed_in, visitor
from tests.support.waiting import unique

pytestmark = pytest.mark.slow

READING = {"payloads.opened"}
METHODS = {"GET", "POST", "PUT", "PATCH", "DELETE"}
UNCOMMITTED = """
SELECT type FROM ledger_event WHERE pg_xact_status(xmin::text::xid8) = 'in progress'
"""


def routes(patterns, prefix=""):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, f"{prefix}{pattern.pattern}")
        else:
            yield f"{prefix}{pattern.pattern}"


@pytest.fixture(scope="module")
def cast(shop):
    """Each one's browser and API client. The insider's roles come through a group."""
    personal = [role for role in ROLES if role != "service"]
    clients = {role: signed_in(role) for role in ROLES} | {
        "insider": signed_in(),
        "outsider": signed_in(*personal, agents=[unique("other")]),
        "no role": signed_in(),
    }
    team = groups.add(COMMAND_LINE, unique("team"), personal, [shop.agent])
    groups.add_member(COMMAND_LINE, team, clients["insider"].account)
    secrets = {who: tokens.add_token(COMMAND_LINE, c.account) for who, c in clients.items()}
    return {
        who: SimpleNamespace(browser=client, cookies=client.cookies, api=Api(secrets.get(who)))
        for who, client in (clients | {"nobody": visitor()}).items()
    }


def send(person, method, path, data, **headers):
    """The response, and the types of the events that it wrote."""
    with rolled_back():
        if path.startswith("/api/"):
            response = person.api.send(method, path.removeprefix("/api/v1"), data or None)
        else:
            person.browser.cookies = copy.deepcopy(person.cookies)
            response = getattr(person.browser, method.lower())(path, data, headers=headers)
        written = query(UNCOMMITTED)
    return response, {type for (type,) in written}


def expected(case, who):
    if who in case.exceptions or who in case.allowed:
        return case.exceptions.get(who, case.status)
    if who == "nobody":
        return 401 if case.path.startswith("/api/") else 302 if case.method == "GET" else 403
    return 404 if unseen(case, who) else 403


def unseen(case, who):
    return [
        name for name in re.findall("{(.*?)}", case.path) if who not in SEEN_BY.get(name, ANYONE)
    ]


def test_every_route_and_method_has_an_expectation(scene, cast):
    stated, examples = {}, {}
    for case in CASES:
        match = resolve(path := case.path.format_map(scene).partition("?")[0])
        stated.setdefault(match.route, set()).add(case.method)
        if match.func is not unknown_route:
            examples[match.route] = path
    assert set(routes(get_resolver().url_patterns)) - stated.keys() == set(), "Add to routes.py."
    for route, path in examples.items():
        for method in METHODS - stated[route]:
            who = "nobody" if "/login/" in path else "admin"  # Others are sent away from there.
            response, _ = send(cast[who], method, path, {})
            assert response.status_code == 405, f"Add {method} {route} to routes.py."


def test_the_walk_sees_what_a_request_writes(scene, cast):
    vote = (f"/api/v1/approvals/{scene['approval']}/approve", {"digest": scene["digest"]})
    assert send(cast["approver"], "POST", *vote)[1] >= {"vote.cast", "approval.granted"}
    assert send(cast["admin"], "POST", *vote)[1] == {"decision.refused"}


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.method} {case.path}")
def test_each_account_gets_what_it_may_and_no_trace_of_the_rest(scene, cast, case):
    path = case.path.format_map(scene)
    data = json.loads(re.sub(r"{(\w+)}", lambda m: str(scene[m[1]]), json.dumps(case.data)))
    assert cast.keys() == ANYONE
    for who, person in cast.items():
        response, written = send(person, case.method, path, data)
        assert response.status_code == expected(case, who), who
        assert response.headers["Cache-Control"] == "no-store"
        assert "default-src 'self'" in response.headers["Content-Security-Policy"]
        written -= READING if who in READERS else set()
        if case.method == "GET":
            assert not written, who
        elif who not in case.allowed:
            assert written <= {"decision.refused"}, who
        assert who in READERS or PAYLOAD not in response.text, who
        if who not in SEERS:
            private = {
                str(scene[name])
                for name in scene
                if who != "service" or name not in ("agent", "remote")
            }
            assert [v for v in private if v in response.text and v not in f"{path}{data}"] == [], (
                who
            )
        if who != "nobody" and (names := unseen(case, who)):
            absent = {name: uuid4() for name in names}
            twin, _ = send(person, case.method, case.path.format_map(scene | absent), data)
            assert normal(twin.text) == normal(response.text), who
    if expected(case, "nobody") == 302 and case not in ENTRANCES:
        assert send(cast["nobody"], "GET", path, {}, **POLL)[0].status_code == 401


def normal(text):
    """Without ids, form tokens and the time."""
    return re.sub(r'[0-9a-f-]{36}|value="\w{64}"|data-now=".*?"', "", text)
