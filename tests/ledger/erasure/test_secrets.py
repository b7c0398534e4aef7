"""A secret argument reaches its tool, and nothing that a person or another system reads."""

import html
import re

import pytest

from console.notifications import outbox
from console.notifications.models import Delivery
from ledger.access import accounts
from ledger.access.actors import COMMAND_LINE
from ledger.models import Approval, Intent, Part, Task
from tests.ledger.erasure.support import People, erase, findings, holding
from tests.ledger.exports.support import Bundle
from tests.support.api import Api
from tests.support.signed_in import signed_in
from tests.support.tasks import Run, approve
from workers import actions

pytestmark = pytest.mark.slow

SECRET = "correct-horse-battery"


def test_a_secret_is_in_no_page_answer_log_notice_or_export(tale, copy, target, order):
    people = People(copy.commands, target)
    people.worker()
    roles = ("admin", "approver", "auditor")
    browser, api, agent = signed_in(*roles), Api.holding(*roles), "confidant" + people.suffix
    accounts.set_email(COMMAND_LINE, browser.account, "approver@example.com")
    wrong = {"agent": agent, "input": {"order": order, "password": [SECRET]}}
    seen = [api.refused(400, "invalid_input", "POST", "/tasks", wrong)]
    task = people.start_agent("confidant", order=order, password=SECRET)
    request = task.pending_approval()
    child = Run(Task.objects.get(source=task.id).id)
    childs_request = child.pending_approval()
    outbox.drain()
    seen += [browser.get(p).text for p in ("/", "/approvals/", f"/approvals/{request.id}/edit/")]
    approve(request), approve(childs_request)
    child.reaches("failed"), task.reaches("waiting", "signal")
    fork = Run(actions.fork(COMMAND_LINE, task.id, task.row.seq))
    for run in (task, fork):
        actions.signal(COMMAND_LINE, run.id, "go")
        assert run.result() == [True] * 3  # Replay gives the agent what the calls returned.
    assert [refund["amount"] for refund in target.refunds[order]] == [SECRET] * 2

    ids = [task.id, child.id, fork.id]
    paths = ["/tasks", "/intents", *(f"/tasks/{id}" for id in ids)]
    for name, model in (("approvals", Approval), ("intents", Intent)):
        paths += [f"/{name}/{row.id}" for row in model.objects.filter(task__in=ids)]
    for path in paths:
        seen += [browser.get(f"{path}/").text, str(api.get(path))]
    seen += [str(api.all(f"/tasks/{id}/events")) for id in ids]
    for part in Part.objects.filter(chain__in=ids):
        seen.append(browser.get(f"/tasks/{part.chain}/parts/{part.commitment}.txt").text)
    seen += [command.output for command in copy.commands.started]
    assert Delivery.objects.exists()
    seen.append(str(list(Delivery.objects.values())))
    bundle = Bundle.of()
    assert bundle.findings() == findings() == []
    everything = html.unescape("\n".join([*seen, *(f.decode() for f in bundle.values())]))
    assert re.findall(f".{{0,80}}{SECRET}", everything) == []
    assert "[secret]" in everything and "visible" in everything and "altered" not in everything

    assert holding(SECRET) == set(ids)
    erase(task=task.id)
    assert holding(SECRET) == set()


def test_a_secret_that_is_long_a_number_or_passed_to_a_compensation_stays_hidden(copy, target):
    people, card = People(copy.commands, target), 4242424242424242
    people.worker()
    task = people.start_agent("connector", password=SECRET * 20, card=card).reaches("failed")
    assert [intent.status for intent in Intent.objects.filter(task=task.id)] == ["succeeded"] * 2
    everything = b"".join(Bundle.of(task=task.id).values()).decode()
    assert "invalid literal for int" in everything and "Connect with [secret]" in everything
    assert re.findall(f".{{0,80}}(?:{SECRET[:12]}|{card})", everything) == []
