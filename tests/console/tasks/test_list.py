"""Cases in the list of tasks, bulk operations, and messages to one task."""

import html
import re

import pytest

from ledger.access.actors import COMMAND_LINE
from ledger.models import Signal
from tests.support.signed_in import hidden, signed_in, words
from tests.support.waiting import unique
from workers import actions
from workers.actions import bulk


def described(idle, **case):
    actions.describe(COMMAND_LINE, (task := idle.start()).id, case)
    return task


def rows(page):
    return re.findall('id="row-(.+?)"', page.text)


def chosen(page):
    return re.findall('type="hidden" name="task" value="(.+?)"', page.text)


def test_stages_are_counted_and_lead_to_their_tasks(idle):
    client = signed_in("operator", agents=[idle.agent])
    late = described(idle, title="<i>Kettle</i>", stage="in review", due=0)
    described(idle, stage="in review", due=3600)
    actions.kill(COMMAND_LINE, described(idle, stage="filed", due=0).id)
    page = client.get("/tasks/")
    assert "Unfinished, by stage in review 2 1 overdue Select" in words(page)
    assert "&lt;i&gt;Kettle" in page.text
    overdue = html.unescape(re.search('class="late" href="(.+?)"', page.text)[1])
    assert rows(client.get(f"/tasks/{overdue}")) == [str(late.id)]
    assert "Kettle" not in signed_in("viewer", agents=[idle.agent]).get("/tasks/").text


@pytest.mark.parametrize(
    ("name", "typed"),
    [("since", "last week"), ("starter", "no one"), ("overdue", "very"), ("source", "7f3a")],
)
def test_a_refused_filter_stays_in_its_form(ledger, name, typed):
    page = signed_in("viewer").get("/tasks/", {name: typed})
    assert (page.status_code, rows(page)) == (400, [])
    assert f'value="{typed}"' in page.text


def test_a_bulk_operation_acts_on_what_was_confirmed_and_reports_on_each(idle, monkeypatch):
    monkeypatch.setattr(bulk, "MOST", 2)
    client, label = signed_in("operator"), unique("label")
    paused, first, second, third = (described(idle, labels=[label]) for _ in range(4))
    actions.pause(COMMAND_LINE, paused.id)
    url = f"/tasks/bulk/?label={label}&all=on&action=pause"
    page = client.get(url)
    assert all(s in words(page) for s in ["Pause 2 tasks?", "1 is left out", "the other 1"])
    form = {"action": "pause", "task": chosen(page)}
    assert chosen(client.post(url, form)) == [str(first.id), str(second.id)]  # It needs a reason.
    actions.kill(COMMAND_LINE, second.id)
    said = words(client.post(url, form | {"reason": "Outage."}))
    assert "1 of 2 tasks paused" in said and "already ended" in said
    assert [task.row.status for task in (first, second, third)] == ["paused", "killed", "queued"]
    assert client.get(url.replace("label=", "lable=")).status_code == 400


def test_a_signal_and_a_message_are_sent_once(idle):
    client, task = signed_in("operator"), idle.start()
    url = f"/tasks/{task.id}/"
    assert "no live worker runs this agent" in words(client.get(url))
    signal = {"action": "signal", "signal": "go", "json": "on"}
    refused = client.post(url, signal | {"value": "{oops"})
    assert refused.status_code == 400 and "{oops</textarea>" in refused.text
    for form in [signal | {"value": '{"n": 1}'}, {"action": "interrupt", "message": "Be brief."}]:
        once = {"once": hidden(client.get(url), "once")}
        assert [client.post(url, form | once).status_code for _ in range(2)] == [303, 303]
    sent = Signal.objects.filter(task=task.id).order_by("seq")
    assert [task.part(signal.value) for signal in sent] == [{"n": 1}, "Be brief."]
