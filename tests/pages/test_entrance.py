import pytest
from django.core.cache import cache
from django.test import override_settings

from ledger import accounts
from ledger.access import COMMAND_LINE, actor_for
from ledger.models import Account
from tests.support.signed_in import visitor, words
from tests.support.tasks import account

PASSWORD = "ledger lamp walnut 9"
TWICE = {"password": PASSWORD, "again": PASSWORD}


@pytest.fixture(autouse=True)
def quick_hashes(ledger):
    with override_settings(PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"]):
        yield
    cache.clear()  # Which ends any throttling of this address.


@pytest.fixture
def member():
    member = account("viewer")
    member.set_password(PASSWORD)
    member.save()
    return member


def is_in(client):
    return client.get("/").status_code == 200


def test_a_password_link_works_once_and_only_on_post():
    link, client = accounts.password_link(COMMAND_LINE, account("viewer")), visitor()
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
    link = accounts.password_link(COMMAND_LINE, own).replace(str(own.id), str(other.id))
    assert visitor().post(link, TWICE).status_code == 404


def test_the_setup_link_makes_one_admin(undone):
    undone()
    Account.objects.update(is_active=False)
    link, client = accounts.setup_link(), visitor()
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
