"""An approver's whole job, and reconciling after an outage, in real Chromium."""

from datetime import datetime

import pytest
from playwright.sync_api import expect

from counterfoil import codec
from ledger.models import Approval, Question
from ledger.store import reading, writer
from tests.support.browser import Tab
from tests.support.waiting import unique
from workers.engine.intents.recovery import READBACKS

pytestmark = pytest.mark.slow

DELIVERY = {
    "type": "object",
    "properties": {"price": {"type": "number"}, "by": {"type": "string", "format": "date-time"}},
    "required": ["price", "by"],
}


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= 375


def test_an_approver_clears_their_inbox_on_a_phone(chromium, web, idle):
    first, second, third = (idle.approval(title="חשבון " + "x" * 250, order=n) for n in range(3))
    question = idle.question("What did they quote?", DELIVERY)
    tab = Tab(chromium, web.url, viewport={"width": 375, "height": 700}, timezone_id="Asia/Tokyo")
    page = tab.page
    tab.sign_in("approver", agents=[idle.agent])
    tab.expect_errors("400")
    page.goto("/")
    expect(page).to_have_title("(4) Attention · Counterfoil")
    page.locator(f"#approval-{first.id}").get_by_role("button", name="Claim").click()
    expect(page.locator(f"#approval-{first.id}")).to_contain_text("Claimed by you")
    assert fits(page)
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Approve refund").click()
    page.get_by_role("link", name="Next request").click()
    expect(page).to_have_url(f"/approvals/{second.id}/")
    assert fits(page)
    # As if the second half of a double click had come after this page did.
    page.get_by_role("button", name="Approve refund").dispatch_event("click", {"detail": 2})
    page.get_by_label("Reason").fill("Half of that.")
    page.get_by_role("button", name="Request changes").click()
    expect(page.locator("#result")).to_contain_text("You sent refund (order: 1) back for changes.")
    page.get_by_role("link", name="Next request").click()
    expect(page).to_have_url(f"/approvals/{third.id}/")
    page.get_by_label("Reason").fill("No.")
    page.get_by_role("button", name="Reject").click()
    expect(page.locator("#result")).to_contain_text("You rejected refund (order: 2).")
    page.get_by_role("link", name="Questions").click()
    page.get_by_role("link", name="What did they quote?").click()
    page.get_by_label("Price").fill("1.250")
    page.get_by_label("By").fill("2027-04-03T09:30")
    page.get_by_role("button", name="Send the answer").click()
    expect(page.locator("#refusal")).to_contain_text("can be read in two ways")
    idle.approval()  # Which changes the count, and so has the page drawn again.
    page.evaluate("htmx.trigger('#page', 'refresh')")
    expect(page.locator(".count")).to_have_text("2")
    expect(page.locator("#fields")).to_contain_text("can be read in two ways")
    assert fits(page)
    page.get_by_label("Price").fill("1 250,5")
    page.get_by_role("button", name="Send the answer").click()
    expect(page.locator(".flash")).to_contain_text("You answered")
    tab.close()
    decided = [Approval.objects.get(id=row.id).status for row in (first, second, third)]
    assert decided == ["approved", "returned", "rejected"]
    row = Question.objects.get(id=question)
    answer = codec.plain(reading.part(row.task, row.answer))["value"]
    assert float(answer["price"]) == 1250.5
    assert datetime.fromisoformat(answer["by"]) == datetime.fromisoformat("2027-04-03T00:30Z")


def left_by_an_outage(shop, target):
    """A refund that left while its readback could not tell, without the minute of backing off."""
    target.script(order := unique("order"), "after_effect", "raise")
    hold, task = target.hold(order, "readback"), shop.start(order, "readback")
    assert hold.pid
    started = task.records("readback.started").facts

    def use_up_tries(draft):
        for _ in range(READBACKS.attempts):
            draft.add(started)

    writer.append(writer.FromTables(task.id), "command", use_up_tries)
    hold.release("inconclusive")
    task.left_to_a_person()
    return order, task


def test_an_operator_checks_again_after_an_outage(tab, own_shop, target):
    own_shop.worker()
    page, left = tab.page, [left_by_an_outage(own_shop, target) for _ in range(3)]
    tab.sign_in("operator", agents=[own_shop.agent])
    page.goto("/")
    page.get_by_role("link", name="Reconcile").first.click()
    expect(page.locator("#readbacks")).to_contain_text("The search is down.")
    page.get_by_role("button", name="Check again now").click()
    expect(page.locator("#readbacks")).to_contain_text("The readback found")
    page.get_by_role("link", name="Reconciliation").click()
    for box in page.locator("[name=call]").all():
        box.check()
    page.get_by_role("button", name="Check again…").click()
    page.get_by_role("button", name="Check 2 calls again").dblclick()
    expect(page.get_by_role("heading", level=1)).to_have_text("Asked again about 2 of 2 calls")
    for order, task in left:
        assert [task.result()] == target.refunds[order]
        assert task.types().count("readback.requested") == 1
