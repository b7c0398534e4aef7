"""Whatever goes wrong, the answer is a problem that names the cause."""

import json
import socket
from codecs import BOM_UTF8
from contextlib import closing
from http.client import HTTPConnection
from uuid import uuid4

import pytest
from django.db import connection
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema

from console.access.api.roles import Me
from console.reference.api import get_schema
from counterfoil.codec import MAX_BYTES
from tests.support.api import Api
from workers import actions

JSON = {"Content-Type": "application/json"}


@pytest.mark.slow
def test_the_schema_is_valid_and_made_without_a_warning(ledger):
    get_schema.cache_clear()
    validate_schema(Api().get("/schema"))
    assert not GENERATOR_STATS


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        (b'{"agent": "a", "agent": "b"}', "invalid_json", "duplicate"),
        (b'{"agent": "a",\n}', "invalid_json", "line 2"),
        (b'{"agent": "a", "input": {"n": NaN}}', "invalid_json", "NaN"),
        (b"[" * 1000, "invalid_json", "100 levels"),
        (b'{"agent": "\xe9"}', "invalid_json", "UTF-8"),
        (b"null", "invalid_json", "agent, input"),
        (b"", "invalid_field", '"agent" is required'),
        ({"agent": "a", "inputs": {}}, "invalid_field", '"inputs". This route takes: '),
        ({"agent": "a", "\ud800": 1}, "invalid_field", "ud800"),
        ({"agent": "a", "input": "{}"}, "invalid_field", "object"),
        ({"agent": 7}, "invalid_field", '"agent" cannot be 7'),
        ({"agent": "\ud800"}, "invalid_field", '"agent"'),
        ({"agent": "a" * 5000}, "invalid_field", "100 characters"),
        ({"agent": "a\0"}, "unknown_agent", "No worker"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_body_that_cannot_be_read_is_explained(operator, body, code, words):
    assert words in operator.refused(400, code, "POST", "/tasks", body)


def test_a_byte_order_mark_a_charset_and_any_accept_are_fine(operator, idle_agent):
    body = BOM_UTF8 + json.dumps({"agent": idle_agent}).encode()
    headers = {"Content-Type": "Application/JSON; charset=UTF-8", "Accept": "text/html"}
    assert operator.post("/tasks", body, 201, headers)["agent"] == idle_agent


def test_an_empty_idempotency_key_starts_nothing(operator, idle_agent):
    body, key = {"agent": idle_agent}, {"Idempotency-Key": ""}
    assert "Idempotency-Key" in operator.refused(400, "invalid_header", "POST", "/tasks", body, key)
    assert operator.all("/tasks", agent=idle_agent) == []


@pytest.mark.parametrize("type", ["application/x-www-form-urlencoded", "multipart/form-data", ""])
def test_json_sent_as_another_type_gets_the_fix(operator, type):
    request = "POST", "/tasks", {"agent": "a"}, {"Content-Type": type}
    detail = operator.refused(415, "unsupported_media_type", *request)
    assert "-H 'Content-Type: application/json'" in detail


def test_wrong_routes_ids_and_methods(operator):
    assert "trailing slash" in operator.refused(404, "unknown_route", "POST", "/tasks/", {})
    assert "/api/v1/schema" in Api().refused(404, "unknown_route", "GET", "/task/")
    assert "UUID" in operator.refused(404, "not_found", "GET", "/tasks/42%00")
    kill = f"/tasks/{uuid4()}/kill"
    assert "POST" in operator.refused(405, "method_not_allowed", "GET", kill)
    assert operator.send("DELETE", "/tasks").headers["Allow"] == "GET, POST, HEAD"


def test_other_versions_and_hosts_get_problems_too(operator):
    for path in ("/api/tasks", "/api/v1", "/api/v2/tasks"):
        operator.refused(404, "unknown_route", "POST", f"http://127.0.0.1{path}")
    headers = {"Host": "agents.example"}
    assert "COUNTERFOIL_URL" in operator.refused(
        400, "unknown_host", "GET", "/tasks", None, headers
    )


def test_a_database_that_is_away_is_a_503_until_it_is_back(operator, monkeypatch):
    with monkeypatch.context() as patch, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        patch.setitem(connection.settings_dict["OPTIONS"], "host", "127.0.0.1")
        patch.setitem(connection.settings_dict["OPTIONS"], "port", deaf.getsockname()[1])
        connection.close()
        operator.refused(503, "database_unavailable", "GET", "/tasks")
    assert operator.send("GET", "/agents").status_code == 200


def test_a_bug_is_logged_and_not_shown(operator, monkeypatch, caplog):
    monkeypatch.setattr(actions, "start", lambda *_, **__: {}["a secret"])
    detail = operator.refused(500, "internal_error", "POST", "/tasks", {"agent": "a"})
    assert "a secret" in caplog.text
    assert "a secret" not in detail


def test_a_body_may_be_16_mib(operator, idle_agent):
    body = json.dumps({"agent": idle_agent, "input": {"text": "?"}}, separators=",:").encode()
    body = body.replace(b"?", b"x" * (MAX_BYTES - len(body) + 1))
    assert operator.post("/tasks", body, 201)["input"] == json.loads(body)["input"]
    assert "16 MiB" in operator.refused(413, "too_large", "POST", "/tasks", body + b" ")


def test_a_body_that_is_too_large_is_refused_before_it_is_sent(operator, web):
    with closing(HTTPConnection(web.url.removeprefix("http://"), timeout=60)) as http:
        headers = {"Authorization": f"Bearer {operator.token}", "Content-Length": str(2**40)}
        http.request("POST", "/api/v1/tasks", headers=JSON | headers)
        assert json.load(http.getresponse())["code"] == "too_large"


def test_a_chunked_body_is_read_up_to_the_limit(operator, web, idle_agent):
    http = Api(operator.token, web.url).http
    path = f"/tasks/{operator.start(idle_agent)['id']}"
    response = http.post(f"{path}/kill", content=iter([b" " * MAX_BYTES, b"{}"]), headers=JSON)
    assert response.json()["code"] == "too_large"
    assert http.post(f"{path}/pause", content=iter([])).json()["status"] == "paused"
    chunks = iter([b'{"reason": ', b'"In pieces."}'])
    assert http.post(f"{path}/kill", content=chunks, headers=JSON).json()["reason"] == "In pieces."


def test_the_query_is_utf_8_whatever_charset_the_body_has(operator):
    headers = {"Content-Type": "application/json; charset=utf-16"}
    detail = operator.refused(400, "invalid_parameter", "GET", "/tasks", b"{}", headers, agent="é")
    assert '"agent" cannot be' in detail
    assert detail == operator.refused(400, "invalid_parameter", "GET", "/tasks", agent="é")


def test_more_parameters_than_django_reads_are_refused(operator):
    operator.refused(400, "invalid_parameter", "GET", "/tasks?" + "a&" * 1001)


def test_a_reply_that_cannot_be_rendered_is_a_problem(operator, monkeypatch):
    monkeypatch.setattr(Me, "model_dump", lambda self: float("nan"))
    operator.refused(500, "internal_error", "GET", "/me")
