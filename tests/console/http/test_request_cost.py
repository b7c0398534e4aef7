"""The busiest routes ask the database little, and say no less for it."""

import httpx
import psycopg
import pytest
from django.conf import settings

import counterfoil as cf
from ledger.access import tokens
from ledger.store import database, reading
from tests.support.api import Api, in_process
from tests.support.tasks import account
from tests.support.waiting import unique


@pytest.fixture
def statements(monkeypatch):
    """Calls a function five times, and returns the fewest statements that one call sent.

    The first call fills caches, and a heartbeat or another process's event can add to any.
    """
    asked, execute = [], psycopg.Cursor.execute

    def counting(cursor, sql, *arguments, **options):
        asked.append(str(sql))
        return execute(cursor, sql, *arguments, **options)

    def count(act):
        asked.clear()
        act()
        return len([sql for sql in asked if sql != "SELECT ledger_now()"])

    monkeypatch.setattr(psycopg.Cursor, "execute", counting)
    return lambda act: min(count(act) for _ in range(5))


def looks_of(api):
    events = reading.system_events(["payloads.opened"], skip_damaged=True)
    own = (event for event in events if event.header.actor == api.account.actor_id)
    return [str(task) for event in own for task in event.facts.tasks]


def _pays(card: str, note: str) -> None:
    pass


def test_a_start_is_answered_as_the_task_then_reads_and_is_no_look(publish, order):
    starter, person = Api.holding("operator"), account("viewer")
    body = {
        "agent": publish(_pays, secret=["card"], budget=cf.Budget(calls=7)),
        "input": {"card": "4242424242424242", "note": "Paid with 4242424242424242"},
        "on_behalf_of": person.username,
        "key": order,
        "title": "A refund",
        "stage": "new",
        "due": 0,
        "labels": ["b", "a"],
        "subjects": ["someone"],
    }
    started = starter.post("/tasks", body, 201)
    assert "4242" not in str(started["input"]) and looks_of(starter) == []
    assert started == starter.get(f"/tasks/{started['id']}")
    assert looks_of(starter) == [started["id"]]


def test_a_repeated_start_reads_the_task_back_and_is_a_look(idle_agent, order):
    starter, key = Api.holding("operator"), {"Idempotency-Key": order}
    first = starter.post("/tasks", {"agent": idle_agent}, 201, key)
    starter.post("/tasks", {"agent": idle_agent}, 200, key)
    assert looks_of(starter) == [first["id"]]


def test_a_start_takes_four_statements(operator, publish, statements):
    agent = publish()
    assert statements(lambda: operator.start(agent)) <= 4


@cf.tool(name=unique("add"))
def add_one(n: int) -> int:
    return n + 1


def test_a_remote_tool_call_takes_eight_statements(ledger, statements, order):
    http = httpx.Client(transport=httpx.MockTransport(in_process))
    client = cf.Client("http://127.0.0.1", Api.holding("service").token, http=http)
    numbers = iter(range(5))
    with client.task(unique("remote"), key=order):
        assert statements(lambda: add_one(next(numbers))) <= 8


def test_a_token_is_checked_on_a_new_connection_if_the_kept_one_has_died(operator):
    [(pid,)] = database.query("SELECT pg_backend_pid()")
    with psycopg.connect(settings.DATABASE_CONNINFO) as other:
        other.execute("SELECT pg_terminate_backend(%s, 30000)", [pid])
    assert tokens.accept(operator.token).name == operator.account.username
