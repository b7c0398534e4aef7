"""What a page offers to each role. Who may reach it at all is in tests/console/access/routes.py."""

import pytest

from tests.support.signed_in import signed_in, words
from tests.support.waiting import unique

SECRET = "card-4242-secret"


@pytest.fixture(scope="module")
def urls(shop, target):
    gated = shop.start(unique("order"), "gated", note=SECRET)
    target.script(order := unique("order"), "after_effect", "raise")
    intent = shop.start(order, note=SECRET).left_to_a_person()
    return {
        "task": f"/tasks/{gated.id}/",
        "approval": f"/approvals/{gated.pending_approval().id}/",
        "intent": f"/intents/{intent.id}/",
    }


@pytest.mark.parametrize("role", ["viewer", "approver", "operator", "auditor", "admin"])
def test_a_role_is_shown_only_its_own_payloads_and_forms(urls, role):
    client = signed_in(role)
    may_use = {"approver": ["approval"], "operator": ["task", "intent"]}
    usable = may_use.get(role.replace("admin", "operator"), [])
    for name, url in urls.items():
        page = client.get(url)
        assert (SECRET in page.text) == (role != "viewer"), name
        assert ('name="reason"' in page.text) == (name in usable), name


def test_counts_and_filters_leave_out_other_agents(urls, shop):
    insider, outsider = (
        signed_in("admin", "approver", agents=[agent]) for agent in (shop.agent, unique("other"))
    )
    assert 'class="count"' in insider.get("/").text
    assert 'class="count"' not in outsider.get("/").text
    real, absent = (words(outsider.get("/tasks/", {"agent": a})) for a in (shop.agent, "absent"))
    assert "There is no agent" in real and real.replace(shop.agent, "absent") == absent


@pytest.mark.parametrize(("roles", "help"), [([], "Ask an admin"), (["service"], "the API")])
def test_an_account_that_sees_nothing_is_told_why(ledger, roles, help):
    assert help in words(signed_in(*roles).get("/"))
