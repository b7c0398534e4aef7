import re
from datetime import timedelta

from approvals import votes
from console.pages import needs
from counterfoil._protocol import Returned
from ledger import writer
from ledger.access import COMMAND_LINE, actor_for
from tests.support.signed_in import signed_in, words
from workers import actions
from workers.engine import outcomes
from workers.models import Process


def section_of(client, id):
    """The part of the attention page that lists this row, if any does."""
    sections = client.get("/").text.split('<section id="')[1:]
    return next((s.partition('"')[0] for s in sections if f'-{id}" data-row' in s), None)


def test_tasks_with_no_worker_are_listed_oldest_first_and_all_counted(idle, monkeypatch):
    monkeypatch.setattr(needs, "MOST", 2)
    client = signed_in("operator", agents=[idle.agent])
    assert "Nothing needs you" in words(client.get("/"))
    ids = [str(idle.start().id) for _ in range(3)]
    page = client.get("/")
    assert re.findall('<li id="unserved-(.+?)"', page.text) == ids[:2]
    assert "And 1 newer" in words(page)
    assert "<title>(3) Tasks" in client.get("/tasks/").text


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
    monkeypatch.setattr(needs, "SLOW", timedelta(0))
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
