"""After a dump is loaded, credentials still work, and an admin can close the restore on a page."""

import pytest
from playwright.sync_api import expect

from approvals.policy import controls
from ledger.access import passwords
from ledger.access.actors import COMMAND_LINE
from tests.console.access.support import PASSWORD
from tests.ledger.exports.support import Bundle
from tests.support.api import Api
from tests.support.browser import Tab
from tests.support.tasks import Run

pytestmark = pytest.mark.slow


def test_people_and_tokens_work_after_a_dump_is_loaded(site, machine, chromium, order, paid):
    site.shop.worker(1).stop()
    before = Api.holding("admin", "operator", "auditor")
    link = passwords.password_link(COMMAND_LINE, admin := before.account)
    passwords.set_by_link(admin.id, link.split("/")[-2], PASSWORD)
    old, dump = site.shop.start(order), site.cluster.dump()
    site.move_to(machine.new_cluster().control("start"))
    site.cluster.load(dump)

    web = site.commands.web()
    site.shop.worker(1), site.commands.watchdog()
    intent, api = old.left_to_a_person(), Api(before.token, web.url)
    assert api.get(f"/tasks/{old.id}")["status"] == "waiting"

    tab = Tab(chromium, web.url)
    page = tab.page
    page.goto("/")
    page.fill("[name=login]", str(admin)), page.fill("[name=password]", PASSWORD)
    page.press("[name=password]", "Enter")
    expect(page.locator("body")).to_contain_text("restored or promoted")
    page.goto(f"/intents/{intent.id}/")
    expect(page.locator("#attempt-1")).to_contain_text("from before the restore")
    page.goto("/audit/integrity/")
    page.get_by_label("What you found").fill("All was stopped for the dump.")
    page.click("text=Close the alarm")
    expect(page.get_by_label("What you found")).to_have_count(0)
    tab.close()

    assert controls.current().restore is None
    assert (old.intent.status, paid()) == ("in_doubt", [])
    assert Run(api.start(site.shop.agent, order=order)["id"]).result()["id"] == "re_1"
    verified = site.commands.run("verify")
    assert verified.returncode == 0, verified.stdout + verified.stderr
    bundle = Bundle.of()
    assert b"The database was restored or promoted" in bundle["report.html"]
    assert bundle.findings() == []
