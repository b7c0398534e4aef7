"""Accounts, groups, grants and tokens, through the API, the pages and the commands."""

import re
from datetime import timedelta
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from ledger.access import accounts
from ledger.access.actors import actor_for
from ledger.format import roles
from ledger.models import Log, Token
from ledger.store import clock, reading
from tests.console.access.support import recorded
from tests.support.api import Api
from tests.support.signed_in import signed_in, visitor, words
from tests.support.tasks import account, group
from tests.support.waiting import unique

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def admin(ledger):
    return Api.holding("admin")


def held(admin, id, **query):
    rows = [row for row in admin.all("/roles", **query) if row["account"] == id]
    return {(row["role"], row["agent"], row["group"]) for row in rows}


def test_the_chain_tells_who_held_which_role_after_every_change(admin):
    name, team = unique("clerk"), unique("team")
    id = admin.post("/accounts", {"name": name, "roles": ["viewer"], "agents": ["a"]}, 201)["id"]
    admin.post("/groups", {"name": team}, 201)
    own, shared = ("viewer", "a", None), ("approver", None, team)
    membership, history = f"/groups/{team}/members/{id}", {}
    for method, path, body, expected in [
        ("POST", f"/groups/{team}/grant", {"role": "approver", "agent": None}, {own}),
        ("PUT", membership, None, {own, shared}),
        ("POST", f"/accounts/{id}/deactivate", None, set()),
        ("POST", f"/accounts/{id}/reactivate", None, {own, shared}),
        ("DELETE", membership, None, {own}),
        ("PUT", membership, None, {own, shared}),
        ("POST", f"/accounts/{id}/revoke", {"role": "viewer", "agent": "a"}, {shared}),
        ("DELETE", f"/groups/{team}", None, set()),
    ]:
        assert admin.send(method, path, body).status_code == 200
        in_force = {role: {agent or "*"} for role, agent, _ in expected}
        assert actor_for(accounts.find(name)).grants == in_force
        last = reading.system_events(roles.TYPES)[-1].header
        assert last.actor == admin.account.actor_id
        history[last.at.isoformat()] = expected
    admin.post("/groups", {"name": team}, 201)
    admin.send("PUT", membership)
    assert held(admin, id) == set()
    assert {at: held(admin, id, at=at) for at in history} == history
    auditor = signed_in("auditor")
    page = auditor.get("/roles/", {"at": list(history)[1]})
    assert f"{name} Approver Every agent Group {team}" in words(page)
    assert "Nobody held a role" in words(auditor.get("/roles/", {"at": "2001-01-01 09:00"}))
    typed = {"at": list(history)[1].removesuffix("+00:00"), "at_zone": "UTC"}
    assert f"{name} Approver Every agent Group {team}" in words(auditor.get("/roles/", typed))
    assert "Give its time zone" in words(auditor.get("/roles/", typed | {"at_zone": ""}))
    for query in ({"at": "03/04/2026"}, typed | {"at_zone": "Mars"}, {"page": "0"}):
        assert auditor.get("/roles/", query).status_code == 400


def test_a_token_shows_its_last_use_and_ends_by_expiry_or_revocation(admin):
    owner = account("viewer")
    wanted = {"account": str(owner.id), "label": "Nightly", "days": 30}
    first, second = (admin.post("/tokens", wanted, 201) for _ in range(2))
    path, api = f"/tokens/{first['id']}", Api(first["secret"])
    assert first["last_used_at"] is None
    assert api.get("/me")["grants"] == [{"role": "viewer", "agent": None}]
    assert [row["id"] for row in api.all("/tokens")] == [second["id"], first["id"]]
    assert admin.get(path)["last_used_at"] and "secret" not in admin.get(path)
    assert api.post(f"{path}/revoke")["status"] == "revoked"
    api.refused(401, "invalid_token", "GET", "/me")
    expiry = Token.objects.get(id=second["id"]).expires_at
    assert abs(expiry - clock.now() - timedelta(days=30)) < timedelta(hours=1)
    Token.objects.filter(id=second["id"]).update(expires_at=clock.now())
    Api(second["secret"]).refused(401, "invalid_token", "GET", "/me")
    assert [t["status"] for t in admin.all("/tokens", account=str(owner.id))] == [
        "expired",
        "revoked",
    ]
    assert len(recorded(owner, "token.created", "token.revoked")) == 3


def test_bad_input_is_explained_and_changes_nothing(admin):
    own, taken = f"/accounts/{admin.account.id}", admin.account.username.upper()
    new, token = {"name": unique("new")}, {"account": str(admin.account.id)}
    before = Log.objects.get().seq
    for status, code, path, body in [
        (409, "account_exists", "/accounts", {"name": taken}),
        (400, "invalid_name", "/accounts", {"name": "a\0b"}),
        (400, "invalid_name", "/accounts", {"name": "a\u202eb"}),
        (400, "invalid_email", "/accounts", new | {"email": "a@example.com\nBcc: b@example.com"}),
        (400, "unknown_role", "/accounts", new | {"roles": ["viewer", "aprover"]}),
        (400, "invalid_field", "/accounts", new | {"roles": ["admin"], "agents": []}),
        (400, "invalid_field", "/accounts", new | {"groups": ["absent"]}),
        (400, "invalid_field", f"{own}/grant", {"role": "viewer"}),
        (400, "invalid_name", f"{own}/grant", {"role": "viewer", "agent": "*"}),
        (409, "not_granted", f"{own}/revoke", {"role": "admin", "agent": "a"}),
        (400, "invalid_name", "/groups", {"name": "a/b"}),
        (404, "not_found", "/groups/%00/grant", {"role": "viewer", "agent": None}),
        (400, "invalid_expiry", "/tokens", token | {"days": 0}),
        (400, "invalid_label", "/tokens", token | {"label": "two\nlines"}),
        (400, "invalid_field", "/tokens", {"account": str(uuid4())}),
    ]:
        admin.refused(status, code, "POST", path, body)
    admin.refused(400, "invalid_parameter", "GET", "/accounts", group="absent")
    for at in ("2026", "2026-03-31T17:00"):
        admin.refused(400, "invalid_parameter", "GET", "/roles", at=at)
    assert Log.objects.get().seq == before


def test_a_group_that_the_policy_asks_cannot_be_deleted(admin, policy):
    name = group(unique("asked")).name
    policy(f'[[rule]]\nname = "ask"\nthen = "ask"\ntool = "none"\ngroups = ["{name}"]\n')
    assert name in admin.refused(409, "group_in_use", "DELETE", f"/groups/{name}")


def test_a_refused_form_keeps_what_was_typed_as_text():
    client = signed_in("admin")
    page = client.post("/accounts/", {"action": "add", "name": "<b>x y", "email": "kept@"})
    assert page.status_code == 400 and "<b>x" not in page.text
    assert 'value="&lt;b&gt;x y"' in page.text and 'value="kept@"' in page.text


def test_ones_own_page_reaches_only_ones_own_tokens(admin):
    client, others = signed_in("viewer"), Token.objects.get(account=admin.account)
    assert (
        client.post("/security/", {"action": "revoke_token", "token": others.id}).status_code == 404
    )
    page = client.post("/security/", {"action": "add_token", "days": "7"}, follow=True)
    secret = re.search(r"cft_[\w-]+", page.text)[0]
    assert Api(secret).get("/me")["name"] == client.account.username
    assert secret not in client.get("/security/").text and str(others.id) not in page.text


def test_an_admin_sets_up_a_group_and_an_account_in_a_browser(tab):
    page, name, team = tab.page, unique("clerk"), unique("team")
    tab.sign_in("admin")
    page.goto("/groups/")
    page.get_by_text("Add a group…").click()
    page.get_by_label("Name").fill(team)
    page.get_by_role("button", name="Add the group").click()
    page.get_by_label("Role", exact=True).select_option("approver")
    page.get_by_label("On agent").fill("refunds")
    page.get_by_role("button", name="Grant").click()
    expect(page.locator("#grants li")).to_contain_text("Approver on refunds")
    page.get_by_role("link", name="Access").click()
    page.get_by_text("Add an account…").click()
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Group", exact=True).select_option(team)
    page.get_by_role("button", name="Add the account").click()
    link = page.locator("#secret [data-copy]").get_attribute("data-copy")
    assert visitor().get(link[link.index("/welcome/") :]).status_code == 200
    page.get_by_role("button", name="Make a token").click()
    expect(page.locator("#secret")).to_contain_text("cft_")
    api = Api(page.locator("#secret code").last.inner_text())
    assert api.get("/me")["grants"] == [{"role": "approver", "agent": "refunds"}]
    page.get_by_role("button", name=f"Remove from {team}").click()
    expect(page.locator("#groups li")).to_have_text("None.")
    assert api.get("/me")["grants"] == []
    page.get_by_text("Deactivate…").click()
    page.get_by_role("button", name="Deactivate account").click()
    expect(page.locator("#tokens")).to_contain_text("Revoked")
    api.refused(401, "invalid_token", "GET", "/me")


def test_commands_set_up_a_group_and_a_token_that_expires(commands):
    name, team = unique("clerk"), unique("team")
    added = commands.run("group", "add", team, "--role", "approver", "--agent", "a")
    assert "No worker has published an agent a yet" in added.stderr
    commands.run("user", "add", name, "--role", "viewer", "--group", team)
    api = Api(commands.run("token", "add", name, "--days", 2, "--label", "CI").stdout.strip())
    assert [tuple(g.values()) for g in api.get("/me")["grants"]] == [
        ("approver", "a"),
        ("viewer", None),
    ]
    assert [(row["label"], bool(row["expires_at"])) for row in api.all("/tokens")] == [("CI", True)]
