"""What a person confirms is what the page shows, with JavaScript and without it."""

import pytest
from django.urls import reverse
from playwright.sync_api import expect

from approvals.policy import controls, managing
from ledger.access.actors import COMMAND_LINE
from ledger.erasure import requests, retention
from ledger.errors import Conflict
from tests.ledger.erasure.support import expire, holding
from tests.support.api import Api
from tests.support.browser import Tab
from tests.support.signed_in import hidden, section, signed_in, words
from tests.support.waiting import unique
from workers import actions
from workers.models import Schedule

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(office):
    return office.commands.web()


def customer(office):
    who = unique("someone") + "@example.org"
    office.start_agent("labelled_parent", customer=who).reaches("completed")
    return who


@pytest.mark.parametrize("scripts", [True, False])
def test_the_erase_page_erases_only_whom_it_names(office, site, chromium, scripts, tmp_path):
    first, second = customer(office), customer(office)
    tab = Tab(chromium, site.url, java_script_enabled=scripts)
    tab.sign_in("admin"), tab.expect_errors("409")
    page = tab.page
    page.goto("/audit/erase/")
    page.fill("#name", first), page.press("#name", "Enter")
    button = page.locator("#confirm button")
    expect(button).to_contain_text(first)
    expect(page.locator("#status-line")).to_contain_text(first)
    page.fill("#reason", "Request 17.")
    page.screenshot(path=tmp_path / "preview.png", full_page=True)

    page.fill("#name", second)
    if scripts:
        expect(button).to_be_hidden()
        page.screenshot(path=tmp_path / "withdrawn.png", full_page=True)
        page.press("#name", "Enter")
    else:
        button.click()
        expect(page.locator("#refusal")).to_contain_text("the box changed")
    expect(button).to_contain_text(second)
    assert holding(first) and holding(second)

    page.fill("#reason", "Request 17."), button.click()
    expect(page.locator("#erased")).to_contain_text(second)
    expect(page.locator("#erased")).to_contain_text("This may remain")
    page.screenshot(path=tmp_path / "result.png", full_page=True)
    assert holding(first) and not holding(second)
    tab.close()


def test_the_erased_name_is_never_stored_in_the_session(office):
    admin, scope = signed_in("admin"), {"kind": "subject", "name": (who := customer(office))}
    digest = hidden(admin.post("/audit/erase/", scope), "digest")
    assert admin.post("/audit/erase/", scope | {"digest": digest, "reason": "-"}).status_code == 303
    assert who not in str(dict(admin.session))
    assert [who in words(admin.get("/audit/retention/")) for _ in "12"] == [True, False]


def test_a_digest_confirms_only_the_scope_that_was_previewed(office):
    task = office.start_agent("digest", customer=(who := unique("someone"))).reaches("completed")
    digest = requests.preview(COMMAND_LINE, task.id).digest
    with pytest.raises(Conflict, match="not what that preview showed"):
        requests.erase(COMMAND_LINE, "Request 17.", digest, subject=who)


def test_a_hold_says_how_many_tasks_it_covers(office):
    admin, who = signed_in("admin"), customer(office)
    form = {"action": "hold", "kind": "subject", "reason": "Matter 4."}
    typo = admin.post("/audit/retention/", form | {"name": who + "x"}, follow=True)
    assert "placed the hold. It covers no task now. Check the spelling" in words(typo)
    listed = section(admin.post("/audit/retention/", form | {"name": who}, follow=True), "holds")
    assert "It covers no task now" in listed and "It covers 2 tasks now" in listed
    assert [hold["tasks"] for hold in Api.holding("admin").all("/holds")] == [0, 2]
    placed = office.commands.run("hold", "place", "--subject", who, "--reason", "Matter 5.")
    assert "It covers 2 tasks now." in placed.stderr


def test_a_tick_for_one_period_does_not_confirm_a_shorter_one(office):
    agent = office.start_agent("echo", data="x").reaches("completed").row.agent
    expire(), expire()
    admin, here = signed_in("admin"), "/audit/retention/"
    form = {"action": "retain", "agent": agent, "days": "3"}
    form |= {"previewed": hidden(admin.post(here, form), "previewed"), "confirmed": "on"}
    page = admin.post(here, form | {"days": "1"})
    assert (page.status_code, hidden(page, "previewed"), retention.periods()) == (409, "1", {})
    assert admin.post(here, form).status_code == 303
    assert retention.periods() == {agent: 3}


def test_a_policy_that_changed_after_its_check_is_shown_before_it_is_applied(office):
    admin, here = signed_in("admin"), "/policy/edit/"
    form = {"based_on": controls.current().version, "action": "apply"}
    checked = admin.post(here, form | {"action": "check", "policy": 'default = "ask"'})
    form |= {"policy": 'default = "deny"', "previewed": hidden(checked, "previewed")}
    again = admin.post(here, form)
    assert (again.status_code, controls.current().policy.default) == (409, "allow")
    assert admin.post(here, form | {"previewed": hidden(again, "previewed")}).status_code == 303
    assert controls.current().policy.default == "deny"
    managing.apply(COMMAND_LINE, "")


def test_a_schedule_whose_timing_changed_after_its_preview_is_shown_again(office, site, chromium):
    agent = office.start_agent("digest").reaches("completed").row.agent
    tab = Tab(chromium, site.url, java_script_enabled=False)
    tab.sign_in("admin"), tab.expect_errors("409")
    page = tab.page
    page.goto(reverse("new_schedule", args=[agent]))
    page.fill("#name", "daily"), page.fill("#cron", "0 9 * * *"), page.fill("#time_zone", "UTC")
    page.click("text=Preview its ticks")
    expect(page.locator("#upcoming")).to_be_visible()
    page.fill("#cron", "* 9 * * *"), page.click("text=Add the schedule")
    expect(page.locator("#refusal")).to_contain_text("changed after the preview")
    assert not Schedule.objects.exists()
    page.click("text=Add the schedule")
    expect(page.locator("#settings")).to_contain_text("* 9 * * *")
    tab.close()


def test_a_retry_that_was_shown_for_an_earlier_failure_is_refused(office, tmp_path):
    task = office.start_agent("second_try", number="1", path=str(tmp_path / "never"))
    operator, here = signed_in("operator"), f"/tasks/{task.reaches('failed').id}/retry/"
    form = {"seen": hidden(operator.get(here), "seen")}
    actions.retry(COMMAND_LINE, task.id), task.records("task.failed", 2)
    again = operator.post(here, form)
    assert (again.status_code, task.row.retries) == (409, 1)
    assert operator.post(here, {"seen": hidden(again, "seen")}).status_code == 303
