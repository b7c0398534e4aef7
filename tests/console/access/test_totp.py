import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from allauth.mfa.models import Authenticator
from django.db import OperationalError, connection, transaction

from ledger.access import accounts, passwords, sessions, totp
from ledger.access.actors import COMMAND_LINE
from ledger.store.database import query
from tests.console.access.support import (
    PASSWORD,
    add_app,
    app_code,
    is_in,
    recorded,
    shown_codes,
    sign_in,
)
from tests.support.api import Api
from tests.support.signed_in import POLL, signed_in, visitor, words

pytestmark = pytest.mark.slow

KEY = "JBSWY3DPEHPK3PXPJBSWY3DPEHPK3PXP"
CODE = "/accounts/login/code/"


@pytest.fixture
def codes(member):
    """The member has an app, and these recovery codes."""
    return add_app(member, KEY)


def with_code(account, code):
    client = sign_in(account)
    assert not is_in(client)
    client.post(CODE, {"code": code})
    return client


def test_once_it_is_required_no_page_shows_until_an_app_is_added(member, optional_totp_afterwards):
    client, elsewhere, api = sign_in(member), sign_in(member), Api.holding("service")
    signed_in("admin").post("/accounts/", {"action": "require_totp"})
    assert client.get("/tasks/")["Location"] == "/security/totp/?next=/tasks/"
    assert client.get("/tasks/", headers=POLL).status_code == 401
    assert client.post("/security/", {"action": "add_token", "days": "7"}).status_code == 403
    assert api.get("/me")["name"] == api.account.username
    key = re.search(r'data-copy="(.*?)"', client.get("/security/totp/").text)[1]
    assert client.post("/security/totp/", {"code": "wrong"}).status_code == 400
    assert not totp.is_enabled(member)
    assert key.replace(" ", "") not in str(dict(client.session))
    first_code = app_code(key)
    page = client.post("/security/totp/", {"code": first_code}, follow=True)
    assert len(shown_codes(page)) == 10 and "Two-step sign-in is on." in words(page)
    assert 'class="codes"' not in client.get("/security/").text
    assert is_in(client) and not is_in(elsewhere)
    stored = str(list(Authenticator.objects.filter(user=member).values("data")))
    assert key.replace(" ", "") not in stored
    assert not is_in(with_code(member, first_code))


def test_an_app_is_stored_only_with_its_event(member, monkeypatch):
    monkeypatch.setattr(sessions, "end_all", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        add_app(member, KEY)
    assert not Authenticator.objects.filter(user=member) and not totp.is_enabled(member)


def test_nobody_else_can_add_a_row_while_an_app_is_being_added(member):
    def insert():
        try:
            with transaction.atomic():
                query("SET LOCAL lock_timeout = 200")
                Authenticator.objects.create(user=member, type="recovery_codes", data={})
        finally:
            connection.close()

    with (
        ThreadPoolExecutor() as pool,
        pytest.raises(OperationalError, match="lock timeout"),
        totp.enabling(member, ""),
    ):
        pool.submit(insert).result()


def test_the_code_page_takes_nothing_but_a_code(member, codes):
    page = sign_in(member).post(CODE, {"credential": "{}"})
    assert page.status_code == 400 and "required" in words(page)
    assert "webauthn_form" not in page.context_data


def test_a_code_is_needed_and_works_once(member, codes):
    fresh = app_code(KEY, 1)
    for code in (f"{fresh[:3]} {fresh[3:]}", codes[0]):
        assert is_in(with_code(member, code))
        assert not is_in(with_code(member, code))
    factors = [facts.second_factor for facts in recorded(member, "sign_in.succeeded")]
    assert factors == ["totp", "recovery_codes"]
    assert [facts.why for facts in recorded(member, "sign_in.failed")] == ["code", "code"]


def test_giving_the_password_again_buys_no_more_guesses(member, codes):
    for guess in "12345":
        with_code(member, guess)
    assert not is_in(with_code(member, codes[0]))


def test_a_password_link_does_not_skip_the_code(member, codes):
    client, link = visitor(), passwords.password_link(COMMAND_LINE, member)
    assert client.post(link, {"password": PASSWORD, "again": PASSWORD})["Location"] == CODE
    assert not is_in(client)
    client.post(CODE, {"code": codes[0]})
    [facts] = recorded(member, "sign_in.succeeded")
    assert (facts.method, facts.second_factor) == ("link", "recovery_codes")


def test_an_account_that_is_deactivated_between_the_steps_stays_out(member, codes):
    client = sign_in(member)
    accounts.deactivate(COMMAND_LINE, member)
    assert client.post(CODE, {"code": codes[0]})["Location"] == "/accounts/login/"
    assert recorded(member, "sign_in.succeeded") == []


def test_changing_it_takes_a_code(member, codes):
    client = with_code(member, codes[0])
    page = client.post("/security/", {"action": "renew_codes", "code": codes[1]}, follow=True)
    assert is_in(with_code(member, shown_codes(page)[0]))
    refused = client.post("/security/", {"action": "disable_totp", "code": codes[2]})
    assert "code is wrong" in words(refused)
    client.post("/security/", {"action": "disable_totp", "code": app_code(KEY, 1)})
    assert is_in(sign_in(member))


def test_a_command_removes_a_lost_app_and_ends_its_sessions(member, codes, commands):
    client = with_code(member, codes[0])
    assert commands.run("user", "reset-totp", member).returncode == 0
    assert not is_in(client) and is_in(sign_in(member))
    assert len(recorded(member, "totp.enabled", "totp.removed")) == 2
