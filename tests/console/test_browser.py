"""Whole jobs in real Chromium, against gunicorn and real workers."""

from playwright.sync_api import expect

from approvals.requests import votes
from ledger.access import passwords
from ledger.access.actors import COMMAND_LINE
from tests.support.browser import poll
from tests.support.tasks import account, actor
from workers import actions


def test_a_new_approver_signs_in_by_link_approves_and_follows_the_task(tab, shop, target, order):
    page, task = tab.page, shop.start(order, "gated")
    approval = task.pending_approval()
    link = passwords.password_link(COMMAND_LINE, account("approver", agents=[shop.agent]))
    referers = []
    page.on("request", lambda request: referers.append(request.headers.get("referer", "")))
    page.goto(link)
    for label in ["Password", "Password again"]:
        page.get_by_label(label, exact=True).fill("ledger lamp walnut 9")
    page.get_by_role("button", name="Set password").click()
    page.locator(f"#approval-{approval.id}").get_by_role("link", name="Review").click()
    hold = target.hold(order, "after_intent")
    page.get_by_role("button", name="Approve gated").dblclick()
    expect(page.locator("#result")).to_contain_text("You approved gated")
    page.goto(f"/tasks/{task.id}/")
    hold.release()
    expect(page.locator("#status-line")).to_contain_text("Completed")
    expect(page.locator("#outcome")).to_contain_text("re_1")
    assert len(target.refunds[order]) == 1
    assert not any("welcome" in referer for referer in referers)


def test_an_approver_rejects_on_a_phone(tab, shop, target, order):
    page, task = tab.page, shop.start(order, "gated", note="חשבון \u202e" + "x" * 500)
    tab.sign_in("approver")
    tab.expect_errors("400")
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(f"/approvals/{task.pending_approval().id}/")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.get_by_role("button", name="Reject").click()
    expect(page.locator("#refusal")).to_contain_text("Say why")
    page.get_by_label("Reason").fill("Too much.")
    page.get_by_role("button", name="Reject").click()
    assert task.result() == {"error": "rejected", "message": "Too much."}
    assert target.refunds[order] == []


def test_an_operator_kills_a_hung_task_and_reconciles_its_call(tab, shop, target, order):
    page, hold = tab.page, target.hold(order, "after_effect")
    task = shop.start(order)
    assert hold.pid
    tab.sign_in("operator")
    page.goto(f"/tasks/{task.id}/")
    page.get_by_text("Kill…").click()
    page.locator("#kill-reason").fill("It hangs.")
    assert task.row.status == "running"
    page.get_by_role("button", name="Kill task").click()
    page.get_by_role("link", name="Reconcile the call").click()
    expect(page.get_by_label("run it again")).to_be_disabled()
    page.get_by_role("radio", name="It happened").check()
    page.locator("[name=result]").fill('{"id": "re_1"}')
    page.locator("#reason").fill("It is in the books.")
    page.get_by_role("button", name="Record that").click()
    expect(page.locator("#timeline")).to_contain_text("succeeded: a person said so")
    assert (task.row.status, task.intent.status) == ("killed", "succeeded")
    assert len(target.refunds[order]) == 1


def test_a_live_update_keeps_text_focus_scroll_and_what_was_opened(tab, shop, order):
    page, task = tab.page, shop.start(order, "two_approvers", note="long " * 2000)
    approval = task.pending_approval()
    tab.sign_in("approver")
    page.goto(f"/approvals/{approval.id}/")
    page.get_by_label("Details of event 1").click()
    page.locator("#event-1").get_by_role("link", name="Load").click()
    expect(page.locator("#event-1 [data-loaded]")).to_be_visible()
    page.get_by_label("Reason").fill("Half a thou")
    page.evaluate("scrollTo(0, 120)")
    votes.approve(actor("approver"), approval.id, approval.digest)
    poll(page)
    expect(page.locator("#votes")).to_contain_text("Approved")
    assert page.evaluate("scrollY") == 120
    page.keyboard.type("ght")
    expect(page.get_by_label("Reason")).to_have_value("Half a thought")
    expect(page.locator("#event-1 [data-loaded]")).to_be_visible()


def test_a_live_update_keeps_a_message_and_an_open_form_that_has_lost_the_focus(tab, idle):
    page, task = tab.page, idle.start()
    tab.sign_in("operator")
    page.goto(f"/tasks/{task.id}/")
    page.get_by_text("Interrupt…").click()
    page.get_by_label("Message").fill("Hello.")
    page.get_by_role("button", name="Send message").click()
    expect(page.locator(".flash")).to_contain_text("You left the agent a message")
    page.get_by_text("Signal…").click()
    page.get_by_label("Value").fill("[1, ")
    page.get_by_label("Read it as JSON").check()
    page.evaluate("document.activeElement.blur()")
    actions.signal(COMMAND_LINE, task.id, "note")
    poll(page)
    expect(page.locator("#event-3")).to_contain_text("note")
    expect(page.locator(".flash")).to_contain_text("You left the agent a message")
    expect(page.get_by_label("Value")).to_be_visible()
    expect(page.get_by_label("Value")).to_have_value("[1, ")
    expect(page.get_by_label("Read it as JSON")).to_be_checked()


def test_a_half_filled_verdict_stays_about_the_attempt_it_began_on(tab, target, order, doubted):
    page, intent = tab.page, doubted.intent
    tab.sign_in("operator")
    tab.expect_errors("409")
    page.goto(f"/intents/{intent.id}/")
    page.get_by_role("radio", name="fail it").check()
    page.locator("#reason").fill("Not there.")
    target.script(order, "after_effect", "raise")
    actions.resolve(COMMAND_LINE, intent.id, 1, "retry", "Someone else was quicker.")
    doubted.records("attempt.doubted", 2)
    poll(page)
    expect(page.get_by_text("This has changed since you opened it")).to_be_visible()
    page.get_by_role("button", name="Fail plain").click()
    expect(page.locator("#refusal")).to_contain_text("about attempt 1, but the latest is 2")
    expect(page.locator("#reason")).to_have_value("Not there.")
    assert doubted.intent.status == "in_doubt"


def test_a_page_says_when_it_is_offline_or_signed_out(tab, idle):
    page, client, task = tab.page, tab.sign_in("viewer"), idle.start()
    tab.expect_errors("401", "ERR_INTERNET_DISCONNECTED", "htmx:sendError", "htmx:afterRequest")
    page.goto(f"/tasks/{task.id}/")
    tab.context.set_offline(True)
    poll(page)
    expect(page.locator("#offline")).to_be_visible()
    tab.context.set_offline(False)
    actions.pause(COMMAND_LINE, task.id)
    poll(page)
    expect(page.locator("#offline")).to_be_hidden()
    assert "Paused" in page.title()
    client.logout()
    poll(page)
    expect(page.locator("#signed-out")).to_be_visible()
    expect(page.locator("#status-line")).to_contain_text("Paused")


def test_a_timeline_rolls_on_until_an_event_is_being_read(tab, idle):
    def note(count):
        for _ in range(count):
            actions.signal(COMMAND_LINE, task.id, "note")
        poll(page)

    page, task = tab.page, idle.start()
    tab.sign_in("operator")
    page.goto(f"/tasks/{task.id}/")
    note(60)
    expect(page.locator("#event-61")).to_be_attached()
    page.get_by_label("Details of event 30").click()
    note(30)
    expect(page.locator("#history h2")).to_contain_text("events 22 to 61 of 91")
    expect(page.get_by_label("Details of event 30")).to_be_focused()
    page.get_by_role("link", name="Latest", exact=True).click()
    expect(page.locator("#event-91")).to_be_attached()


def test_claiming_keeps_what_was_typed(tab, shop, order):
    tab.sign_in("approver")
    (page := tab.page).goto(f"/approvals/{shop.start(order, 'gated').pending_approval().id}/")
    page.get_by_label("Reason").fill("Half a thought")
    for button in ("Claim", "Release", "Claim"):
        page.get_by_role("button", name=button).click()
    expect(page.get_by_text("Claimed by you")).to_be_visible()
    expect(page.get_by_label("Reason")).to_have_value("Half a thought")
