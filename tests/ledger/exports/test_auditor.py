"""An auditor's whole job, in real Chromium."""

import pytest
from playwright.sync_api import expect

from ledger.access.actors import COMMAND_LINE
from ledger.erasure import requests
from ledger.models import Account
from ledger.sealing import sealer
from tests.ledger.exports.support import Bundle
from tests.support.tasks import actor, approve

pytestmark = pytest.mark.slow


def test_an_auditor_finds_a_vote_proves_it_and_exports_its_erased_task(tab, shop, order):
    page, task, approver = tab.page, shop.start(order, "gated"), actor("approver")
    approve(task.pending_approval(), approver)
    task.reaches("completed")
    digest = requests.preview(COMMAND_LINE, task.id).digest
    requests.erase(COMMAND_LINE, f"Request {order[-8:]}", digest, task.id)
    sealer.seal("command")
    tab.sign_in("auditor")
    page.goto("/audit/")
    page.get_by_role("link", name="Integrity and exports").click()
    expect(page.locator("#checkpoint")).to_contain_text("Verifier key")
    page.get_by_role("link", name="Retention and erasure").click()
    expect(page.locator("#erasures")).to_contain_text(f"Request {order[-8:]}")
    expect(page.locator("main form")).to_have_count(0)

    page.get_by_role("link", name="Search", exact=True).click()
    page.get_by_label("Actor").fill(name := Account.objects.get(id=approver.account).username)
    page.get_by_label("Type").fill("vote")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("#hits li")).to_contain_text([f"{name} approved"])
    assert f"actor={name}&type=vote" in page.url
    page.get_by_role("link", name="Proof").click()
    expect(page.locator("#inclusion")).to_contain_text("c2sp.org/tlog-proof@v1")

    page.get_by_role("link", name="Export this task").click()
    page.get_by_role("button", name="Export a bundle").click()
    with page.expect_download(timeout=120_000) as download:
        page.locator("#exports li", has_text=str(task.id)).get_by_role(
            "link", name="Bundle"
        ).click()
    bundle = Bundle.unzipped(download.value.path().read_bytes())
    [effect] = bundle.records("effects.jsonl")
    assert (effect["approved_by"], effect["arguments"]) == ([name], None)
    assert effect["omitted"] == {"arguments": "erased", "result": "erased"}
    assert bundle.findings() == []
