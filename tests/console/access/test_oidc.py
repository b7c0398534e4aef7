from types import SimpleNamespace

import pytest
from django.test import override_settings
from playwright.sync_api import expect

from ledger.access import accounts, groups, passwords, totp
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.errors import Conflict, StartupError
from tests.console.access.provider import Provider, new_key
from tests.console.access.support import is_in, recorded
from tests.support.browser import Tab
from tests.support.environment import read_variables
from tests.support.signed_in import visitor, words
from tests.support.tasks import account
from tests.support.waiting import free_port, unique

pytestmark = pytest.mark.slow


@pytest.fixture
def sso():
    """A provider that knows one person, who is in its Finance Team."""
    provider, name = Provider(), unique("clerk")
    finance = groups.add(COMMAND_LINE, unique("finance"), ["approver"], ["refunds"])
    admins = groups.add(COMMAND_LINE, unique("admins"), ["admin"])
    provider.person = {
        "sub": unique("subject"),
        "preferred_username": name,
        "email": f"{name}@example.com",
        "groups": ["Finance Team", "Choir"],
    }
    variables = provider.variables(f"Finance Team={finance}; cn=it,dc=example={admins}")
    with override_settings(OIDC=read_variables(variables).oidc()):
        yield SimpleNamespace(
            provider=provider, person=provider.person, name=name, variables=variables
        )
    provider.shutdown()
    provider.server_close()


def begin(sso, **query):
    client = visitor()
    return client, sso.provider.consent(client.get("/accounts/oidc/login/", query)["Location"])


def sign_on(sso, **query):
    client, callback = begin(sso, **query)
    return client, client.get(callback)


def roles_of(name):
    return actor_for(accounts.find(name)).grants


def test_a_browser_signs_in_and_gets_the_roles_of_its_groups(sso, commands, chromium):
    tab = Tab(chromium, commands.web(**sso.variables).url)
    tab.page.goto("/approvals/")
    tab.page.get_by_role("link", name="Continue with Staff sign-on").click()
    tab.page.get_by_role("link", name="Allow").click()
    expect(tab.page.locator("#account")).to_contain_text(sso.name)
    assert tab.page.url == f"{tab.url}/approvals/"
    tab.close()
    new = accounts.find(sso.name)
    assert (roles_of(sso.name), new.email) == ({"approver": {"refunds"}}, sso.person["email"])
    assert [facts.method for facts in recorded(new, "sign_in.succeeded")] == ["oidc"]


def test_each_sign_in_brings_the_groups_up_to_date(sso):
    account("admin")
    first, _ = sign_on(sso)
    assert first.session.get_expiry_age() <= 12 * 3600
    sso.person |= {"groups": "cn=it,dc=example", "preferred_username": "renamed"}
    sign_on(sso)
    assert roles_of(sso.name) == {"admin": {"*"}}
    sso.person["groups"] = []
    second, refusal = sign_on(sso)
    assert (refusal.status_code, roles_of(sso.name)) == (403, {})
    assert not is_in(first) and not is_in(second)
    changes = recorded(accounts.find(sso.name), "member.added", "member.removed")
    assert [facts.TYPE[7:] for facts in changes] == ["added", "added", "removed", "removed"]


def test_someone_in_no_mapped_group_gets_no_account(sso):
    sso.person["groups"] = ["Choir", "Finance"]
    assert "You have no access here" in words(sign_on(sso)[1])
    assert accounts.named(sso.name) is None


def test_a_shared_name_and_address_do_not_lead_to_another_account(sso):
    local = accounts.add(COMMAND_LINE, sso.name, ["admin"], email=sso.person["email"])
    client, _ = sign_on(sso)
    assert is_in(client) and client.get("/accounts/").status_code == 403
    assert recorded(local, "sign_in.succeeded") == []


def test_the_provider_cannot_remove_the_last_admin(sso, no_admins):
    sso.person["groups"] = ["cn=it,dc=example"]
    sign_on(sso)
    sso.person["groups"] = []
    sign_on(sso)
    assert roles_of(sso.name) == {"admin": {"*"}}
    assert len(recorded(accounts.find(sso.name), "last_admin.kept")) == 1


@pytest.mark.parametrize(
    "claims", [{"aud": "another"}, {"iss": "another"}, {"exp": 1}, {"sub": "another"}, None]
)
def test_a_wrong_id_token_lets_nobody_in(sso, claims):
    sso.provider.token = claims or {}
    sso.provider.signing_key = sso.provider.key if claims else new_key()
    before = len(recorded(None, "sign_in.failed"))
    client, answer = sign_on(sso)
    assert (answer.status_code, is_in(client), accounts.named(sso.name)) == (400, False, None)
    assert [facts.why for facts in recorded(None, "sign_in.failed")[before:]] == ["provider"]


@pytest.mark.parametrize(
    ("seconds_ahead", "gets_in"), [(3, True), (55, True), (-310, True), (600, False), (-600, False)]
)
def test_the_providers_clock_may_differ_by_a_minute(sso, seconds_ahead, gets_in):
    sso.provider.seconds_ahead = seconds_ahead  # Its tokens last 300 seconds.
    assert is_in(sign_on(sso)[0]) == gets_in


@pytest.mark.parametrize(
    ("claims", "says"),
    [
        ({"_claim_names": {"groups": "src1"}}, "more than 200 groups"),
        ({"hasgroups": True}, "more than 200 groups"),
        ({"groups": {"Finance Team": {"1": "example.com"}}}, "not a list"),
        ({"groups": [{"name": "Finance Team"}]}, "not a list"),
        ({"groups": "Choir,Finance Team"}, "not a list"),
        ({"groups": '["Finance Team"]'}, "not a list"),
        ({"groups": True}, "not a list"),
    ],
)
def test_groups_that_cannot_be_read_let_nobody_in_and_remove_nothing(sso, claims, says):
    first, _ = sign_on(sso)
    del sso.person["groups"]
    sso.provider.token = claims
    second, refusal = sign_on(sso)
    assert (refusal.status_code, is_in(second)) == (403, False) and says in words(refusal)
    assert is_in(first) and roles_of(sso.name) == {"approver": {"refunds"}}


def test_userinfo_may_list_the_groups_that_the_id_token_had_no_room_for(sso):
    sso.provider.token = {"_claim_names": {"groups": "src1"}}
    assert is_in(sign_on(sso)[0])


@pytest.mark.parametrize("claims", [{}, {"groups": None}, {"groups": "Choir"}])
def test_someone_who_has_left_every_group_loses_their_roles(sso, claims):
    sign_on(sso)
    del sso.person["groups"]
    sso.person |= claims
    assert (sign_on(sso)[1].status_code, roles_of(sso.name)) == (403, {})


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["Finance Team"]}}),
        ("https://example.com/groups", {"https://example.com/groups": ["Finance Team", 7]}),
    ],
)
def test_the_groups_may_be_in_another_claim(sso, name, claims):
    sso.person |= claims | {"groups": []}
    variables = sso.variables | {"COUNTERFOIL_OIDC_GROUPS_CLAIM": name}
    with override_settings(OIDC=read_variables(variables).oidc()):
        assert is_in(sign_on(sso)[0])


def test_a_callback_works_once_in_the_browser_that_began_it(sso):
    client, callback = begin(sso, next="//elsewhere.example/")
    assert visitor().get(callback).status_code == 400
    assert client.get(callback)["Location"] == "/"
    assert client.get(callback).status_code == 400


def test_an_id_token_works_once(sso):
    sso.provider.token = {"jti": unique("token")}
    assert [is_in(sign_on(sso)[0]) for _ in range(2)] == [True, False]


def test_its_accounts_obey_admins_and_take_no_password(sso, optional_totp_afterwards):
    sign_on(sso)
    with pytest.raises(Conflict, match="takes no password"):
        passwords.password_link(COMMAND_LINE, accounts.find(sso.name))
    totp.require(COMMAND_LINE, True)
    assert sign_on(sso)[0].get("/")["Location"] == "/security/totp/?next=/"
    accounts.deactivate(COMMAND_LINE, accounts.find(sso.name))
    assert "deactivated" in words(sign_on(sso)[1])


def test_a_provider_that_is_away_is_explained(sso):
    away = sso.variables | {"COUNTERFOIL_OIDC_ISSUER": f"http://127.0.0.1:{free_port()}"}
    with override_settings(OIDC=read_variables(away).oidc()):
        assert visitor().get("/accounts/oidc/login/").status_code == 502
        assert visitor().get("/accounts/login/").status_code == 200


@pytest.mark.parametrize(
    ("name", "value", "says"),
    [
        ("CLIENT_SECRET", " ", "also needs COUNTERFOIL_OIDC_CLIENT_SECRET"),
        ("ISSUER", "http://id.example.com", "not an https address"),
        ("GROUPS", "finance", "THEIRS=OURS"),
        ("GROUPS", "a=finance,b=admins", "semicolons"),
    ],
)
def test_a_setting_that_cannot_work_stops_start_up(sso, name, value, says):
    with pytest.raises(StartupError, match=says):
        read_variables(sso.variables | {f"COUNTERFOIL_OIDC_{name}": value})
