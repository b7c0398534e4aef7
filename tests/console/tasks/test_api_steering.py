"""Cases, search, signals, budgets, forks and bulk operations."""

from uuid import uuid4

import pytest

from ledger.models import Tag
from ledger.store import cases
from tests.support.api import Api
from tests.support.tasks import Run
from tests.support.waiting import unique


def start(api, agent, headers=(), **case):
    return api.post("/tasks", {"agent": agent, **case}, 201, headers)


def ids(api, **query):
    return [task["id"] for task in api.all("/tasks", **query)]


def test_a_case_is_set_changed_and_partly_withheld(operator, idle_agent):
    case = {"key": "T-1", "title": "Kettle", "stage": "new", "labels": ["vip"], "subjects": ["c1"]}
    task = start(operator, idle_agent, due=0, **case)
    assert task.items() >= (case | {"overdue": True}).items()
    operator.refused(409, "key_in_use", "POST", "/tasks", {"agent": idle_agent, "key": "T-1"})
    path = f"/tasks/{task['id']}"
    operator.refused(400, "invalid_case", "PATCH", path, {})
    changed = operator.send("PATCH", path, {"stage": "review", "subjects": ["c2"]}).json()
    assert (changed["title"], changed["subjects"]) == ("Kettle", ["c1", "c2"])
    assert (changed["stage"], changed["overdue"]) == ("review", False)
    [seen] = Api.holding("viewer").all("/tasks", agent=idle_agent)
    assert (seen["title"], seen["stage"], seen["labels"]) == (None, "review", ["vip"])
    assert seen["omitted"] == {"case": "withheld"}
    assert operator.get(f"{path}/state", seq=2)["stage"] == "new"
    operator.refused(404, "not_found", "GET", f"{path}/state", seq=9)


def test_tasks_are_filtered_and_counted_by_stage(operator, idle_agent):
    late = start(operator, idle_agent, stage="review", due=0, labels=["a b"])["id"]
    early = start(operator, idle_agent, stage="review", due=3600, subjects=["Ada@x.test"])["id"]
    done = start(operator, idle_agent, stage="filed", due=0)["id"]
    operator.post(f"/tasks/{done}/cancel")
    for query, expected in [
        ({"stage": "review", "limit": 1}, [early, late]),
        ({"overdue": "true"}, [late]),
        ({"overdue": "false"}, [done, early]),
        ({"label": "a b"}, [late]),
        ({"subject": "ada@X.test"}, [early]),
        ({"status": "unfinished"}, [early, late]),
        ({"starter": operator.account.username, "since": "2001-01-01"}, [done, early, late]),
        ({"until": "2001-01-01"}, []),
    ]:
        assert ids(operator, agent=idle_agent, **query) == expected, query
    assert operator.get("/stages", agent=idle_agent)["results"] == [
        {"name": "review", "count": 2, "overdue": 1},
        {"name": "filed", "count": 1, "overdue": 0},
    ]


@pytest.mark.parametrize(
    "query",
    [{"q": " "}, {"q": "\0"}, {"tool": "none"}, {"starter": "nobody at all"}, {"overdue": "x"}],
)
def test_a_filter_that_cannot_be_read_is_refused(operator, query):
    operator.refused(400, "invalid_parameter", "GET", "/tasks", **query)


def test_search_takes_whatever_was_pasted(operator, idle_agent):
    key, sent, label = unique("Ticket "), unique("request"), unique("label")
    id = start(operator, idle_agent, {"Idempotency-Key": sent}, key=key, labels=[label])["id"]
    public = [f" {id.upper()}\n", id[:8], id.replace("-", " "), f"http://x/tasks/{id}/#a", label]
    private = [f"  {key}\t", f'"{key}"\u200b', sent]
    viewer = Api.holding("viewer")
    assert [ids(operator, q=q) for q in public + private] == [[id]] * 8
    assert [ids(viewer, q=q) for q in public + private] == [[id]] * 5 + [[]] * 3
    assert ids(Api.holding("operator", agents=[unique("other")]), q=id) == []
    viewer.refused(403, "forbidden", "GET", "/tasks", key=key)


def test_a_call_finds_its_task_by_tool_business_key_or_idempotency_key(operator, shop, order):
    task = shop.start(order, "keyed").reaches("completed")
    for query in [{"q": order}, {"q": str(task.intent.id)}]:
        assert ids(operator, tool=task.intent.tool, **query) == [str(task.id)]
    outsider = Api.holding("operator", agents=[unique("other")])
    for query in [{"tool": task.intent.tool}, {"starter": operator.account.username}]:
        outsider.refused(400, "invalid_parameter", "GET", "/tasks", **query)


def test_one_call_signals_or_starts(idle_agent, operator):
    helpdesk, key = Api.holding("service"), unique("ticket")
    body = {"agent": idle_agent, "key": key, "name": "reply", "value": "Hello", "title": "Kettle"}
    first = helpdesk.post("/signals", body, 201, {"Idempotency-Key": "1"})
    reached = {"task": first["task"], "started": False}
    assert helpdesk.post("/signals", body, 200, {"Idempotency-Key": "1"}) == reached
    assert helpdesk.post("/signals", body, 200, {"Idempotency-Key": "2"}) == reached
    path = f"/tasks/{first['task']}"
    helpdesk.post(f"{path}/signals", {"name": "other"})
    task = operator.post(f"{path}/interrupt", {"message": "Be brief."})
    assert [s["name"] for s in task["unread_signals"]] == ["reply", "reply", "other", "!interrupt"]
    assert task["title"] == "Kettle"
    operator.post(f"{path}/cancel")
    operator.refused(409, "task_ended", "POST", f"{path}/signals", {"name": "late"})
    assert helpdesk.post("/signals", body, 201)["task"] != first["task"]
    assert Tag.objects.filter(value=cases.tag("key", key)).count() == 2


def test_each_task_of_a_bulk_operation_has_its_own_result(operator, idle_agent):
    live, ended = (start(operator, idle_agent)["id"] for _ in range(2))
    operator.post(f"/tasks/{ended}/kill")
    body = {"action": "pause", "tasks": [ended, str(uuid4()), live, live], "reason": "Outage."}
    results = operator.post("/tasks/bulk", body)["results"]
    assert [r["code"] for r in results] == ["task_ended", "not_found", None]
    assert Run(live).types() == ["task.created", "task.paused"]


def test_budget_mark_and_fork(operator, shop, target, order):
    task = shop.start(order).reaches("completed")
    path = f"/tasks/{task.id}"
    assert operator.post(f"{path}/judge", {"right": False})["judged_right"] is False
    operator.refused(400, "budget_not_raised", "POST", f"{path}/budget", {"calls": 1})
    assert operator.post(f"{path}/budget", {"cost": "2000.10"})["budget"]["cost"] == "2000.1"
    operator.refused(409, "not_failed", "POST", f"{path}/retry")
    [effect] = operator.get(f"{path}/fork", seq=2)["already_happened"]
    assert (effect["id"], effect["holds_key"]) == (str(task.intent.id), False)
    then = operator.get(f"{path}/state", seq=task.intent.seq + 1)
    assert (then["status"], then["intents"][0]["status"]) == ("running", "in_flight")
    body, once = {"seq": task.records("task.completed").header.seq}, {"Idempotency-Key": "1"}
    fork = operator.post(f"{path}/fork", body, 201, once)
    assert operator.post(f"{path}/fork", body, 201, once)["id"] == fork["id"]
    assert (fork["source"], fork["relation"]) == (str(task.id), "fork")
    assert ids(operator, source=task.id) == [fork["id"]]
    Run(fork["id"]).reaches("completed")
    assert len(target.refunds[order]) == 1
