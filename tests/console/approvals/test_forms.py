"""Votes and verdicts through plain forms, as a browser with no JavaScript sends them."""

import re

import pytest

from ledger.access.actors import actor_for
from tests.support.signed_in import hidden, signed_in, words
from tests.support.tasks import tamper


def test_an_approver_sees_all_of_the_arguments_with_nothing_hidden(shop, order):
    note = "harmless " * 5000 + "\u202e\u200b<script>alert(1)</script>"
    approval = shop.start(order, "gated", note=note).pending_approval()
    page = signed_in("approver").get(f"/approvals/{approval.id}/")
    assert "harmless " * 5000 in page.text
    assert r">\u202e\u200b</mark>&lt;script&gt;alert(1)" in page.text
    assert "2 invisible or direction-changing characters" in words(page)
    assert not re.search("[\u202e\u200b]|<script>", page.text)
    assert hidden(page, "digest") == approval.digest


def test_a_refused_vote_changes_nothing_and_keeps_the_reason(shop, target, order):
    client, task = signed_in("approver"), shop.start(order, "gated")
    approval = task.pending_approval()
    url = f"/approvals/{approval.id}/"
    form = {"action": "approve", "digest": approval.digest, "reason": "Looks </textarea> fine"}
    for change, status, why in [
        ({"digest": "0" * 64}, 409, "not this request's"),
        ({"action": ""}, 400, "Choose to approve, to request"),
    ]:
        page = client.post(url, form | change)
        assert (page.status_code, why in words(page)) == (status, True)
        assert "Looks &lt;/textarea&gt; fine</textarea>" in page.text
    assert client.post(url, form | {"action": "reject", "reason": " "}).status_code == 400
    assert "vote.cast" not in task.types()
    assert client.post(url, form).status_code == 303
    assert client.post(url, form).status_code == 409
    assert [task.result()] == target.refunds[order]


def test_whoever_started_a_task_is_told_why_they_cannot_approve(shop, order):
    client = signed_in("operator", "approver")
    approval = shop.start(order, "gated", by=actor_for(client.account)).pending_approval()
    page = client.get(f"/approvals/{approval.id}/")
    assert "You started this task" in words(page)
    assert ('value="approve"' in page.text, 'value="reject"' in page.text) == (False, True)


def test_arguments_that_were_altered_cannot_be_approved(shop, order, undone):
    client, task = signed_in("approver"), shop.start(order, "gated")
    approval = task.pending_approval()
    undone()
    tamper("DELETE FROM ledger_part WHERE prefix = %s", approval.arguments[:32])
    url = f"/approvals/{approval.id}/"
    assert 'value="approve"' not in client.get(url).text
    page = client.post(url, {"action": "approve", "digest": approval.digest, "reason": "Fine."})
    assert "The record is damaged" in words(page)
    assert "Fine." in words(page)
    assert "vote.cast" not in task.types()


def test_a_refused_verdict_changes_nothing_and_keeps_what_was_typed(doubted):
    client, url = signed_in("operator"), f"/intents/{doubted.intent.id}/"
    form = {"verdict": "happened", "attempt": 1, "result": "{}", "reason": "In the books."}
    for change, status, why in [
        ({"result": "{id: 1}"}, 400, "line 1, column 2"),
        ({"result": "[1]"}, 400, "is not of type 'object'"),
        ({"result": ""}, 400, "Result: Fill this in"),
        ({"reason": ""}, 400, "needs a reason"),
        ({"attempt": "one"}, 400, "names no attempt"),
        ({"attempt": 2}, 409, "the latest is 1"),
    ]:
        page = client.post(url, sent := form | change)
        assert (page.status_code, why in words(page)) == (status, True), change
        assert all(f"\n{sent[name]}</textarea>" in page.text for name in ["result", "reason"])
        assert re.search('value="happened"[^>]* checked', page.text)
    assert "intent.resolved" not in doubted.types()


@pytest.mark.parametrize(("verdict", "refunds"), [("retry", 2), ("fail", 1)])
def test_a_verdict_does_what_it_says_once(doubted, target, order, verdict, refunds):
    client, url = signed_in("operator"), f"/intents/{doubted.intent.id}/"
    attempt = hidden(client.get(url), "attempt")
    form = {"verdict": verdict, "attempt": attempt, "reason": "Not there."}
    assert [client.post(url, form).status_code for _ in range(2)] == [303, 409]
    assert ("error" in doubted.result()) == (verdict == "fail")
    assert len(target.refunds[order]) == refunds


def test_a_tool_that_returns_nothing_needs_no_result_to_have_happened(shop, target, order):
    target.script(order, "after_effect", "raise")
    client, task = signed_in("operator"), shop.start_agent("messenger", order=order)
    url = f"/intents/{task.left_to_a_person().id}/"
    assert 'name="result"' not in client.get(url).text
    client.post(url, {"verdict": "happened", "attempt": 1, "reason": "It arrived."})
    assert (task.result(), target.passed[order]) == (None, ["after_effect"])


def test_a_person_is_warned_while_the_attempt_could_still_land(doubted, undone):
    client, url = signed_in("operator"), f"/intents/{doubted.intent.id}/"
    doubted.until(lambda: "could still land" not in words(client.get(url)), "it to settle")
    undone()
    tamper("UPDATE ledger_intent SET attempts[1].settle = 3600 WHERE task = %s", doubted.id)
    assert "may take another 59 min to show" in words(client.get(url))
    tamper("UPDATE ledger_intent SET attempts[1].stopped_at = NULL WHERE task = %s", doubted.id)
    assert "is not known to have stopped, and may yet send" in words(client.get(url))
