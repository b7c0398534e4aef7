"""A receiver that fails is an item on an admin's Attention page, until a try succeeds."""

import pytest
from playwright.sync_api import expect

from console.notifications import deliveries
from console.notifications.models import Delivery
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.store import clock
from tests.support.api import Api
from tests.support.browser import poll
from tests.support.signed_in import signed_in, words
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def test_a_failing_webhook_is_listed_and_keeps_its_notes_until_it_works(tab, hook, watchdog):
    page, receiver = tab.page, hook(kinds=["stop"])
    receiver.script, id = [500, 503], receiver.webhook.id
    row = Delivery.objects.filter(id=(sent := deliveries.test_webhook(COMMAND_LINE, id)).id)
    until(row.filter(error__contains="500").exists, "the first try to fail")
    Api.holding("admin").post(f"/attention/undelivered/{id}/notes", {"note": "Told the team."})
    assert Api.holding("operator").all("/attention", kind="undelivered") == []
    deliveries.retry(COMMAND_LINE, sent.id)
    until(row.filter(error__contains="503").exists, "the second try to fail")

    tab.sign_in("admin")
    page.goto("/?kind=undelivered")
    item = page.locator(f"#undelivered-{id}")
    for said in [f"Webhook {receiver.webhook.name} is failing", "answered 503", "Told the team."]:
        expect(item).to_contain_text(said)
    deliveries.retry(COMMAND_LINE, sent.id)
    until(row.filter(status="delivered").exists, "the third try to succeed")
    poll(page)
    expect(item).to_have_count(0)


def test_a_mail_server_that_fails_for_everyone_is_one_item(person, undone):
    admins, client = [actor_for(person("admin")) for _ in range(2)], signed_in("admin")
    undone()
    failed = {"status": "failed", "tried_at": clock.now(), "error": "It refused the connection."}
    Delivery.objects.filter(id__in=[deliveries.test_mail(a).id for a in admins]).update(**failed)
    said = words(client.get("/", {"kind": "undelivered"}))
    assert said.count("Mail to") == 1
    assert "Mail to 2 people is failing It refused the connection." in said
