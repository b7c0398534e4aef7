"""The task's page, over histories that real workers wrote."""

import html
import re
import time
from itertools import groupby

import psycopg
import pytest
from playwright.sync_api import expect

from console.tasks import spans, waterfall
from console.tasks.views import events, forks
from ledger.models import Task
from ledger.store import clock
from ledger.viewing import past
from tests.support.api import Api
from tests.support.signed_in import POLL, hidden, section, signed_in, words
from tests.support.tasks import Run, approve, tamper
from tests.support.waiting import unique

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def eventful(crew, target):
    """It looks, crashes, is approved, sleeps, has a child and is signalled."""
    target.script(order := unique("order"), "crash", "exit")
    steps = [("look", "a"), ("point", "crash"), ("gated", "1"), ("sleep", 0.2)]
    task = crew.script(order, *steps, ("child", []), ("signal", None), ("pay", "2"))
    approve(task.pending_approval())
    task.reaches("waiting", "signal")
    signed_in("operator").post(f"/tasks/{task.id}/", {"action": "signal", "signal": "go"})
    return task.reaches("completed")


def shown(page):
    return [int(seq) for seq in re.findall(r'id="event-(\d+)"', page.text)]


def test_each_call_is_one_unit_with_its_approval_and_its_cause(eventful):
    page = signed_in("viewer").get(f"/tasks/{eventful.id}/")
    assert sorted(shown(page)) == list(range(1, eventful.row.seq + 1))
    gated, plain = (unit.split("</ol>")[0] for unit in page.text.split('<li class="call-group')[1:])
    for said in ["held for approval", "</bdi> approved", "took up the task", "succeeded"]:
        assert said in gated
    assert "<details open>" in gated and "<details open>" not in plain
    step = eventful.records("step.completed").header.seq
    assert f'href="#event-{step}">Cause: event {step}' in gated
    assert f'href="#event-{eventful.records("lease.lost").header.seq}">First problem' in page.text
    assert "took over the task" in words(page)
    assert "Child" in section(page, "related")


def test_a_kind_shows_only_its_events_on_the_page_and_in_the_api(eventful):
    client, api, types = signed_in("viewer"), Api.holding("viewer"), eventful.types()
    for kind, expected in [
        ("problems", ["lease.lost"]),
        ("steps", ["step.completed"]),
        ("people", ["task.created", "vote.cast", "approval.granted", "signal.received"]),
        ("models", []),
    ]:
        seqs = shown(client.get(f"/tasks/{eventful.id}/", {"kind": kind}))
        assert [types[seq - 1] for seq in seqs] == expected
        assert [
            e["seq"] for e in api.all(f"/tasks/{eventful.id}/events", kind=kind, limit=1)
        ] == seqs


def test_queries_do_not_grow_with_calls_children_or_titles(crew, monkeypatch):
    client, statements, execute = signed_in("admin"), [], psycopg.Cursor.execute

    def spy(cursor, sql, *arguments, **options):
        statements.append(sql)
        return execute(cursor, sql, *arguments, **options)

    def counts(times):
        steps = [("pay", "1"), ("child", [["case", {"title": "A child", "stage": "new"}]])] * times
        id = crew.script(unique("order"), *steps).reaches("completed").id
        for url in [f"/tasks/{id}/", f"/tasks/{id}/?kind=tools", f"/tasks/?source={id}"]:
            client.get(url)  # The first look at a payload is recorded.
            statements.clear()
            assert client.get(url).status_code == 200
            yield sum(sql != "SELECT ledger_now()" for sql in statements)

    monkeypatch.setattr(psycopg.Cursor, "execute", spy)
    assert list(counts(1)) == list(counts(4))


def test_the_waterfall_agrees_with_the_fold(eventful):
    row, history = eventful.row, eventful.events()
    found = spans.statuses(history, clock.now())
    assert (found[0].start, found[-1].end) == (row.created_at, row.status_at)
    for at, group in groupby(history[:-1], lambda event: event.header.at):
        status = past.state_at(row, list(group)[-1].header.seq).task.status
        assert [span.state for span in found if span.start <= at < span.end] in ([status], [])


def test_parallel_calls_get_a_lane_each(crew, target, order):
    holds = [target.hold(order, name) for name in "ab"]
    task = crew.start_agent("threaded", order=order, names=["a", "b"])
    assert all(hold.pid for hold in holds)
    time.sleep(1)  # A step is drawn back from its commit, so a brief overlap may not show.
    for hold in holds:
        hold.release()
    row = task.reaches("waiting", "signal").row
    assert [name for name, _ in waterfall.of(row, row.seq, str).tracks] == ["look", "look"]


def test_a_past_prompt_is_shown_whole_to_those_who_may_read_it(crew, monkeypatch):
    monkeypatch.setattr(events, "MESSAGES", 3)
    task = crew.start_agent("talker", turns=3, size=600).reaches("waiting", "signal")
    seq, client = task.records("model.replied", 3).header.seq, signed_in("auditor")
    url = f"/tasks/{task.id}/events/{seq}/conversation/"
    call = Api.holding("auditor").get(f"/tasks/{task.id}/model-call", seq=seq)
    assert (len(call["prompt"]["messages"]), call["cost"]) == (5, "0.0045")
    assert url in client.get(f"/tasks/{task.id}/").text
    latest, first = client.get(url), client.get(url, {"to": 2})
    said = section(first, "prompt") + section(latest, "prompt")
    assert all(said.count(message["content"]) == 1 for message in call["prompt"]["messages"])
    assert call["reply"]["text"] in section(latest, "reply")
    assert "Tokens read 1,000 Tokens written 100 Cost 0.0045" in section(latest, "usage")
    assert "Withheld" in section(signed_in("viewer").get(url), "prompt")


def test_the_state_as_of_an_event_is_one_step_from_its_details(eventful):
    client, seq = signed_in("auditor"), eventful.records("approval.requested").header.seq
    details = client.get(f"/tasks/{eventful.id}/events/{seq}/details/", headers=POLL)
    then = client.get(re.search('href="([^"]+/state/)"', details.text)[1])
    assert "Awaiting approval" in section(then, "calls")
    assert client.get(f"/tasks/{eventful.id}/events/999/state/").status_code == 404


def test_a_fork_shows_what_has_happened_and_is_made_once(crew, order, paid):
    task = crew.script(order, ("once", "a"), ("pay", "b")).reaches("completed")
    client, url = signed_in("operator"), f"/tasks/{task.id}/events/2/fork/"
    page = client.get(url)
    assert "1 effect has already happened" in words(page)
    assert re.search("business key stops.*same call is not sent again", section(page, "happened"))
    [made] = {client.post(url, {"once": hidden(page, "once")}).url for _ in range(2)}
    Run(Task.objects.get(source=task.id).id).reaches("completed")
    assert paid() == ["a", "b"]
    assert "Forked from" in section(client.get(made), "related")


def test_a_failed_task_is_retried_and_its_result_marked(crew, target, order):
    target.script(order, "answer", "raise")
    task, client = crew.start_agent("checked", order=order).reaches("failed"), signed_in("operator")
    url = f"/tasks/{task.id}/retry/"
    assert url in client.get(f"/tasks/{task.id}/").text
    assert "only the calls that made it fail" in words(client.get(url))
    made = client.post(url).url
    retried = task.reaches("completed")
    page = client.post(made, {"action": "wrong", "reason": "Too vague."}, follow=True)
    assert retried.row.judged_right is False
    assert "marked wrong" in words(page) and "Too vague." in words(page)


def test_a_spent_budget_is_raised(crew, order):
    task = crew.start_agent("runaway", order=order, same=False, until=35).reaches("blocked")
    client, url = signed_in("operator"), f"/tasks/{task.id}/"
    assert "Calls 30 of 30" in section(client.get(url), "usage")
    refused = client.post(url, {"action": "budget", "limits.calls": "1,000"})
    assert refused.status_code == 400 and 'value="1,000"' in refused.text
    client.post(url, {"action": "budget", "limits.calls": "1 000"})
    assert task.result() == "done"


def test_a_start_form_keeps_what_was_typed_and_starts_once(crew, order):
    client, url = signed_in("operator"), f"/tasks/new/?agent=leaf{crew.suffix}"
    form = {"once": hidden(client.get(url), "once"), "input.order": order, "labels": "a\r\nb"}
    refused = client.post(url, form | {"input.number": "<two>"})
    assert refused.status_code == 400
    assert all(html.escape(typed) in refused.text for typed in (order, "<two>"))
    [made] = {client.post(url, form | {"input.number": "2"}).url for _ in range(2)}
    assert "Labels a b" in section(client.get(made), "case")


def test_an_operator_starts_follows_signals_and_cancels_a_task(tab, crew, order, paid):
    page, key = tab.page, unique("T-")
    tab.sign_in("operator")
    page.goto(f"/tasks/new/?agent=patching{crew.suffix}")
    page.get_by_label("Order").fill(order)
    page.get_by_label("Title").fill("A kettle " + "ש" * 200)
    page.get_by_role("button", name="Start task").click()
    expect(page.locator("#status-line")).to_contain_text("for the signal go")
    page.get_by_label("Details of event 1", exact=True).click()
    expect(page.locator("#event-1")).to_contain_text("State as of this event")
    page.get_by_text("Signal…").click()
    expect(page.get_by_label("Name")).to_have_value("go")
    page.get_by_role("button", name="Send signal").click()
    expect(page.locator("#status-line")).to_contain_text("Completed")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375

    task = crew.script(order, ("reserve", "x"), ("signal", None), case={"key": key})
    task.reaches("waiting", "signal")
    page.goto("/tasks/")
    page.get_by_label("Find a task").fill(f" {key} ")
    page.keyboard.press("Enter")
    expect(page.locator("#rows tbody tr")).to_have_count(1)
    page.get_by_label("Select task").check()
    page.get_by_role("button", name="Cancel…").click()
    page.get_by_label("Reason").fill("The customer withdrew.")
    page.get_by_role("button", name="Cancel 1 task").click()
    expect(page.locator("#results li")).to_contain_text("Cancel")  # It may still be undoing.
    task.reaches("cancelled")
    assert paid() == ["first", "x", "undo x"]


def test_a_state_folded_from_snapshots_is_the_one_folded_from_the_start(crew, order, monkeypatch):
    task = crew.script(order, *(("pay", str(n)) for n in range(6))).reaches("completed")
    monkeypatch.setattr(past, "RECENT_CALLS", 2)

    def states():
        found = (past.state_at(task.row, seq) for seq in range(task.row.seq, 0, -1))
        return [(state.task, past.recent_calls(state)) for state in found]

    whole = states()
    monkeypatch.setattr(past, "STRIDE", 4)
    assert states() == whole
    assert len(past.state_at(task.row, task.row.seq).intents) < 6
    tamper("UPDATE ledger_snapshot SET mark = mark + 1 WHERE task = %s", task.id)
    assert states() == whole


def test_a_long_tasks_fork_page_comes_before_its_plan(crew, order, monkeypatch):
    task = crew.script(order, ("pay", "a")).reaches("completed")
    monkeypatch.setattr(forks, "LONG", 3)
    client, url = signed_in("operator"), f"/tasks/{task.id}/events/2/fork/"
    first = client.get(url)
    assert "Fork task" not in words(first)
    plan = client.get(url + re.search('hx-get="([?][^"]+)"', first.text)[1], headers=POLL)
    assert "1 effect has already happened" in words(plan)
    assert signed_in("viewer").get(url).status_code == 403


def test_undoing_is_shown_after_what_caused_it(crew, target, order):
    target.script(order, "x", "raise")
    task = crew.script(order, ("reserve", "a"), ("look", "x"), agent="careful").reaches("failed")
    page = signed_in("operator").get(f"/tasks/{task.id}/").text
    shown = list(map(int, re.findall(r'<li id="event-(\d+)"', page)))
    assert shown == list(range(1, task.row.seq + 1))
