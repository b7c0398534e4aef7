"""What a timeline says under an event, for a reader who does not open its details."""

from approvals import questions
from ledger.models import Question
from ledger.store import cases
from tests.support.signed_in import signed_in, words
from tests.support.tasks import actor


def test_a_question_and_its_answer_are_quoted_without_their_wrapping(idle):
    id = idle.question("Which supplier?", {"type": "string"})
    questions.answer(actor("approver"), id, "south")
    page = signed_in("auditor").get(f"/tasks/{Question.objects.get(id=id).task}/")
    for said in ("Which supplier?", "south"):
        assert f'<blockquote dir="auto">{said}</blockquote>' in page.text


def test_a_key_is_labelled(idle):
    task = idle.write(lambda draft: cases.change(draft, {"key": "1007"}))
    assert "Key: 1007" in words(signed_in("auditor").get(f"/tasks/{task.id}/"))
