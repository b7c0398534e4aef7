"""Answering questions and sending calls back, through plain forms and the API."""

import re
from datetime import timedelta
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from console.questions import complaints
from console.timeline import differences
from ledger.models import Approval, Question
from ledger.store import clock
from tests.support.api import Api
from tests.support.signed_in import section, signed_in, words
from tests.support.tasks import account, group, join
from tests.support.waiting import unique


def test_a_question_is_answered_in_local_notation_by_the_group_that_was_asked(crew):
    buyers = group(unique("buyers"))
    task = crew.start_agent("asker", options={"to": buyers.name})
    task.reaches("waiting", "question")
    buyer, other = (signed_in("approver", agents=[task.row.agent]) for _ in range(2))
    join(buyer.account, buyers.name)
    url = f"/questions/{Question.objects.get(task=task.id).id}/"
    assert [url in client.get("/questions/").text for client in (buyer, other)] == [True, False]
    assert f"This question is for {buyers.name}" in words(other.get(url))
    form = {"answer.supplier": "nobody", "answer.price": "1.250"}
    page = buyer.post(url, form)
    assert (page.status_code, "can be read in two ways" in words(page)) == (400, True)
    assert 'value="1.250"' in page.text
    form["answer.price"] = "1.250,50"
    page = other.post(url, form)
    assert (page.status_code, "1.250,50" in words(page)) == (403, True)
    assert [buyer.post(url, form).status_code for _ in range(2)] == [303, 409]
    assert f"by {buyer.account.username}" in words(buyer.get(url))

    again = task.records("question.asked", 2).facts.question
    page = buyer.get(f"/questions/{again}/")
    assert "Supplier: That supplier is closed." in section(page, "complaint")
    assert "closed" not in signed_in("viewer").get(f"/questions/{again}/").text
    buyer.post(f"/questions/{again}/", form | {"answer.supplier": "Acme"})
    assert task.result() == ["Acme", Decimal("1250.50"), buyer.account.username]


@pytest.mark.slow
def test_a_question_that_is_asked_again_keeps_the_answer_and_marks_the_field(tab, crew):
    page, task = tab.page, crew.start_agent("asker", options={}).reaches("waiting", "question")
    name = tab.sign_in("approver", agents=[task.row.agent]).account.username
    page.goto(f"/questions/{Question.objects.get(task=task.id).id}/")
    page.get_by_label("Supplier").fill("nobody")
    page.get_by_label("Price").fill("1.250,50")
    expect(page.locator(".reading")).to_have_text("Read as 1\u202f250.50.")
    page.get_by_role("button", name="Send the answer").click()
    expect(page.locator("#decide")).to_contain_text("nobody")
    page.goto(f"/questions/{task.records('question.asked', 2).facts.question}/")
    expect(page.get_by_label("Supplier")).to_have_value("nobody")
    expect(page.get_by_label("Supplier")).to_have_accessible_description("That supplier is closed.")
    expect(page.get_by_label("Price")).to_have_value("1250.50")
    page.get_by_label("Supplier").fill("Acme ")
    page.get_by_role("button", name="Send the answer").click()
    assert task.result() == ["Acme", Decimal("1250.50"), name]


def test_complaints_are_put_in_plain_words():
    recorded = (
        "The form cannot take this: lines.1.unit_price: Input should be greater than 0; "
        "the value: Value error, too dear; ask again.."
    )
    said = ["Lines 2 unit price: This should be greater than 0.", "Too dear; ask again."]
    assert list(map(str, complaints.parse(recorded))) == said


def test_the_api_lists_and_answers_questions(idle):
    api = Api.holding("approver", agents=[idle.agent])
    id = idle.question(title="Order 7")
    idle.question(to=[account("approver").username])
    [question] = api.all("/questions", inbox="true")
    assert (question["id"], question["title"]) == (str(id), "Order 7")
    assert (question["question"], question["answer_schema"]) == ("How many?", {"type": "integer"})
    api.refused(400, "invalid_answer", "POST", f"/questions/{id}/answer", {"value": "3"})
    answered = api.post(f"/questions/{id}/answer", {"value": 0})
    assert (answered["answer"], answered["answered_by_name"]) == (0, api.account.username)
    api.refused(409, "already_answered", "POST", f"/questions/{id}/answer", {"value": 4})
    hidden = Api.holding("viewer").get(f"/questions/{id}")
    private = ("title", "question", "answer_schema", "answer")
    assert [hidden[name] for name in private] == [None] * 4


def test_an_answer_that_needs_another_row_keeps_what_was_typed(idle):
    row = {"type": "object", "properties": {"part": {"type": "string"}}, "required": ["part"]}
    url = f"/questions/{idle.question(schema={'type': 'array', 'items': row})}/"
    client = signed_in("operator", agents=[idle.agent])
    page = client.post(url, {"answer.1.part": "bolts", "add_row": "answer"})
    assert (page.status_code, "bolts" in page.text) == (200, True)
    assert 'name="answer.2.part"' in page.text


def test_a_call_that_is_sent_back_returns_with_its_earlier_rounds_and_a_diff(crew, target, order):
    task = crew.start_agent("reviser", order=order)
    client, api, first = signed_in("approver"), Api.holding("approver"), task.pending_approval()
    form = {"action": "request_changes", "digest": first.digest, "reason": ""}
    assert "Say what should change" in words(client.post(f"/approvals/{first.id}/", form))
    client.post(f"/approvals/{first.id}/", form | {"reason": "second"})
    second = task.pending_approval()
    body = {"digest": second.digest, "reason": "third"}
    assert api.post(f"/approvals/{second.id}/request-changes", body)["status"] == "returned"
    third = task.pending_approval()
    timeline = words(client.get(f"/tasks/{task.id}/"))
    assert f"{client.account.username} requested changes to" in timeline
    assert "Rejected" not in timeline and "First problem" not in timeline
    page = client.get(f"/approvals/{third.id}/")
    assert "this is round 3" in section(page, "rounds")
    assert f"{client.account.username} sent round 1 back" in section(page, "rounds")
    for change in [
        "<del>first</del>",
        "<ins>second</ins>",
        "<del>second</del>",
        "<ins>third</ins>",
    ]:
        assert change in page.text
    assert "third" not in words(signed_in("viewer").get(f"/approvals/{third.id}/"))
    assert api.get(f"/approvals/{third.id}")["earlier_rounds"] == [str(first.id), str(second.id)]
    api.post(f"/approvals/{third.id}/approve", {"digest": third.digest})
    assert task.result() == "third"
    assert [refund["amount"] for refund in target.refunds[order]] == ["third"]


def test_a_call_after_an_approved_one_has_no_earlier_rounds(crew, order):
    task, api = crew.script(order, ("gated", "a"), ("gated", "b")), Api.holding("approver")
    first = task.pending_approval()
    api.post(f"/approvals/{first.id}/approve", {"digest": first.digest})
    assert api.get(f"/approvals/{task.pending_approval().id}")["earlier_rounds"] == []
    assert Approval.objects.filter(task=task.id).count() == 2


def test_changes_far_apart_in_a_long_text_are_each_marked():
    middle = " ".join(f"word{number}" for number in range(400))
    old, new = differences._marked(f"cheap {middle} today", f"fair {middle} tomorrow")
    assert new.startswith("<ins>fair</ins>") and new.endswith("<ins>tomorrow</ins>")
    assert old.count("<del>") == 2
    assert "word200" not in old


def test_deciding_offers_the_next_that_nobody_else_has_claimed(idle):
    client = signed_in("approver", agents=[idle.agent])
    passed_over, first, claimed, last = (idle.approval(title=f"Case {n}") for n in range(4))
    assert "Case 3" in words(client.get("/approvals/"))
    Api.holding("approver").post(f"/attention/approval/{claimed.id}/claim")
    assert "Take over" in section(client.get(f"/approvals/{claimed.id}/"), "handling")
    offered = []
    for row in (first, last, passed_over):
        vote = {"action": "approve", "digest": row.digest}
        result = client.post(f"/approvals/{row.id}/", vote, follow=True).content.decode()
        offered += re.findall(r'id="next-request" href="([^"]+)"', result)
    assert offered == [f"/approvals/{row.id}/" for row in (last, passed_over)]


def test_a_question_past_its_time_is_not_listed_as_pending(idle, monkeypatch):
    idle.question(expires=60)
    client, later = signed_in("approver", agents=[idle.agent]), clock.now() + timedelta(seconds=61)
    assert "Pending How many?" in words(client.get("/questions/?status=all"))
    monkeypatch.setattr(clock, "now", lambda: later)
    assert "Expired How many?" in words(client.get("/questions/?status=all"))
