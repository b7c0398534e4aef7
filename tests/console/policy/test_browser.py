"""From a new rule to an edited, approved and checked call, in real Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.tasks import join

pytestmark = pytest.mark.slow

RULE = """[[rule]]
name = "finance-signs"
then = "ask"
groups = "finance"
editor_counts = true
"""
PREFIX = "harmless " * 570


def test_a_rule_is_written_and_its_call_read_edited_held_and_run(tab, shop, policy, target, order):
    page = tab.page
    join(tab.sign_in("admin", "approver").account, "finance")
    page.goto("/policy/edit/")
    page.get_by_label("Policy, in TOML").fill(RULE)
    page.get_by_role("button", name="Try against past calls").click()
    expect(page.locator("#checked")).to_contain_text("It would have changed")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#rules")).to_contain_text("1 of finance")

    task = shop.start(order, "hooked", note=f"{PREFIX}\u202e\u200b<img src=x onerror=alert(1)>")
    page.goto(f"/approvals/{task.pending_approval().id}/")
    assert rf"{PREFIX}\u202e\u200b<img src=x onerror=alert(1)>" in page.inner_text("#arguments")
    expect(page.locator("#arguments .readable mark")).to_be_visible()
    expect(page.locator("#hidden")).to_contain_text("2 invisible or direction-changing")
    expect(page.locator("main img")).to_have_count(0)

    page.get_by_role("link", name="Edit the arguments").click()
    page.get_by_label("amount").fill("99.50")
    page.get_by_label("Reason").fill("Only part came back.")
    page.get_by_role("button", name="Replace the request").click()
    page.get_by_role("link", name="Open the new request").click()
    expect(page.locator("#changed ins")).to_have_text(["99.50"])
    request = page.url

    page.locator("#halt").click()
    page.get_by_label("Agent").select_option(shop.agent)
    page.get_by_label("Reason").fill("The bank is down.")
    page.get_by_role("button", name="Stop these calls").click()
    expect(page.locator("#stopped")).to_contain_text(shop.agent)
    page.goto(request)
    page.get_by_role("button", name="Approve hooked").click()
    task.reaches("waiting", "stop")
    assert target.requests[order] == []
    page.locator("#stopped").get_by_role("link").click()
    page.get_by_role("button", name="Lift this stop").click()

    page.goto(f"/intents/{task.intent.id}/")
    expect(page.locator("#verification")).to_contain_text("Passed")
    assert [refund["amount"] for refund in target.refunds[order]] == ["99.50"]
