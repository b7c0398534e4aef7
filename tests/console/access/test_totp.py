import re

import pytest
from allauth.mfa.models import Authenticator

from ledger.access import accounts, passwords, totp
from ledger.access.actors import COMMAND_LINE
from tests.console.access.support import PASSWORD, app_code, is_in, recorded, sign_in
from tests.support.api import Api
from tests.support.signed_in import POLL, signed_in, visitor, words

pytestmark = pytest.mark.slow

KEY = "JBSWY3DPEHPK3PXPJBSWY3DPEHPK3PXP"
CODE = "/accounts/login/code/"


@pytest.fixture
def codes(member):
    """The member has an app, and these recovery codes."""
    return totp.enable(member, KEY, app_code(KEY))


def with_code(account, code):
    client = sign_in(account)
    assert not is_in(client)
    client.post(CODE, {"code": code})
    return client


def test_once_it_is_required_no_page_shows_until_an_app_is_added(member, optional_totp_afterwards):
    client, elsewhere, api = sign_in(member), sign_in(member), Api.holding("service")
    signed_in("admin").post("/accounts/", {"action": "require_totp"})
    assert client.get("/tasks/")["Location"] == "/security/totp/"
    assert client.get("/tasks/", headers=POLL).status_code == 401
    assert client.post("/security/", {"action": "add_token", "days": "7"}).status_code == 403
    assert api.get("/me")["name"] == api.account.username
    key = re.search(r'data-copy="(.*?)"', client.get("/security/totp/").text)[1]
    assert client.post("/security/totp/", {"code": "wrong"}).status_code == 400
    assert not totp.is_enabled(member)
    page = client.post("/security/totp/", {"code": app_code(key)}, follow=True)
    assert len(re.search(r'class="codes">(.*?)<', page.text, re.S)[1].split()) == 10
    assert 'class="codes"' not in client.get("/security/").text
    assert is_in(client) and not is_in(elsewhere)
    stored = str(list(Authenticator.objects.filter(user=member).values("data")))
    assert key.replace(" ", "") not in stored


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


def test_an_account_that_is_deactivated_between_the_steps_stays_out(member, codes):
    client = sign_in(member)
    accounts.deactivate(COMMAND_LINE, member)
    assert client.post(CODE, {"code": codes[0]})["Location"] == "/accounts/login/"
    assert recorded(member, "sign_in.succeeded") == []


def test_changing_it_takes_a_code(member, codes):
    client = with_code(member, codes[0])
    client.post("/security/", {"action": "renew_codes", "code": codes[1]})
    refused = client.post("/security/", {"action": "disable_totp", "code": codes[2]})
    assert "code is wrong" in words(refused)
    client.post("/security/", {"action": "disable_totp", "code": app_code(KEY, 1)})
    assert is_in(sign_in(member))


def test_a_command_removes_a_lost_app_and_ends_its_sessions(member, codes, commands):
    client = with_code(member, codes[0])
    assert commands.run("user", "reset-totp", member).returncode == 0
    assert not is_in(client) and is_in(sign_in(member))
    assert len(recorded(member, "totp.enabled", "totp.removed")) == 2
