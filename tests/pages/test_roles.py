"""Every page, as every kind of account. A route with no expectation here fails the first test."""

from types import SimpleNamespace

import pytest
from django.urls import resolve

from console.pages.urls import urlpatterns
from tests.support.signed_in import POLL, signed_in, visitor, words
from tests.support.waiting import unique

SECRET = "card-4242-secret"
LISTS = ["tasks", "approvals", "intents"]
DETAILS = ["task", "approval", "intent"]
PARTS = ["part", "part_text"]
ENTRANCES = ["account_login", "account_logout", "account_change_password", "welcome", "setup"]


@pytest.fixture(scope="module")
def scene(shop, target):
    gated = shop.start(unique("order"), "gated", note=SECRET)
    approval = gated.pending_approval()
    target.script(order := unique("order"), "after_effect", "raise")
    doubted = shop.start(order, note=SECRET)
    intent = doubted.left_to_a_person()
    part = f"/tasks/{gated.id}/parts/{gated.row.input}"
    urls = {
        "attention": "/",
        **{name: f"/{name}/" for name in LISTS},
        "task": f"/tasks/{gated.id}/",
        "approval": f"/approvals/{approval.id}/",
        "intent": f"/intents/{intent.id}/",
        "part": f"{part}/",
        "part_text": f"{part}.txt",
    }
    forms = {
        "task": {"action": "kill"},
        "approval": {"action": "approve", "digest": approval.digest},
        "intent": {"verdict": "fail", "attempt": 1, "reason": "Checked."},
    }
    return SimpleNamespace(urls=urls, forms=forms, heads=lambda: (gated.row.seq, doubted.row.seq))


def statuses(client, scene):
    return {name: client.get(url).status_code for name, url in scene.urls.items()}


def test_every_route_is_covered(scene):
    assert {resolve(url).url_name for url in scene.urls.values()} == set(scene.urls)
    assert {pattern.name for pattern in urlpatterns} == {*scene.urls, *ENTRANCES}


def test_nobody_gets_in_without_signing_in(scene):
    for url in scene.urls.values():
        assert visitor().get(url)["Location"] == f"/accounts/login/?next={url}"
        assert visitor().get(url, headers=POLL).status_code == 401


@pytest.mark.parametrize("role", ["viewer", "approver", "operator", "auditor", "admin"])
def test_a_role_sees_pages_and_only_its_own_payloads_and_forms(scene, role):
    client, before = signed_in(role), scene.heads()
    may_use = {"approver": ["approval"], "operator": ["task", "intent"]}
    usable = may_use.get(role.replace("admin", "operator"), [])
    for name, url in scene.urls.items():
        page = client.get(url, scene.forms.get(name) if name != "task" else None)
        assert page.status_code == (403 if role == "viewer" and name in PARTS else 200), name
        assert page["Cache-Control"] == "no-store"
        assert (SECRET in page.text) == (
            role != "viewer" and name in ["tasks", *DETAILS, *PARTS]
        ), name
        assert ('name="reason"' in page.text) == (name in usable), name
    for name in scene.forms.keys() - usable:
        refused = client.post(scene.urls[name], scene.forms[name])
        assert refused.status_code == 403
        assert "Ask an admin" in words(refused)
    assert scene.heads() == before


def test_an_account_of_another_agent_finds_no_trace(scene, shop):
    client = signed_in("admin", "approver", agents=[unique("other")])
    for name, url in scene.urls.items():
        page = client.get(url)
        assert page.status_code == (404 if name in DETAILS + PARTS else 200)
        assert shop.suffix not in page.text
    for name, form in scene.forms.items():
        assert client.post(scene.urls[name], form).status_code == 404
    assert client.get("/tasks/", {"agent": shop.agent}).status_code == 400


@pytest.mark.parametrize(("roles", "help"), [([], "Ask an admin"), (["service"], "the API")])
def test_an_account_that_sees_nothing_is_told_why(scene, roles, help):
    client = signed_in(*roles)
    expected = {"attention": 200} | dict.fromkeys(LISTS, 403) | dict.fromkeys(DETAILS + PARTS, 404)
    assert statuses(client, scene) == expected
    assert help in words(client.get("/"))
