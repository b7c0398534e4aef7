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
