"""Two-step sign-in in a browser, which must end at the link that the person opened."""

import pytest
from playwright.sync_api import expect

from ledger.access import passwords, totp
from ledger.access.actors import COMMAND_LINE
from tests.console.access.support import PASSWORD, add_app, app_code
from tests.support.signed_in import signed_in
from tests.support.tasks import account

pytestmark = pytest.mark.slow

LINK = "/tasks/?status=failed&q=1008"


@pytest.fixture(autouse=True)
def quick_hashes(ledger):
    """Replaces the folder's fixture, since the web server knows only the real hashers."""


def person():
    passwords.change(new := account("viewer"), PASSWORD)
    return new


def give_password(page, name):
    page.locator("[name=login]").fill(name)
    page.locator("[name=password]").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()


def test_start_again_leaves_the_code_page_and_keeps_the_link(tab):
    page, locked_out, other = tab.page, person(), person()
    add_app(locked_out, "JBSWY3DPEHPK3PXPJBSWY3DPEHPK3PXP")
    page.goto(LINK)
    give_password(page, locked_out.username)
    page.get_by_role("button", name="Start again").click()
    give_password(page, other.username)
    expect(page).to_have_url(tab.url + LINK)
    expect(page.locator("#account")).to_contain_text(other.username)


def test_adding_a_required_app_shows_the_codes_and_leads_on(tab, optional_totp_afterwards):
    page, new = tab.page, person()
    tab.expect_errors("400")
    totp.require(COMMAND_LINE, True)
    page.goto(LINK)
    give_password(page, new.username)
    key = page.locator("#key [data-copy]").get_attribute("data-copy")
    for code in ("000", app_code(key)):
        page.locator("[name=code]").fill(code)
        page.get_by_role("button", name="Turn it on").click()
    expect(page.locator(".codes")).to_be_visible()
    page.get_by_role("link", name="Continue to the page that you opened").click()
    expect(page).to_have_url(tab.url + LINK)


@pytest.mark.parametrize("address", ["//elsewhere.invalid", "javascript:alert(1)", "/\\x.invalid"])
def test_it_never_leads_off_the_site(address):
    assert 'id="onward"' not in signed_in("viewer").get("/security/", {"next": address}).text


def test_the_roles_page_takes_a_date_and_time_in_a_zone(tab):
    page = tab.page
    tab.sign_in("auditor")
    page.goto("/roles/")
    page.get_by_label("As of").fill("2001-01-01T09:00")
    page.get_by_label("Time zone").fill("Asia/Tokyo")
    expect(page.locator(".reading")).to_contain_text("which is 00:00 UTC")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("main")).to_contain_text("Nobody held a role then")
    page.get_by_label("As of").fill("")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#rows")).to_be_visible()
    expect(page.locator("#heading")).to_contain_text("Who holds which role")
