"""Starting, reading and stopping tasks."""

from decimal import Decimal

import pytest

from tests.support.api import Api
from tests.support.tasks import Run, tamper


def test_a_new_task_is_at_its_location_with_an_empty_input_by_default(operator, idle_agent):
    response = operator.send("POST", "/tasks", {"agent": idle_agent})
    task = operator.get(response.headers["Location"])
    assert (response.status_code, response.json()) == (201, task)
    assert (task["agent"], task["status"], task["input"]) == (idle_agent, "queued", {})
    assert task["starter_name"] == operator.account.username


def test_an_idempotency_key_starts_one_task_for_each_account(operator, idle_agent, order):
    body, key = {"agent": idle_agent, "input": {"a": 1}}, {"Idempotency-Key": order}
    first = operator.post("/tasks", body, 201, key)
    assert operator.post("/tasks", body, 200, key) == first
    other = body | {"input": {"a": 2}}
    assert first["id"] in operator.refused(
        409, "idempotency_key_reused", "POST", "/tasks", other, key
    )
    second = Api.holding("service").post("/tasks", body, 201, key)
    listed = [task["id"] for task in operator.all("/tasks", agent=idle_agent)]
    assert listed == [second["id"], first["id"]]


def test_wrong_input_names_what_the_agent_takes(operator, shop):
    body = {"agent": shop.agent, "input": {"ordre": "1"}}
    assert "pause" in operator.refused(400, "invalid_input", "POST", "/tasks", body)
    assert shop.agent in operator.refused(400, "unknown_agent", "POST", "/tasks", {"agent": "shp"})


@pytest.mark.parametrize(
    "sent",
    ["19.99", "0.1", '"19.90"', "0.10000000000000000001", "12345678901234567890123456789012"],
)
def test_an_amount_reaches_the_agent_and_comes_back_with_its_digits(operator, shop, order, sent):
    body = f'{{"agent": "{shop.agent}", "input": {{"order": "{order}", "amount": {sent}}}}}'
    task = operator.post("/tasks", body.encode(), 201)
    Run(task["id"]).reaches("completed")
    events = operator.all(f"/tasks/{task['id']}/events")
    quote = next(event for event in events if event["type"] == "step.completed")
    assert quote["parts"]["result"] == str(task["input"]["amount"]) == str(Decimal(sent.strip('"')))


def test_awkward_values_are_kept(operator, idle_agent):
    input = {"nul\0": "a\0b", "huge": 7**4000, "$": "decimal", "flip": "\u202e", "\udc00": "\ud800"}
    response = operator.send("POST", "/tasks", {"agent": idle_agent, "input": input})
    del input["\udc00"]
    assert response.json()["input"] == input | {"\\udc00": "\\ud800"}
    assert response.content.isascii()


def test_input_may_nest_as_deep_as_a_body(operator, idle_agent):
    deep = []
    for _ in range(97):
        deep = [deep]
    task = operator.start(idle_agent, deep=deep)
    assert operator.all(f"/tasks/{task['id']}/events")[0]["parts"]["input"] == {"deep": deep}


def test_a_failed_task_gives_its_error(operator, shop, order):
    task = shop.start(order, "no_such_tool").reaches("failed")
    found = operator.get(f"/tasks/{task.id}")
    assert (found["error"]["type"], found["result"], found["omitted"]) == ("KeyError", None, {})


def test_pause_resume_and_kill_answer_with_the_task_as_it_now_is(operator, idle_agent):
    path = f"/tasks/{operator.start(idle_agent)['id']}"
    assert operator.post(f"{path}/pause")["status"] == "paused"
    operator.refused(409, "already_paused", "POST", f"{path}/pause")
    assert operator.post(f"{path}/resume", {})["status"] == "queued"
    killed = operator.post(f"{path}/kill", {"reason": "A duplicate."})
    assert (killed["status"], killed["reason"]) == ("killed", "A duplicate.")


def test_events_come_in_pages_with_their_facts_and_parts(operator, shop, order):
    task = shop.start(order).reaches("completed")
    events = operator.all(f"/tasks/{task.id}/events", limit=2)
    assert [(e["seq"], e["type"], e["hash"]) for e in events] == [
        (e.header.seq, e.header.type, e.hash) for e in task.events()
    ]
    assert events[0]["actor_name"] == "command line"
    created = next(event for event in events if event["type"] == "intent.created")
    assert created["facts"]["tool"] == task.intent.tool
    assert created["action"] == task.intent.digest
    assert created["parts"]["arguments"]["amount"] == "250.00"
    following = operator.get(f"/tasks/{task.id}/events", after=len(events))
    assert following == {"results": [], "next": None}


def test_damage_is_reported_in_its_place(operator, shop, order):
    task = shop.start(order, "gated")
    task.pending_approval()
    path = f"/tasks/{task.id}"
    operator.post(f"{path}/pause")
    tamper("DELETE FROM ledger_event WHERE chain = %s AND seq = 2", task.id)
    tamper("DELETE FROM ledger_part WHERE chain = %s AND prefix = %s", task.id, task.row.input[:32])
    first, second, third, *_ = operator.all(f"{path}/events")
    assert (first["parts"], first["omitted"]) == ({}, {"input": "damaged"})
    assert (second["type"], second["damage"]["kind"], third["damage"]) == (None, "missing", None)
    assert operator.post(f"{path}/kill")["omitted"] == {"input": "damaged"}


def test_a_blocked_task_says_why(operator, approver, shop, order):
    task = shop.start(order, "gated")
    approval = task.pending_approval()
    tamper("DELETE FROM ledger_event WHERE chain = %s AND seq = 2", task.id)
    approver.post(f"/approvals/{approval.id}/approve", {"digest": approval.digest})
    found = operator.get(f"/tasks/{task.reaches('blocked').id}")
    assert found["blocked"] == "damaged"
    assert "event 2: it is missing" in found["reason"]
