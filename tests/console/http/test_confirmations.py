"""A confirmation names the case and what was decided, and the session holds neither."""

from ledger.access.actors import COMMAND_LINE
from ledger.models import Difference, Question
from tests.support.books import Books
from tests.support.signed_in import signed_in, words
from tests.support.unattended import Unattended
from workers import actions


def confirmation(client, url, form):
    sent = client.post(url, form)
    assert sent.status_code == 303
    assert "kettle" not in str(dict(client.session))
    return words(client.get(sent["Location"]))


def test_a_verdict_names_the_case_and_the_call(ledger):
    idle = Unattended()
    call = idle.doubt("Ticket 7: the kettle leaks", "Refund the kettle")
    client, form = signed_in("operator"), {"attempt": 1, "verdict": "fail", "reason": "Not there."}
    assert (
        "Ticket 7: the kettle leaks You recorded that the call of refund did not happen. "
        "The call: Refund the kettle"
    ) in confirmation(client, f"/intents/{call.id}/", form)


def test_an_answer_names_the_case_and_what_was_answered(ledger):
    idle = Unattended()
    idle.question("Which part?", {"type": "string"}, "Ticket 7: the kettle leaks")
    url = f"/questions/{Question.objects.get(agent=idle.agent).id}/"
    assert (
        "Ticket 7: the kettle leaks You answered the question. Your answer: The kettle lid"
    ) in confirmation(signed_in("approver"), url, {"answer": "The kettle lid"})


def test_a_verdict_from_a_statement_names_the_case_and_the_call(ledger):
    books = Books()
    call = books.call("doubt", 5, part="kettle")
    actions.describe(COMMAND_LINE, call.task, {"title": "Ticket 7: the kettle leaks"})
    match, _ = books.match(f"re_5,5,{call.id}", header="source_id,gross,memo")
    url = f"/audit/differences/{Difference.objects.get(task=match.id).id}/"
    form = {"intent": call.id, "attempt": 1, f"result {call.id}": '{"id": "re_5"}'}
    assert (
        f"Ticket 7: the kettle leaks You recorded that the call of {books.tool} happened. "
        "The call: amount: 5, part: kettle"
    ) in confirmation(signed_in("operator"), url, form)
