"""The verdict "reversed" frees a business key, and changes nothing that an agent has acted on."""

import pytest

from counterfoil import codec
from counterfoil.protocol import Returned
from ledger import verify
from ledger.access.actors import COMMAND_LINE
from ledger.erasure import requests as erasure
from ledger.errors import Conflict
from ledger.models import Intent
from ledger.store import writer
from tests.support.api import Api
from tests.support.signed_in import section, signed_in, words
from tests.support.tasks import Run, approve
from workers import actions
from workers.engine.intents import outcomes


def reverse(call):
    actions.reverse(COMMAND_LINE, call.id, "The bank sent it back.")


def test_a_reversed_call_gives_up_its_key_and_shows_everywhere(crew, order, paid):
    first = crew.script(order, ("once", "a"))
    first.result()
    call, client = first.intent, signed_in("operator")
    page = f"/intents/{call.id}/"
    assert "Its business key is freed" in section(client.get(page), "reverse")
    assert "Mark it as reversed" not in words(signed_in("auditor").get(page))
    assert signed_in("auditor").post(page, {"action": "reverse", "reason": "x"}).status_code == 403
    assert "Say how you know" in words(client.post(page, {"action": "reverse", "reason": " "}))
    crew.script(order, ("once", "a")).result()
    assert paid() == ["a"]

    assert client.post(page, {"action": "reverse", "reason": "It bounced."}).status_code == 303
    assert "It bounced." in section(client.get(page), "reversal")
    assert "It bounced." not in words(signed_in("viewer").get(page))
    assert "was reversed" in words(client.get(f"/tasks/{first.id}/"))
    assert str(call.id) in client.get("/intents/?status=reversed").text
    assert "already been marked" in words(client.post(page, {"action": "reverse", "reason": "x"}))
    assert first.result() == ["a"]
    for _ in range(2):
        crew.script(order, ("once", "a")).result()
    assert paid() == ["a", "a"]


def test_a_waiting_task_replays_the_result_that_it_had(crew, order, paid):
    task = crew.script(order, ("once", "a"), ("gated", "b"))
    request = task.pending_approval()
    call = Intent.objects.get(task=task.id, status="succeeded")
    api, body = Api.holding("operator"), {"verdict": "reversed", "reason": "Returned."}
    api.refused(409, "not_reversible", "POST", f"/intents/{task.intent.id}/resolve", body)
    shown = api.post(f"/intents/{call.id}/resolve", body)
    assert (shown["status"], shown["reversal"], shown["result"]) == ("reversed", "Returned.", "a")
    approve(request)
    assert (task.result(), paid()) == (["a", "b"], ["a", "b"])


def test_a_fork_may_not_count_on_it_and_sends_it_again(crew, order, paid):
    source = crew.script(order, ("pay", "kept"), ("pay", "bounced"))
    source.result()
    reverse(call := source.intent)
    with pytest.raises(Conflict, match=f"reversed. Fork from event {call.seq} or before"):
        actions.fork(COMMAND_LINE, source.id, source.row.seq)
    assert len(actions.preview_fork(COMMAND_LINE, source.id, 2).happened) == 1
    assert Run(actions.fork(COMMAND_LINE, source.id, 2)).result() == ["kept", "bounced"]
    assert paid() == ["kept", "bounced", "bounced"]


def test_cancelling_does_not_undo_it_and_a_reversed_undoing_needs_a_person(crew, order, paid):
    task = crew.script(order, ("reserve", "a"), ("reserve", "b"), ("sleep", 600))
    task.reaches("waiting", "timer")
    first, second = Intent.objects.filter(task=task.id).order_by("seq")
    reverse(second)
    actions.cancel(COMMAND_LINE, task.id)
    assert not task.reaches("cancelled").row.flagged
    assert paid() == ["a", "b", "undo a"]
    with pytest.raises(Conflict, match="already been undone"):
        reverse(first)
    reverse(Intent.objects.get(undoes=first.id))
    first.refresh_from_db()
    assert (first.compensation, first.flagged) == ("failed", True)
    verify.check_task(task.id)


def test_the_command_frees_the_key_of_an_erased_task(crew, commands, order, paid):
    task = crew.script(order, ("once", "a"))
    task.result()
    digest = erasure.preview(COMMAND_LINE, task.id).digest
    erasure.erase(COMMAND_LINE, "Request 17", digest, task.id)
    crew.script(order, ("once", "a")).reaches("failed")
    done = commands.run("reverse", task.intent.id, "--reason", "It bounced.")
    assert (done.returncode, done.stderr) == (0, "")
    crew.script(order, ("once", "a")).result()
    assert paid() == ["a", "a"]


def test_a_success_that_came_after_a_verdict_can_be_reversed(shop, target, order):
    target.script(order, "after_effect", "raise")
    task = shop.start(order, "keyed")
    actions.resolve(COMMAND_LINE, task.left_to_a_person().id, 1, "fail", "Not there.")
    task.result()
    with pytest.raises(Conflict, match="this one is failed"):
        reverse(task.intent)
    late = Returned(codec.encode({"id": "re_late"}))
    source = writer.FromTables(task.id, task.intent.id)
    writer.append(source, "worker:late", lambda d: outcomes.record(d, task.intent.id, 1, late))
    assert shop.start(order, "keyed").result() == {"id": "re_late"}
    reverse(task.intent)
    assert task.intent.reversed_from == "failed"
    assert shop.start(order, "keyed").result() == target.refunds[order][1]
