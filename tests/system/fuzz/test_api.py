"""Schemathesis on every operation: no server error, and no answer outside the schema.

Made-up ids would meet only 404s, so requests get real ones, and many are a request that works with
one field changed. No watchdog ever sees what they write, so no webhook or mail is sent.
"""

import json
import re
from collections import Counter, defaultdict
from urllib.parse import parse_qsl, quote
from uuid import uuid4

import pytest
import schemathesis
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, connection
from django.test import override_settings
from django.urls import resolve
from schemathesis.core import NOT_SET

from console.reference.api import get_schema
from ledger import verify
from ledger.access import tokens
from ledger.access.actors import COMMAND_LINE
from ledger.models import Job
from tests.console.access.routes import CASES
from tests.support.api import Api
from tests.support.ledgers import rolled_back
from tests.support.runner_by_hand import PROCESS, ByHand
from tests.support.tasks import Run, account
from tests.support.waiting import unique
from tests.system.fuzz.requests import Trial
from workers import actions
from workers.remote.operations import SCHEMAS, SIDE_OPERATIONS

pytestmark = pytest.mark.slow

REMOTE = "/api/v1/remote/"


@pytest.fixture(scope="module")
def schema(ledger):
    with override_settings(RATE_LIMIT=0):
        loaded = schemathesis.openapi.from_wsgi("/api/v1/schema", get_wsgi_application())
        yield loaded
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


def call(operation, request, token):
    for signal in (request_started, request_finished):  # Django's test client connects it again.
        signal.disconnect(close_old_connections)  # It would end the transaction.
    ids = {name: quote(str(id), safe="%") for name, id in request["path_parameters"].items()}
    body = request.get("body", NOT_SET)
    case = operation.Case(path_parameters=ids, query=request.get("query"))
    # As bytes, since the library's own writer refuses some of what a client can send.
    data = b"" if body is NOT_SET else body if isinstance(body, bytes) else json.dumps(body)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    return case, case.call(headers=headers, data=data)


def run_all(schema, chosen, send, known, real):
    operations = [result.ok() for result in schema.get_all_operations()]
    components, statuses, faults = get_schema().root["components"]["schemas"], Counter(), []
    for operation in filter(chosen, operations):
        trial = Trial(operation, send, components)
        trial.run(known[operation.method.upper(), operation.path], real)
        statuses += trial.statuses
        faults += [f"{operation.label}: {k}\n    {v}" for k, v in trial.faults.items()]
        if trial.statuses.keys() <= {401, 403, 404}:
            faults.append(f"{operation.label} was never reached: {trial.statuses}")
    print(f"Requests: {statuses.total():,}. By status: {sorted(statuses.items())}")
    assert not faults, "\n".join(faults)


def requests_that_work(scene):
    """Those of the table of routes, by operation."""
    known = defaultdict(list)
    for case in (case for case in CASES if case.path.startswith("/api/")):
        path, _, query = case.path.format_map(scene).partition("?")
        request = {"path_parameters": (match := resolve(path)).kwargs}
        request["query"] = dict(parse_qsl(query))
        if case.method != "GET":
            text = re.sub(r"{(\w+)}", lambda m: str(scene[m[1]]), json.dumps(case.data))
            request["body"] = json.loads(text)
        known[case.method, "/" + re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", match.route)].append(request)
    return known


def test_the_routes_for_people(schema, scene):
    token = tokens.add_token(COMMAND_LINE, account("admin", "approver", "auditor"))
    reader = Api(token)

    def send(operation, request):
        with rolled_back():
            connection.atomic_blocks[-1]._from_testcase = True  # Lets a durable block nest in it.
            case, response = call(operation, request, token)
            if operation.method != "get" and response.status_code < 300:
                # What was accepted can be read again.
                collection = "/" + operation.path.split("/")[3]
                assert reader.send("GET", collection).status_code < 500, request
        return case, response

    known = requests_that_work(scene)
    check = Job.objects.create(
        id=uuid4(), kind="check", actor="command", status="failed", **_ended(scene["export"])
    )
    known["GET", "/api/v1/checks/{id}"][0]["path_parameters"] = {"id": check.id}
    real = {name: str(scene[name]) for name in ("agent", "task", "digest")}
    real |= {"account": str(scene["account"]), "url": scene["receiver"]}
    run_all(schema, lambda operation: REMOTE not in operation.path, send, known, real)
    check.delete()


def _ended(job):
    return Job.objects.values("created_at", "ended_at", "outcome").get(id=job)


STEP = {"address": "0/0/2", "name": "look", "arguments": {"order": "1"}}
TOOL = unique("pay")
PAY = {"address": "0/0/1", "name": TOOL, "arguments": {"amount": 1}, "hooks": ["readback"]}
ERROR = {"error": {"message": "It failed."}}
ASK = {"schema": {}, "to": [], "escalate_to": [], "expires": 60}
ASK |= {"escalate_after": None, "complaint": None}
CASE = {"key": "{holder}", "title": "A", "stage": "a", "due": 1, "labels": ["a"], "subjects": ["a"]}
OPERATIONS = {
    **dict.fromkeys(["now", "random", "uuid", "interrupts"], ({}, {})),
    "sleep": ({}, {"seconds": 1}),
    "timer": ({}, {"seconds": 1, "ahead_of": None}),
    "clock": ({}, {"reading": [1.0, 2.0]}),
    "survey": ({}, {"since": 0, "times": [{"address": "0/0/1"}]}),
    "lose_sight": ({}, {"calls": ["0/0/1"]}),
    "validated.get": ({}, {}),
    "validated.set": ({"order": "1"}, {"source": "input", "secret": []}),
    "wait_for_server": ({"server": "a", "error": "b"}, {}),
    "model_calls": ({}, {"prompts": True}),
    "conversation.join": ({}, {"conversation": "a"}),
    "conversation.leave": ({}, {"conversation": "a"}),
    "conversation.get": ({}, {}),
    "conversation.set": ({"value": {"id": "a"}}, {"tool_secrets": [["a", "b"]]}),
    "note": ({}, {"text": "A"}),
    "patched": ({}, {"marker": "a"}),
    "case": ({}, CASE),
    "ask": ({"question": "Why?"}, ASK),
    "wait_for_signal": ({"name": "go"}, {"seconds": 1}),
    "signal": ({"task": "{task}", "name": "go", "value": 1}, {}),
    "spawn": ({"agent": "{agent}", "input": {"order": "1"}}, {}),
    "join": ({"tasks": [str(uuid4())]}, {}),
    "publish": ({"topic": "news", "message": {"order": "1"}, "key": "1"}, {}),
    "memory.get": ({"key": "a"}, {}),
    "memory.set": ({"key": "a", "value": 1}, {}),
    "memory.compare_and_set": ({"key": "a", "expected": 1, "value": 2}, {}),
}


def asking_for(name):
    address = f"0/0/1+{name}.1" if name in SIDE_OPERATIONS else "0/0/2"
    given = dict(zip(("arguments", "options"), OPERATIONS[name], strict=True))
    return {"kind": "operation", "name": name, "address": address, **given}


MOVES = {
    "heartbeat": [{}],
    "release": [{}, {"overdue": True}],
    "record": [
        STEP,
        STEP | {"kind": "model", "outcome": {"result": 1}},
        STEP | {"outcome": ERROR},
        *map(asking_for, SCHEMAS),
    ],
    "intent": [
        PAY,
        STEP | {"signature": {"arguments": {"type": "object"}, "result": {}}},
        STEP | {"key": "{holder}", "approval": {}, "hooks": ["before"]},
    ],
    "outcome": [{"intent": "{intent}", "attempt": 1} | end for end in ({"result": 1}, ERROR)],
    "wait": [{"tickets": [None]}],
    "abandon": [{"address": "0/0/1"}],
    "readback": [{"tools": [TOOL]}, {"answer": {"ticket": "", "answer": "absent"}}],
    "undo": [{}, {"undone": "{intent}"}],
    "finish": [{"result": 1}, ERROR, ERROR | {"compensate": True}],
}


@override_settings(LEASE_SECONDS=3600)
def test_the_remote_protocol(schema, own, story):
    """A request meets a task whose lease it holds, with a call in flight. Its writes are kept."""
    service, agent, held = Api.holding("service"), unique("remote"), {}

    def claim():
        holder = {"holder": (key := str(uuid4()))}
        task = service.post("/remote/claim", {**holder, "agent": agent, "key": key})["task"]
        intent = service.post(f"/remote/{task}/intent", holder | PAY)["key"]
        held.update(holder, task=task, intent=intent, agent=story.shop.agent)

    def filled(value):
        if isinstance(value, dict):
            return {name: filled(member) for name, member in value.items()}
        return next((held[name] for name in held if value == f"{{{name}}}"), value)

    def send(operation, request):
        held or claim()
        case, response = call(operation, filled(request), service.token)
        if response.status_code != 400 and not operation.path.endswith("heartbeat"):
            held.clear()
        return case, response

    holder, on_task = {"holder": "{holder}"}, {"path_parameters": {"id": "{task}"}}
    known = {
        ("POST", f"{REMOTE}{{id}}/{name}"): [on_task | {"body": holder | body} for body in bodies]
        for name, bodies in MOVES.items()
    }
    claims = [{"agent": agent, "key": "{intent}"}, {"task": "{task}"}]
    known["POST", f"{REMOTE}claim"] = [{"path_parameters": {}, "body": holder | c} for c in claims]
    real = holder | {"intent": "{intent}", "agent": agent, "unvisited": None}
    run_all(schema, lambda o: REMOTE in o.path and not is_for_runners(o), send, known, real)
    assert verify.verify().damage == []


def is_for_runners(operation):
    return operation.path.startswith(f"{REMOTE}runner/") or operation.path.endswith(
        ("/continue", "/block")
    )


@override_settings(LEASE_SECONDS=3600)
def test_the_routes_for_runners(schema, own):
    """A request meets a runner whose child holds a task. Its writes are kept."""
    runner, held = ByHand(unique("served")), []
    runner.publish()
    task = {"id": str(uuid4())}  # In a path, it stands for whichever task is held.

    def send(operation, request):
        if not held:
            held.append(Run.start(runner.agent, {}).id)
            runner.take()
        if request["path_parameters"] == task:
            request = request | {"path_parameters": {"id": held[0]}}
        case, response = call(operation, request, runner.api.token)
        if response.status_code == 200 and operation.path.endswith(
            ("/continue", "/block", "/lost")
        ):
            actions.kill(COMMAND_LINE, held.pop())
        return case, response

    own_id, child = {"runner": runner.id}, {"holder": runner.holder, "runner": {"id": runner.id}}
    bodies = {
        "runner/join": own_id,
        "runner/publish": own_id | runner.publication(),
        "runner/beat": own_id
        | {"held": [{"task": task["id"], "holder": runner.holder}], "process": PROCESS},
        "runner/poll": own_id | {"agents": {runner.agent: 1}, "running": [task["id"]]},
        "runner/take": child | {"agents": [runner.served()]},
        "runner/lost": own_id | {"holder": runner.holder, "cause": "timeout"},
        "runner/leave": own_id,
        "{id}/continue": child | {"state": {}},
        "{id}/block": child | {"address": "0/0/1", "why": "Unreadable."},
    }
    known = {
        ("POST", REMOTE + path): [{"path_parameters": task if "{id}" in path else {}, "body": body}]
        for path, body in bodies.items()
    }
    run_all(schema, is_for_runners, send, known, {"holder": runner.holder})
