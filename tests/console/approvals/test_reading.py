"""What a request's page says, and what a click on it decides, in real Chromium."""

from datetime import date, timedelta
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from approvals.stops import emergency
from ledger.access import accounts
from ledger.access.actors import COMMAND_LINE
from ledger.models import Approval, Task
from ledger.store import clock
from tests.console.approvals.policies import TWO_STAGES
from tests.support.signed_in import section, signed_in, words
from tests.support.tasks import Run, actor, approve, join
from tests.support.waiting import until
from workers import actions

pytestmark = pytest.mark.slow

PHONE = {"width": 375, "height": 700}
CAP = """
[[rule]]
name = "daily"
cap = { sum = "amount", per = "order", over = 300, window = "24h" }
then = "ask"
"""


def refresh(page):
    page.evaluate("htmx.trigger('#page', 'refresh')")


def test_an_approver_reads_words_and_then_decides_on_a_phone(tab, idle):
    request = idle.approval(
        summary="Pay the invoice",
        amount=Decimal("12500.00"),
        ticket="250",
        due_on=date(2027, 1, 15),
        pay_to="billing@p\N{CYRILLIC SMALL LETTER A}ypal.example",
        note="Dear supplier,\nthank you.",
    )
    page = tab.page
    tab.sign_in("approver", agents=[idle.agent])
    page.set_viewport_size(PHONE)
    page.goto(f"/approvals/{request.id}/")
    shown = page.inner_text("#arguments")
    for said in ("12500.00", "250 text", "Due on", "15 January 2027", "Dear supplier,\nthank you."):
        assert said in shown
    assert not any(code in shown for code in ("Decimal", "date(", r"\n"))
    expect(page.locator("#arguments mark")).to_have_text("\N{CYRILLIC SMALL LETTER A}")
    expect(page.locator("#lookalikes")).to_contain_text("Cyrillic small letter a")
    tops = page.eval_on_selector_all("main section", "all => all.map(s => [s.offsetTop, s.id])")
    assert [id for _, id in sorted(tops)][:2] == ["arguments", "decide"]
    page.locator("#arguments").get_by_text("Raw form").click()
    assert 'Decimal("12500.00")' in page.inner_text("#arguments")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    expect(page.locator("#history")).not_to_contain_text("Decimal", use_inner_text=True)


def test_a_second_click_in_the_same_place_decides_nothing(tab, idle):
    first, second = (idle.approval(summary=f"Refund order {n}") for n in (1, 2))
    page = tab.page
    tab.sign_in("approver", agents=[idle.agent])
    page.goto(f"/approvals/{first.id}/")
    box = page.get_by_role("button", name="Approve refund").bounding_box()
    for _ in range(2):
        page.mouse.click(box["x"] + 20, box["y"] + 10)
        expect(page.locator("#result")).to_contain_text("You approved “Refund order 1”.")
    expect(page.locator("#status-line time")).to_have_attribute("data-style", "exact")
    page.get_by_role("link", name="Next request").click()
    expect(page.locator("#summary")).to_have_text("Refund order 2")
    assert Approval.objects.get(id=second.id).votes == []
    page.get_by_label("Reason").fill("No.")
    page.get_by_role("button", name="Reject").click()
    page.goto(f"/approvals/?status=rejected&agent={idle.agent}")
    expect(page.locator(f"#row-{second.id}")).to_contain_text("0 of 1")


def test_a_vote_begun_at_the_managers_stage_does_not_count_for_finance(tab, shop, policy, order):
    policy(TWO_STAGES)
    page, task = tab.page, shop.start(order)
    account = tab.sign_in("approver").account
    join(account, "managers")
    join(account, "finance")
    tab.expect_errors("409")
    page.goto(f"/approvals/{(request := task.pending_approval()).id}/")
    approve(request, actor("approver", groups=["managers"]))
    refresh(page)
    expect(page.locator("#decide [data-stale]")).to_be_visible()
    page.get_by_role("button", name="Approve plain").click()
    expect(page.locator("#refusal")).to_contain_text("You decided for stage 1")
    assert len(task.pending_approval().votes) == 1
    expect(page.locator("#vote")).to_contain_text("You decide for stage 2: 1 of finance.")
    page.get_by_role("button", name="Approve plain").click()
    expect(page.locator("#result")).to_contain_text("at stage 2 of 2")


def test_a_request_says_when_a_stop_or_the_policy_will_hold_it(tab, shop, policy, target, order):
    page, task = tab.page, shop.start(order, "gated")
    tab.sign_in("approver")
    page.goto(f"/approvals/{task.pending_approval().id}/")
    expect(page.locator("#obstacle")).to_have_count(0)
    for rule, said in [
        ('then = "deny"', "will not be sent even if it is approved. Rule late matches"),
        ('then = "ask"\nquorum = 2', "approvers will be asked again"),
    ]:
        policy(f'[[rule]]\nname = "late"\n{rule}')
        refresh(page)
        expect(page.locator("#obstacle")).to_contain_text(said)
    policy("")
    stop = emergency.engage(COMMAND_LINE, "The bank is down.", shop.agent)
    try:
        refresh(page)
        expect(page.locator("#obstacle")).to_contain_text("An emergency stop holds this call")
        page.get_by_role("button", name="Approve gated").click()
        expect(page.locator("#status-line")).to_contain_text("not be sent until the stop is lifted")
        assert target.requests[order] == []
    finally:
        emergency.lift(COMMAND_LINE, stop)
    expect(page.locator("#status-line")).to_contain_text("The call has succeeded")


@pytest.mark.parametrize("is_approved", [False, True])
def test_a_request_past_its_time_promises_nothing(idle, monkeypatch, is_approved):
    request, client = idle.approval(expires=60), signed_in("approver", agents=[idle.agent])
    if is_approved:
        approve(request)
    later = clock.now() + timedelta(seconds=61)
    monkeypatch.setattr(clock, "now", lambda: later)
    page = client.get(f"/approvals/{request.id}/")
    assert "so it allows nothing, and the call will not be sent" in words(page)
    assert 'value="approve"' not in page.text
    assert "is expired, so it cannot be edited" in words(
        client.get(f"/approvals/{request.id}/edit/")
    )


def test_an_expired_request_offers_no_decision(tab, idle):
    request, page = idle.approval(expires=0.5), tab.page
    tab.sign_in("approver", agents=[idle.agent])
    until(lambda: clock.now() > request.expires_at, "the request to expire")
    page.goto(f"/approvals/?status=all&agent={idle.agent}")
    expect(page.locator(f"#row-{request.id}")).to_contain_text("Expired")
    page.locator(f"#row-{request.id} a").click()
    expect(page.locator("#status-line")).to_contain_text("the call will not be sent")
    expect(page.locator("#why h2")).to_have_text("Why it needed approval")
    expect(page.locator("#decide button")).to_have_count(0)


@pytest.mark.parametrize("status", ["paused", "blocked"])
def test_a_request_says_that_its_task_must_be_resumed_first(tab, idle, status):
    request, page = idle.approval(blocked=status == "blocked"), tab.page
    if status == "paused":
        actions.pause(COMMAND_LINE, request.task)
    said = f"The task is {status}, so nothing will be sent until an operator resumes it."
    tab.sign_in("approver", agents=[idle.agent])
    page.goto(f"/approvals/{request.id}/")
    expect(page.locator("#obstacle")).to_have_text(said)
    page.get_by_role("button", name="Approve refund").click()
    expect(page.locator("#status-line")).to_contain_text(said)
    actions.resume(COMMAND_LINE, request.task)
    refresh(page)
    expect(page.locator("#status-line")).to_contain_text("It has not been sent yet")


def test_on_a_phone_a_verdict_follows_the_call_and_rows_can_be_told_apart(tab, idle):
    call, page = idle.doubt(order="7"), tab.page
    tab.sign_in("operator", agents=[idle.agent])
    page.set_viewport_size(PHONE)
    page.goto(f"/intents/{call.id}/")
    tops = page.eval_on_selector_all("main section", "all => all.map(s => [s.offsetTop, s.id])")
    assert [id for _, id in sorted(tops)][:2] == ["arguments", "decide"]
    tab.sign_in("viewer", agents=[idle.agent])
    for path, id in (("/intents/", call.id), ("/tasks/", call.task)):
        page.goto(path)
        assert str(id)[:8] in page.inner_text(f"#row-{id}")


def test_a_request_held_by_a_cap_shows_the_limit_and_what_is_used(tab, own_shop, policy, order):
    own_shop.worker()
    # A cap asks whenever it cannot count a call, as it could not some calls of other tests.
    policy(CAP + f'agent = "{own_shop.agent}"')
    own_shop.start(order, amount="200.50").result()
    url = f"/approvals/{own_shop.start(order).pending_approval().id}/"
    tab.sign_in("approver")
    tab.page.goto(url)
    why = tab.page.locator("#why")
    expect(why).to_contain_text("is 300 for the sum of amount for one order within 1 day")
    expect(why).to_contain_text("Used so far 200.50 This call 250.00 Together 450.50, over the cap")
    assert "200.50" not in section(signed_in("viewer").get(url), "why")


def test_a_request_that_was_sent_back_says_what_the_agent_did(tab, shop, order):
    page, task = tab.page, shop.start(order, "gated")
    tab.sign_in("approver")
    page.goto(f"/approvals/{task.pending_approval().id}/")
    expect(page.locator("#vote")).to_contain_text(
        "not written to try again takes it as a rejection"
    )
    page.get_by_label("Reason").fill("Half of that.")
    page.get_by_role("button", name="Request changes").click()
    expect(page.locator("#status-line")).to_contain_text("the agent did not propose another call")


def test_an_edit_out_of_bounds_is_refused_in_plain_words(tab, shop, target, order):
    page, task = tab.page, shop.start(order, "hooked")
    tab.sign_in("approver")
    page.goto(f"/approvals/{task.pending_approval().id}/edit/")
    page.get_by_label("Amount").fill("9000")
    page.get_by_label("Reason").fill("A slip of the hand.")
    page.get_by_role("button", name="Replace the request").click()
    expect(page.locator("#result")).to_contain_text(f"“Refund 250.00 for {order}” was refused")
    expect(page.locator("#edit-refused")).to_contain_text("The balance is only 1000.")
    expect(page.locator("#since")).to_contain_text("amount: 9000")
    page.get_by_role("link", name="Open the new request").click()
    expect(page.locator("#edit-refused")).to_contain_text("has the arguments that it had before")
    page.get_by_role("button", name="Approve hooked").click()
    task.result()
    assert [refund["amount"] for refund in target.refunds[order]] == ["250.00"]


def test_a_childs_request_names_the_person_behind_it(tab, crew, order):
    starter = actor("operator")
    parent = crew.script(order, ["child", [["gated", "it"]]], by=starter)
    child = Run(until(Task.objects.filter(source=parent.id).first, "the child").id)
    tab.sign_in("approver")
    tab.page.goto(f"/approvals/{child.pending_approval().id}/")
    name = accounts.names([starter.id])[starter.id]
    expect(tab.page.locator("#heading")).to_contain_text(f"{name} asked for the work")


def test_a_request_that_was_sent_back_leads_to_the_next_round(tab, crew, order):
    page, task = tab.page, crew.start_agent("reviser", order=order)
    tab.sign_in("approver")
    page.goto(f"/approvals/{task.pending_approval().id}/")
    page.get_by_label("Reason").fill("second")
    page.get_by_role("button", name="Request changes").click()
    page.get_by_role("link", name="Open the next round").click()
    expect(page.locator("#rounds ins")).to_have_text("second")


def test_the_edit_form_reads_values_as_every_form_does(tab, idle):
    request = idle.approval(amount=Decimal("250.00"), due_on=date(2027, 1, 15), ticket="1001 ")
    page = tab.page
    tab.sign_in("approver", agents=[idle.agent])
    tab.expect_errors("400")
    page.goto(f"/approvals/{request.id}/edit/")
    page.get_by_label("Amount").fill("1.250")
    page.get_by_label("Due on").fill("2027-02-01")
    page.get_by_label("Reason").fill("Less, and later.")
    page.get_by_role("button", name="Replace the request").click()
    expect(page.locator("#refusal")).to_contain_text("can be read in two ways")
    page.get_by_label("Amount").fill("120,50")
    page.get_by_role("button", name="Replace the request").click()
    expect(page.locator("#result")).to_contain_text("You edited refund")
    task = Run(request.task)
    assert task.part(task.intent.edit) == {"amount": Decimal("120.50"), "due_on": date(2027, 2, 1)}
