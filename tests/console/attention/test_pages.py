import re
from datetime import timedelta
from functools import partial
from typing import get_args

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.requests import votes
from console.attention import views
from counterfoil.protocol import Returned
from ledger import verify
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.format.events import SYSTEM, Damaged
from ledger.format.facts import TaskBlocked
from ledger.sealing import alarms
from ledger.store import cases, writer
from tests.support.api import Api
from tests.support.signed_in import signed_in, words
from tests.support.tasks import actor
from tests.support.unattended import WORKER
from tests.support.waiting import unique
from workers import actions
from workers.attention import sources
from workers.attention.items import Board
from workers.engine.intents import outcomes
from workers.models import Process

pytestmark = pytest.mark.slow


def section_of(client, id):
    """The part of the attention page that lists this row, if any does."""
    pages = ((name, client.get("/", {"section": name})) for name in get_args(sources.Section))
    return next((name for name, page in pages if f'-{id}" data-row' in page.text), None)


def listed(page):
    return re.findall(r'<li id="([a-z]+)-(.+?)" data-row', page.text)


def one_of_each(idle):
    paused = idle.start()
    actions.pause(COMMAND_LINE, paused.id)
    overdue = idle.write(lambda draft: cases.change(draft, {"stage": "review", "due": 0.001}))
    made = {
        "paused": paused.id,
        "overdue": overdue.id,
        "approval": idle.approval(title="Ticket 7", summary="Refund 9").id,
        "question": idle.question(),
        "doubt": idle.doubt().id,
        **{k: idle.flagged(k).id for k in ("conflict", "verification", "compensation")},
        **{k: getattr(idle, k)().id for k in ("blocked", "failed", "partial", "retrying")},
        "unserved": idle.start() and idle.agent,
    }
    return [(kind, str(subject)) for kind, subject in made.items()]


@pytest.fixture
def impatient(monkeypatch):
    for name in ("PAUSED", "RETRYING", "QUEUED"):
        monkeypatch.setattr(sources, name, timedelta(0))


def test_every_kind_is_listed_oldest_first_counted_and_paged(idle, impatient, monkeypatch):
    client = signed_in("operator", "approver", agents=[idle.agent])
    assert "Nothing needs you" in words(client.get("/"))
    made = one_of_each(idle)
    page = client.get("/")
    assert listed(page) == made
    for said in ["Ticket 7", "Refund 9", "How many?", "It broke.", "still open", "1 task queued"]:
        assert said in words(page)
    assert f"<title>({len(made)}) Approvals" in client.get("/approvals/").text
    assert listed(client.get("/", {"kind": "failed"})) == [made[9]]
    assert client.get("/", {"kind": "filed"}).status_code == 400
    assert client.get("/", {"after": "nowhere"}).status_code == 400
    monkeypatch.setattr(views, "PAGE", 7)
    next = re.search('rel="next" href="(.*?)"', client.get("/").text)[1]
    assert listed(client.get(f"/{next}")) == made[7:]
    api = Api.holding("operator", "approver", agents=[idle.agent])
    assert [(i["kind"], i["subject"]) for i in api.all("/attention", limit=2)] == made
    assert sum(count["count"] for count in api.get("/attention/counts")["results"]) == len(made)
    viewer = signed_in("viewer", agents=[idle.agent]).get("/", {"section": "others"})
    assert listed(viewer) == made[:7]
    assert "Ticket 7" not in viewer.text


def test_what_is_merely_recent_needs_nobody_and_a_backlog_is_one_row(idle, monkeypatch):
    operator = actor("operator", agents=[idle.agent])
    actions.pause(COMMAND_LINE, idle.start().id)
    idle.retrying(), idle.start(), idle.start()
    assert Board(operator, [idle.agent]).counts("mine") == {}
    monkeypatch.setattr(sources, "QUEUED", timedelta(0))
    operator = actor("operator", agents=[idle.agent])  # The first one's statement is cached.
    assert Board(operator, [idle.agent]).counts("mine") == {("mine", "queued"): 1}


def test_queries_do_not_grow_with_rows(idle, impatient):
    client = signed_in("operator", "approver", agents=[idle.agent])
    api = Api.holding("operator", "approver", agents=[idle.agent])
    lists = ["/approvals", "/questions", "/intents"]

    def queries():
        for kind, subject in one_of_each(idle):
            api.post(f"/attention/{kind}/{subject}/notes", {"note": unique("note")})
            api.post(f"/attention/{kind}/{subject}/claim")
        everything = {"action": "fail", "all": "yes"}
        requests = [
            *(partial(client.get, f"{url}/") for url in ["", *lists]),
            *(partial(api.get, url) for url in ["/attention", *lists]),
            partial(client.post, "/intents/bulk/", everything),
        ]
        counts = []
        for request in requests:
            request()  # The first look at a task's payloads is recorded.
            with CaptureQueriesContext(connection) as run:
                request()
            counts.append(sum(query["sql"] != "SELECT ledger_now()" for query in run))
        return counts

    assert queries() == queries()


@pytest.mark.parametrize("kind", ["failed", "unserved"])
def test_claims_and_notes_are_on_the_record_and_seen_by_colleagues(idle, kind):
    task = idle.failed() if kind == "failed" else idle.start()
    url = f"/attention/{kind}/{task.id if kind == 'failed' else idle.agent}"
    client, api = signed_in("operator", agents=[idle.agent]), Api.holding("operator")
    for form in 2 * [{"action": "claim"}] + 2 * [{"action": "note", "note": "<b>Paged</b> them"}]:
        assert (
            client.post(f"{url}/", form | {"back": "//elsewhere.invalid"})["Location"] == f"{url}/"
        )
    assert "Claimed by you" in words(page := client.get("/"))
    assert "&lt;b&gt;Paged&lt;/b&gt; them" in page.text
    assert client.account.username in api.refused(409, "already_claimed", "POST", f"{url}/claim")
    api.refused(409, "not_claimed", "POST", f"{url}/release")
    item = api.post(f"{url}/claim", {"take_over": True})
    assert item["claimed_by_name"] == api.account.username
    assert [note["note"] for note in item["notes"]] == ["<b>Paged</b> them"]
    assert api.post(f"{url}/release")["claimed_by"] is None
    [note] = Api.holding("viewer").get(url)["notes"]
    assert (note["note"], note["omitted"]) == (None, {"note": "withheld"})
    page = client.post(f"{url}/", {"action": "note", "note": "long " * 500})
    assert (page.status_code, "long " * 500 in page.text) == (400, True)
    said = ["item.claimed", "item.noted", "item.claimed", "item.released"]
    assert [type for type in task.types() if type in said] == said * (kind == "failed")
    verify.check_task(task.id)


def test_a_claim_does_not_outlast_the_occasion(idle):
    task, api = idle.blocked(), Api.holding("operator")
    api.post(f"{(url := f'/attention/blocked/{task.id}')}/claim")
    api.refused(409, "not_closable", "POST", f"{url}/close", {"reason": "Bored."})
    actions.resume(COMMAND_LINE, task.id)
    api.refused(404, "not_found", "GET", url)
    writer.append(writer.FromTables(task.id), WORKER, lambda d: d.add(TaskBlocked(why="budget")))
    assert api.get(url)["claimed_by"] is None


def test_what_nothing_else_closes_is_closed_with_a_reason(idle):
    client = signed_in("operator", agents=[idle.agent])
    half, undone, failed = (
        idle.partial(),
        idle.flagged("compensation"),
        [idle.failed(), idle.failed()],
    )
    assert "It could not be undone" in words(client.get(f"/intents/{undone.id}/"))
    for url in [f"/attention/partial/{half.id}/", f"/attention/compensation/{undone.id}/"]:
        sent = [client.post(url, {"action": "close", "reason": r}) for r in (" ", "Done.", "Done.")]
        assert [page.status_code for page in sent] == [400, 303, 404]
    form = {"kind": "failed", "subject": [task.id for task in failed], "reason": "An outage."}
    assert "You closed 2 items" in words(client.post("/?kind=failed", form, follow=True))
    assert "Nothing needs you" in words(client.get("/"))
    for task, reason in [(half, "Done."), (failed[1], "An outage.")]:
        [event] = task.events("task.acknowledged")
        assert (event.header.actor, task.part(event.facts.parts["reason"])) == (
            client.account.actor_id,
            reason,
        )
        verify.check_task(task.id)


def test_an_alarm_is_an_item_that_an_admin_closes(ledger, undone):
    admin, auditor = Api.holding("admin"), Api.holding("auditor")
    undone()
    alarms.sound("command", "damaged", Damaged(SYSTEM, 1, "missing", "it is missing"))
    url = f"/attention/alarm/{auditor.get('/attention', kind='alarm')['results'][-1]['subject']}"
    assert auditor.post(f"{url}/notes", {"note": "Seen."})["notes"][0]["note"] == "Seen."
    assert "Seen." in words(signed_in("admin").get("/", {"kind": "alarm"}))
    auditor.refused(403, "forbidden", "POST", f"{url}/close", {"reason": "Fine."})
    admin.post(f"{url}/close", {"reason": "Restored."})
    admin.refused(404, "not_found", "GET", url)


def test_an_approval_needs_only_those_who_can_still_approve_it(shop, order):
    starter, voter, other = (
        signed_in("operator", "approver", agents=[shop.agent]) for _ in range(3)
    )
    approval = shop.start(order, "two_approvers", by=actor_for(starter.account)).pending_approval()
    votes.approve(actor_for(voter.account), approval.id, approval.digest)
    clients = [other, starter, voter, signed_in("admin", agents=[shop.agent])]
    assert [section_of(c, approval.id) for c in clients] == ["mine", "others", "others", "others"]


def test_doubt_is_shown_as_being_checked_until_it_is_left_to_a_person(shop, target, order, doubted):
    client = signed_in("operator", agents=[shop.agent])
    assert section_of(client, doubted.intent.id) == "mine"
    target.script(order, "after_effect", "raise")
    readback = target.hold(order, "readback")
    checked = shop.start(order, "readback")
    assert readback.pid
    assert section_of(client, checked.intent.id) == "checking"
    readback.release()
    checked.reaches("completed")
    assert section_of(client, checked.intent.id) is None
    assert "The readback found" in words(client.get(f"/intents/{checked.intent.id}/"))


def test_a_hung_call_is_found_and_its_late_outcome_is_a_conflict(shop, target, order, monkeypatch):
    client = signed_in("operator", agents=[shop.agent])
    hold = target.hold(order, "after_intent")
    task = shop.start(order)
    assert hold.pid
    monkeypatch.setattr(sources, "SLOW", timedelta(0))
    assert section_of(client, task.id) == "slow"
    actions.kill(COMMAND_LINE, task.id)
    intent = task.left_to_a_person()
    actions.resolve(COMMAND_LINE, intent.id, 1, "fail", "Not there.")
    late = Returned(b"{}")
    source = writer.FromTables(task.id, intent.id)
    writer.append(source, "worker:late", lambda draft: outcomes.record(draft, intent.id, 1, late))
    assert section_of(client, intent.id) == "mine"
    assert "A late outcome contradicts" in words(client.get(f"/intents/{intent.id}/"))


def test_every_page_warns_while_no_watchdog_is_alive(watchdog, undone):
    client = signed_in("viewer")
    assert "No watchdog" not in words(client.get("/tasks/"))
    undone()
    Process.objects.filter(kind="watchdog").delete()
    assert all("No watchdog" in words(client.get(url)) for url in ["/", "/tasks/"])
