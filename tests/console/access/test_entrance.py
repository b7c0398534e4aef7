import pytest
from django.test import override_settings

from ledger.access import accounts, passwords
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.models import Account
from tests.console.access.support import PASSWORD, is_in, recorded, sign_in
from tests.support.signed_in import visitor, words
from tests.support.tasks import account

TWICE = {"password": PASSWORD, "again": PASSWORD}


def test_a_password_link_works_once_and_only_on_post():
    link, client = passwords.password_link(COMMAND_LINE, account("viewer")), visitor()
    for _ in range(2):
        page = client.get(link)
        assert (page.status_code, page["Referrer-Policy"]) == (200, "strict-origin")
    assert "too short" in words(client.post(link, {"password": "abc", "again": "abc"}))
    assert client.post(link, TWICE | {"again": "another"}).status_code == 400
    assert not is_in(client)
    assert client.post(link, TWICE)["Location"] == "/"
    assert is_in(client)
    assert visitor().post(link, TWICE).status_code == 404


def test_a_link_sets_only_its_own_accounts_password():
    own, other = account("viewer"), account("viewer")
    link = passwords.password_link(COMMAND_LINE, own).replace(str(own.id), str(other.id))
    assert visitor().post(link, TWICE).status_code == 404


def test_the_setup_link_makes_one_admin(undone):
    undone()
    Account.objects.update(is_active=False)
    link, client = passwords.setup_link(), visitor()
    assert client.get(link).text.count(" checked") == 2
    assert client.get("/setup/wrong/").status_code == 404
    refused = client.post(link, TWICE | {"name": "the admin"})
    assert (refused.status_code, 'value="the admin"' in refused.text) == (400, True)
    client.post(link, TWICE | {"name": "first_admin", "approver": "on"})
    assert is_in(client)
    assert set(actor_for(accounts.find("first_admin")).grants) == {"admin", "approver"}
    assert visitor().post(link, TWICE | {"name": "second_admin"}).status_code == 409


def test_signing_in_changing_the_password_and_signing_out(member):
    client, login = visitor(), {"login": member.username.upper(), "password": PASSWORD}
    assert client.post("/accounts/login/", login | {"next": "/tasks/"})["Location"] == "/tasks/"
    new = {"oldpassword": PASSWORD, "password1": "a longer phrase", "password2": "a longer phrase"}
    assert "password is changed" in words(client.post("/accounts/password/", new, follow=True))
    client.get("/accounts/logout/")
    assert is_in(client)
    client.post("/accounts/logout/")
    assert not is_in(client)
    assert "do not match" in words(client.post("/accounts/login/", login))


def test_guessing_is_throttled(member):
    client = visitor()
    for guess in [*"12345", PASSWORD]:
        page = client.post("/accounts/login/", {"login": member.username, "password": guess})
    assert "too many wrong tries" in words(page)
    assert not is_in(client)


@pytest.mark.parametrize("path", ["signup", "password/reset", "email"])
def test_there_is_no_sign_up_and_no_mail(path):
    assert visitor().get(f"/accounts/{path}/").status_code == 404


def test_a_link_and_the_sign_in_that_it_leads_to_are_recorded():
    visitor().post(passwords.password_link(COMMAND_LINE, new := account("viewer")), TWICE)
    issued, set, signed_in = recorded(
        new, "password_link.issued", "password.set", "sign_in.succeeded"
    )
    assert (issued.TYPE, set.how, signed_in.method) == ("password_link.issued", "link", "link")


def test_failures_are_recorded_without_what_was_typed(member):
    sign_in(member, "a wrong guess")
    sign_in(member)
    failed, succeeded = recorded(member, "sign_in.failed", "sign_in.succeeded")
    assert (failed.why, succeeded.method, succeeded.second_factor) == ("password", "password", None)
    before = len(recorded(None, "sign_in.failed"))
    for name in (PASSWORD, "nul\0"):
        assert not is_in(sign_in(name))
    assert list(recorded(None, "sign_in.failed")[before].parts) == ["address"]


def test_behind_a_proxy_a_guesser_throttles_only_their_own_address(member):
    def forwarded(client):
        return {"X-Forwarded-For": client}

    with override_settings(ALLAUTH_TRUSTED_PROXY_COUNT=1):
        for number in range(10):  # Only the last address is the proxy's word.
            sign_in(f"guess{number}", headers=forwarded(f"192.0.2.{number}, 203.0.113.1"))
        assert not is_in(sign_in(member, headers=forwarded("203.0.113.1")))
        assert is_in(sign_in(member, headers=forwarded("203.0.113.2")))
        assert is_in(sign_in(member, headers=forwarded("not an address")))


def test_guesses_at_one_account_add_up_across_addresses_and_spellings(member):
    for number, spell in enumerate([str.upper, str.lower, str.title, str.upper, str.lower]):
        host = {"Host": f"localhost:{8000 + number}"}
        sign_in(spell(member.username), "wrong", REMOTE_ADDR=f"192.0.2.{number}", headers=host)
    for _ in range(3):
        assert not is_in(sign_in(member, REMOTE_ADDR="192.0.2.9"))
    whys = [facts.why for facts in recorded(member, "sign_in.failed")]
    assert whys == ["password"] * 5 + ["throttled"]


def test_deactivating_ends_sessions_and_links_for_good(member):
    client, link = sign_in(member), passwords.password_link(COMMAND_LINE, member)
    accounts.deactivate(COMMAND_LINE, member)
    assert not is_in(sign_in(member))
    assert [facts.why for facts in recorded(member, "sign_in.failed")] == ["deactivated"]
    accounts.reactivate(COMMAND_LINE, member)
    assert not is_in(client)
    assert visitor().get(link).status_code == 404
    assert is_in(sign_in(member))
