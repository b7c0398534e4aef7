"""Real Chromium. A test fails if its pages log an error, break the CSP or throw."""

import pytest
from django.conf import settings
from django.db import connection
from playwright.sync_api import expect, sync_playwright

from tests.support.signed_in import signed_in
from tests.support.waiting import PATIENCE, program

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


class Tab:
    """One page in a browser profile of its own, on the site at `url`."""

    def __init__(self, chromium, url, **options):
        self.url = url
        self.context = chromium.new_context(base_url=url, **options)
        self.context.set_default_timeout(PATIENCE * 1000)
        self.page = self.context.new_page()
        self.errors = []
        self._expected = []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", lambda m: m.type == "error" and self.errors.append(m.text))

    def sign_in(self, *roles, agents=()):
        client = signed_in(*roles, agents=agents)
        name = settings.SESSION_COOKIE_NAME
        cookie = {"name": name, "value": client.cookies[name].value, "url": self.url}
        self.context.add_cookies([cookie])
        return client

    def expect_errors(self, *fragments):
        """Chromium logs each refused or failed request, also those that a test brings about."""
        self._expected += fragments

    def close(self):
        self.context.close()
        assert [e for e in self.errors if not any(known in e for known in self._expected)] == []


def poll(page):
    """Refresh now, as the page would within three seconds."""
    page.evaluate("htmx.trigger('#page', 'refresh')")


@pytest.fixture(scope="module")
def chromium():
    """Closed after each module, since its event loop would stop later tests from running one."""
    path = program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()
        # Under that loop Django keeps a second connection, which a later outage would break.
        connection.close()


@pytest.fixture
def tab(chromium, web):
    tab = Tab(chromium, web.url)
    yield tab
    tab.close()
