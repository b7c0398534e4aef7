"""The API reference, in a real browser."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_a_link_opens_its_routes_and_no_other_site_is_asked(tab):
    requested = []
    tab.page.on("request", lambda request: requested.append(request.url))
    tab.sign_in()
    tab.page.goto("/reference/tasks/")
    start = tab.page.locator("#operations-tasks-start_task")
    start.locator(".opblock-summary-control").click()
    expect(start).to_contain_text("Idempotency-Key")
    expect(start).to_contain_text('"agent": "support"')
    assert [url for url in requested if not url.startswith((tab.url, "data:"))] == []


def test_it_fits_a_phone_with_routes_and_a_shape_open(tab):
    page = tab.page
    tab.sign_in()
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto("/reference/tasks/")
    for route in ("start_task", "list_tasks"):
        page.locator(f"#operations-tasks-{route} .opblock-summary-control").click()
        expect(page.locator(f"#operations-tasks-{route} .responses-table")).to_be_visible()
    page.locator("#operations-tasks-start_task").get_by_role("tab", name="Schema").first.click()
    # These have the longest paths.
    for tag in ("remote", "groups"):
        page.locator(f"#operations-tag-{tag}").click()
        expect(page.locator(f"[id^=operations-{tag}-]").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 375
