"""The settings that an https COUNTERFOIL_URL brings. The test plays the proxy, on loopback."""

import re
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest

from ledger.access import passwords
from ledger.access.actors import COMMAND_LINE
from tests.console.access.support import PASSWORD
from tests.support.processes import PROJECT
from tests.support.tasks import account

pytestmark = pytest.mark.slow

URL = "https://counterfoil.example.com"


def test_djangos_deployment_checks_find_nothing(commands):
    check = [sys.executable, "manage.py", "check", "--deploy", "--fail-level", "DEBUG"]
    env = commands.env | {"COUNTERFOIL_URL": URL}
    del env["DJANGO_ALLOW_ASYNC_UNSAFE"]  # Only the tests set it.
    done = subprocess.run(check, cwd=PROJECT, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    assert "no issues (0 silenced)" in done.stdout


def test_behind_tls_cookies_are_secure_and_pages_are_locked_down(commands):
    host = {"Host": urlsplit(URL).netloc}
    link = passwords.password_link(COMMAND_LINE, account("viewer"))
    web = commands.web(COUNTERFOIL_URL=URL)
    with httpx.Client(base_url=web.url, headers=host, trust_env=False, timeout=60) as proxy:
        assert proxy.get("/tasks/").headers["Location"] == f"{URL}/tasks/"
        proxy.headers.update({"X-Forwarded-Proto": "https", "X-Forwarded-For": "203.0.113.7"})
        page = proxy.get(link)
        csrf = re.match(r"counterfoil_csrf=(\w+)", page.headers["Set-Cookie"])
        form = {"password": PASSWORD, "again": PASSWORD, "csrfmiddlewaretoken": csrf[1]}
        foreign, own = (
            proxy.post(link, data=form, headers={"Cookie": csrf[0], "Origin": origin})
            for origin in ("https://elsewhere.example", URL)
        )
    assert (foreign.status_code, own.status_code) == (403, 302)
    cookies = {text.partition("=")[0]: text for text in own.headers.get_list("Set-Cookie")}
    assert all("; Secure" in text and "SameSite=Lax" in text for text in cookies.values())
    assert "HttpOnly" in cookies["counterfoil_session"]
    assert page.headers["Strict-Transport-Security"].startswith("max-age=31536000")
    assert set(page.headers["Content-Security-Policy"].split("; ")) == {
        "default-src 'self'",
        "base-uri 'none'",
        "form-action 'self'",
        "frame-ancestors 'none'",
        "object-src 'none'",
    }
