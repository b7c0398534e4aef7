import re

import psycopg
import pytest

from console.http.pages import listing
from console.tasks import paging
from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.models import Task
from ledger.store import cases, writer
from tests.support.signed_in import POLL, hidden, signed_in, words
from tests.support.tasks import tamper
from tests.support.unattended import WORKER
from workers import actions


def lengthen(task, pairs):
    def decide(draft):
        for _ in range(pairs):
            draft.add(f.TaskPaused(), reason=b'"Hold."')
            draft.add(f.TaskResumed())

    writer.append(writer.FromTables(task.id), COMMAND_LINE.id, decide)


def found(pattern, page):
    return re.findall(pattern, page.text)


def test_paging_meets_each_task_once_though_more_arrive(idle, monkeypatch):
    monkeypatch.setattr(listing, "PAGE", 2)
    client = signed_in("viewer", agents=[idle.agent])
    newest_first = [str(idle.start().id) for _ in range(5)][::-1]
    seen, links = [], [""]
    while links:
        page = client.get(f"/tasks/{links[0]}")
        seen += found('id="row-(.+?)"', page)
        links = found('rel="next" href="(.+?)"', page)
        idle.start()
    assert seen == newest_first


def test_filters_narrow_the_list(idle):
    signed_in("viewer", agents=[idle.agent])  # A grant makes the agent known.
    paused, _ = idle.start(), idle.start()
    actions.pause(COMMAND_LINE, paused.id)
    client = signed_in("viewer")
    page = client.get("/tasks/", {"status": "paused", "agent": idle.agent})
    assert found('id="row-(.+?)"', page) == [str(paused.id)]
    assert "Nothing matches" in words(client.get(f"/tasks/?status=failed&agent={idle.agent}"))


@pytest.mark.parametrize(
    "query",
    ["status=done", "stauts=failed", "status=failed&status=queued", "agent=%00<i>", "after=7"],
)
def test_a_filter_that_cannot_be_read_is_an_error(ledger, query):
    page = signed_in("viewer").get(f"/tasks/?{query}")
    assert page.status_code == 400
    assert "Clear the filters" in words(page)
    assert "<i>" not in page.text


def test_pause_resume_and_kill_are_recorded_with_who_and_why(idle):
    client, task = signed_in("operator"), idle.start()
    url, name = f"/tasks/{task.id}/", client.account.username
    for action in ["pause", "resume", "kill"]:
        page = client.post(url, {"action": action, "reason": "<b>Why</b>\u202e"}, follow=True)
    assert task.types()[1:] == ["task.paused", "task.resumed", "task.killed"]
    assert all(f"{name} {did} the task." in words(page) for did in ["paused", "resumed", "killed"])
    assert "&lt;b&gt;Why" in page.text
    assert "<b>" not in page.text
    assert "\u202e" not in page.text


def test_a_second_click_is_refused_and_the_reason_is_kept(idle):
    client, task = signed_in("operator"), idle.start()
    form = {"action": "kill", "reason": "It is stuck."}
    client.post(f"/tasks/{task.id}/", form)
    again = client.post(f"/tasks/{task.id}/", form | {"reason": "Typed twice."})
    assert again.status_code == 409
    assert "already ended" in words(again)
    assert "Typed twice." in words(again)
    assert task.types().count("task.killed") == 1


def test_a_long_task_opens_on_its_latest_events_and_pages_back(idle):
    client, task = signed_in("viewer"), idle.start()
    lengthen(task, 60)
    url = f"/tasks/{task.id}/"
    assert found(r'id="event-(\d+)"', client.get(url)) == [str(n) for n in range(82, 122)]
    first = client.get(url, {"after": 0})
    assert found(r'id="event-(\d+)"', first) == [str(n) for n in range(1, paging.PAGE + 1)]
    assert "?after=40#" in first.text
    assert found(r'id="event-(\d+)"', client.get(url, {"before": 3})) == ["1", "2"]
    of_a_kind = client.get(url, {"kind": "people", "before": 72})
    assert found(r'id="event-(\d+)"', of_a_kind) == [str(n) for n in range(32, 72)]
    assert {client.get(url, {"after": bad}).status_code for bad in ["-1", "121", "x"]} == {400}


def test_a_large_value_is_loaded_only_on_demand(idle):
    client, task = signed_in("auditor"), idle.start(scan="x" * 3_000_000 + "END")
    page = client.get(f"/tasks/{task.id}/")
    assert len(page.content) < 50_000
    url = found('hx-get="(/tasks/[^"]+/parts/[^"]+)/"', page)[0]
    assert "more characters follow" in words(client.get(f"{url}/", headers=POLL))
    whole = client.get(f"{url}.txt")
    assert whole["Content-Type"].startswith("text/plain")
    assert "x" * 3_000_000 + "END" in whole.text


def test_damage_is_shown_in_its_place(idle, undone):
    client, task = signed_in("auditor"), idle.start(note="Hello")
    lengthen(task, 2)
    actions.kill(COMMAND_LINE, task.id)
    undone()
    tamper("DELETE FROM ledger_event WHERE chain = %s AND seq = 2", task.id)
    tamper("UPDATE ledger_event SET facts = '{}' WHERE chain = %s AND seq = 4", task.id)
    tamper("UPDATE ledger_part SET ciphertext = ciphertext || 'x' WHERE chain = %s", task.id)
    said = words(client.get(f"/tasks/{task.id}/"))
    assert "Event 2 cannot be trusted: it is missing." in said
    assert "Event 4 cannot be trusted: its facts do not match its header." in said
    assert "This payload is missing or has been altered." in said
    part = client.get(f"/tasks/{task.id}/parts/{task.row.input}/")
    assert part.status_code == 500
    assert "The record is damaged" in words(part)


def test_a_diverged_task_shows_both_calls(idle):
    task = idle.start()
    blocked = f.TaskBlocked(why="diverged", address="0/0/1")
    parts = {"recorded": b'{"to":"a","amount":50}', "requested": b'{"to":"a","amount":500}'}
    writer.append(writer.FromTables(task.id), "command", lambda d: d.add(blocked, **parts))
    said = words(signed_in("operator").get(f"/tasks/{task.id}/"))
    assert re.search("Recorded in the ledger to a amount differs 50 ", said)
    assert re.search("Requested by the code now to a amount differs 500 ", said)


def test_a_deduplicated_call_links_to_the_first_task(shop, order):
    first = shop.start(order, "keyed").reaches("completed")
    second = shop.start(order, "keyed").reaches("completed")
    page = signed_in("viewer").get(f"/tasks/{second.id}/")
    assert f'href="/tasks/{first.id}/">View the first task' in page.text


@pytest.mark.parametrize("path", ["/", "/tasks/", "/tasks/{}/"])
def test_a_poll_gets_a_page_only_when_something_changed(idle, path):
    client, task = signed_in("operator", agents=[idle.agent]), idle.start()
    url = path.format(task.id)
    poll = POLL | {"X-Shown": found('data-version="(.+?)"', client.get(url))[0]}
    assert client.get(url, headers=poll).status_code == 204
    actions.pause(COMMAND_LINE, task.id)
    assert client.get(url, headers=poll).status_code == 200


def test_queries_do_not_grow_with_rows(idle, shop, order, monkeypatch):
    client, task = signed_in("admin", "approver", agents=[idle.agent, shop.agent]), idle.start()
    shop.start(order, "gated").pending_approval()
    statements, execute = [], psycopg.Cursor.execute

    def spy(cursor, sql, *arguments, **options):
        statements.append(sql)
        return execute(cursor, sql, *arguments, **options)

    def count(url):
        client.get(url)  # The first look at a payload is recorded.
        statements.clear()
        assert client.get(url).status_code == 200
        return sum(sql != "SELECT ledger_now()" for sql in statements)

    monkeypatch.setattr(psycopg.Cursor, "execute", spy)
    urls = ["/", "/tasks/", "/approvals/", "/intents/?status=all", f"/tasks/{task.id}/"]
    few = [count(url) for url in urls]
    lengthen(task, 10)
    for more in [shop.start(order, "gated") for _ in range(3)]:
        more.pending_approval()
        idle.start()
    assert [count(url) for url in urls] == few
    assert min(few) > 0


@pytest.mark.parametrize(("typed", "title"), [("Mine", "Mine"), ("", "The agent's")])
def test_a_title_that_was_typed_is_not_replaced_by_the_agents(idle_agent, typed, title):
    client, url = signed_in("operator"), f"/tasks/new/?agent={idle_agent}"
    form = {"once": hidden(client.get(url), "once"), "title": typed, "input": "{}"}
    page = client.post(url, form).url

    def describe(draft):
        draft.add(f.TaskClaimed(worker=WORKER, epoch=1))
        cases.change(draft, {"title": "The agent's", "stage": "packing"}, "0/0/0+case.1")

    writer.append(writer.FromTables(Task.objects.get(agent=idle_agent).id), WORKER, describe)
    assert f"{title} Running" in words(client.get(page))
    assert "Stage packing" in words(client.get(page))
