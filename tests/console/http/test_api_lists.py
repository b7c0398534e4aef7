"""Filters, cursors, and what a list costs."""

from urllib.parse import parse_qs, urlsplit

import psycopg
import pytest
from django.test import override_settings

from tests.support.tasks import tamper
from tests.support.waiting import unique


def test_pages_keep_their_filters_and_hold_still_while_rows_arrive(operator, idle_agent):
    paused, *queued = (operator.start(idle_agent)["id"] for _ in range(6))
    operator.post(f"/tasks/{paused}/pause")
    page = operator.get("/tasks", agent=idle_agent, status="queued", limit=2)
    seen = page["results"]
    while page["next"]:
        operator.start(idle_agent)
        page = operator.get(page["next"])
        seen += page["results"]
    assert [task["id"] for task in seen] == queued[::-1]


def test_rows_of_one_instant_are_each_listed_once(operator, idle_agent):
    ids = [operator.start(idle_agent)["id"] for _ in range(3)]
    tamper("UPDATE ledger_task SET created_at = '2020-01-01Z' WHERE agent = %s", idle_agent)
    listed = [task["id"] for task in operator.all("/tasks", agent=idle_agent, limit=1)]
    assert listed == sorted(ids, reverse=True)


def test_no_row_is_skipped_when_another_of_its_instant_leaves_the_list(operator, idle_agent):
    ids = sorted((operator.start(idle_agent)["id"] for _ in range(3)), reverse=True)
    tamper("UPDATE ledger_task SET created_at = '2020-01-01Z' WHERE agent = %s", idle_agent)
    first = operator.get("/tasks", agent=idle_agent, status="queued", limit=1)
    tamper("UPDATE ledger_task SET status = 'paused' WHERE id = %s", ids[0])
    assert [task["id"] for task in operator.all(first["next"])] == ids[1:]
    tamper("UPDATE ledger_task SET status = 'queued' WHERE id = %s", ids[0])


def test_next_is_under_the_public_url_and_its_cursor_fits_no_other_list(operator, shop):
    with override_settings(PUBLIC_URL="https://agents.example"):
        next = operator.get("/agents", limit=1)["next"]
    assert next.startswith("https://agents.example/api/v1/agents?")
    cursor = parse_qs(urlsplit(next).query)["cursor"][0]
    for wrong in (cursor, "", "é.\0"):
        assert '"cursor"' in operator.refused(400, "invalid_cursor", "GET", "/tasks", cursor=wrong)
    assert operator.all("/agents", limit=2) == operator.all("/agents")


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/tasks?state=queued", ['"state"', "status, agent, limit, cursor"]),
        ("/tasks?status=pending", ['"status"', "'queued'", "'killed'"]),
        ("/tasks?status=", ['"status"', "'queued'"]),
        ("/tasks?status=queued&status=failed", ['"status"', "repeated"]),
        ("/tasks?agent=%00", ['"agent"', "can see"]),
        ("/tasks?agent=%ff", ['"agent"', "can see"]),
        ("/tasks?limit=0", ['"limit"', "1"]),
        ("/tasks?limit=201", ['"limit"', "200"]),
        ("/tasks?limit=ten", ['"limit"', "integer"]),
        ("/approvals?status=in_doubt", ["'pending'"]),
        ("/approvals?task=42", ['"task"', "UUID"]),
        ("/intents?status=pending", ["'in_doubt'"]),
        ("/schema?format=yaml", ['"format"', "none"]),
    ],
)
def test_a_parameter_that_cannot_be_read_is_named(operator, path, words):
    detail = operator.refused(400, "invalid_parameter", "GET", path)
    assert all(word in detail for word in words), detail


def test_an_unreadable_row_is_reported(operator, idle_agent):
    id = operator.start(idle_agent)["id"]
    tamper("UPDATE ledger_task SET status = 'lost' WHERE id = %s", id)
    try:
        assert id in operator.refused(409, "ledger_damaged", "GET", "/tasks", agent=idle_agent)
    finally:
        tamper("UPDATE ledger_task SET status = 'queued' WHERE id = %s", id)


def test_large_arguments_are_left_out_of_lists_only(approver, shop, order):
    note = "x" * 500_000
    request = shop.start(order, "gated", note=note).pending_approval()
    for kind in ("approvals", "intents"):
        response = approver.send("GET", f"/{kind}", task=request.task)
        [row] = response.json()["results"]
        assert (row["arguments"], row["omitted"]) == (None, {"arguments": "large"})
        assert len(response.content) < 2000
        assert approver.get(f"/{kind}/{row['id']}")["arguments"]["note"] == note


def test_queries_do_not_grow_with_rows(shop, approver, monkeypatch):
    tasks = [shop.start(unique("order"), "two_approvers") for _ in range(3)]
    for task in tasks:
        request = task.pending_approval()
        vote = {"digest": request.digest, "reason": "Fine."}
        approver.post(f"/approvals/{request.id}/approve", vote)
    executed, execute = [], psycopg.Cursor.execute

    def counted(cursor, sql, *parameters, **options):
        executed.append(sql)
        return execute(cursor, sql, *parameters, **options)

    def cost(path, limit):
        executed.clear()
        assert len(approver.get(path, limit=limit)["results"]) == limit
        return len(executed)

    monkeypatch.setattr(psycopg.Cursor, "execute", counted)
    for path in ("/agents", "/tasks", "/approvals", "/intents", f"/tasks/{tasks[0].id}/events"):
        cost(path, 3)  # The first reading of a task's payloads is itself recorded.
        assert 0 < cost(path, 3) <= cost(path, 1) + 1, path  # The clock is read once a second.
