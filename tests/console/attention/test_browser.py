"""Attention in a browser: items that someone else settles, and faults of the installation."""

import pytest
from django.core.cache import cache
from django.db import transaction
from playwright.sync_api import expect

from approvals.policy import controls
from approvals.stops import restores
from console.audit import copies
from console.notifications.errors import Undelivered
from ledger.access import grants
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.store import writer
from tests.support.api import Api
from tests.support.browser import poll
from tests.support.signed_in import signed_in, words
from tests.support.tasks import account
from workers import actions

pytestmark = pytest.mark.slow


def test_an_item_that_a_colleague_closes_says_who_did_and_keeps_a_typed_note(tab, idle):
    page, task, colleague = tab.page, idle.failed(), account("operator")
    tab.sign_in("operator")
    page.goto(f"/attention/failed/{task.id}/")
    page.get_by_label("Note", exact=True).fill("I was on it.")
    actions.acknowledge_task(actor_for(colleague), task.id, "Paid by hand.")
    poll(page)
    expect(page.locator("#settled")).to_contain_text(f"{colleague.username} closed it")
    expect(page.get_by_label("Note", exact=True)).to_have_value("I was on it.")
    expect(page.locator("#failing")).to_be_hidden()
    page.get_by_role("link", name="See what they did").click()
    expect(page.locator("#timeline")).to_contain_text("Paid by hand.")


def test_a_closed_item_tells_an_outsider_nothing_and_hands_back_a_late_form(idle):
    call, colleague = idle.flagged("verification"), account("operator")
    actions.acknowledge(actor_for(colleague), call.id, "Checked.")
    url = f"/attention/verification/{call.id}/"
    late = signed_in("operator").post(url, {"action": "close", "reason": "Mine too."})
    assert all(said in words(late) for said in [colleague.username, "Mine too.", "changed nothing"])
    outsider = signed_in("operator", agents=[type(idle)().agent]).get(url)
    assert outsider.status_code == 404 and colleague.username not in outsider.text


def test_a_page_whose_subject_is_out_of_reach_says_so(tab, idle):
    page, client = tab.page, tab.sign_in("viewer", agents=[idle.agent])
    tab.expect_errors("404")
    page.goto(f"/tasks/{idle.failed().id}/")
    grants.revoke(COMMAND_LINE, client.account, "viewer", idle.agent)
    poll(page)
    expect(page.locator("#gone")).to_be_visible()
    expect(page.locator("#failing")).to_be_hidden()


@pytest.fixture
def accepted_restore(ledger):
    """As `restore accept` leaves it: open, and with no alarm."""
    with transaction.atomic():
        writer.lock_system_chain()
        restores.begin(COMMAND_LINE.id, "declared")
    yield
    if controls.current().restore:
        restores.close(COMMAND_LINE, "The test is over.")


def test_an_open_restore_stays_until_an_admin_closes_it(tab, accepted_restore):
    auditor = Api.holding("auditor")
    [item] = auditor.all("/attention", kind="restore")
    url = f"/attention/restore/{item['subject']}"
    auditor.refused(403, "forbidden", "POST", f"{url}/close", {"reason": "Fine."})
    assert Api.holding("operator").all("/attention", kind="restore") == []

    page = tab.page
    tab.sign_in("admin")
    page.goto("/?kind=restore")
    page.get_by_role("link", name="Close…").click()
    expect(page.locator("#closing")).to_contain_text("without a check for what the database forgot")
    page.get_by_label("What you did").fill("Nothing was lost.")
    page.get_by_role("button", name="Close it").click()
    expect(page.locator(".flash")).to_contain_text("You closed")
    assert controls.current().restore is None
    auditor.refused(404, "not_found", "GET", url)


def test_a_checkpoint_that_cannot_be_sent_is_an_item_until_it_can(ledger, monkeypatch):
    monkeypatch.setattr(copies, "EVERY_SECONDS", 0)
    admin, faults = Api.holding("admin"), [Undelivered("The receiver answered 500.")] * 2

    def send(checkpoint):
        if faults:
            raise faults.pop()

    def since():
        items = admin.all("/attention", kind="undelivered")
        return [item["since"] for item in items if item["subject"] == "checkpoint-webhook"]

    work = copies.duty(COMMAND_LINE.id, "webhook", send)
    try:
        work()
        first = since()
        work()
        assert first and since() == first
        work()
        assert since() == []
    finally:
        cache.delete("checkpoint-webhook")
