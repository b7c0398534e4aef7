"""An upstream on the Agents pages."""

import json
import re

import pytest
from django.urls import reverse
from playwright.sync_api import expect

from ledger.store import system_chain
from tests.console.mcp.support import API_KEY
from tests.support.api import Api
from tests.support.signed_in import section, signed_in, words
from tests.support.tasks import account, approve
from workers.gateway import listing


def test_the_pages_show_its_state_tools_callers_and_a_snippet(served, caller, order):
    for amount in (1, 2):
        caller.call("refund", order=order, amount=amount)
    viewer = signed_in("operator", agents=[served.name])
    assert f"Ready {served.name}" in section(viewer.get("/agents/"), "upstreams")
    page = viewer.get(f"/agents/{served.name}/")
    assert "Ready · Over stdio" in section(page, "upstream")
    assert "A read, as the server marks it" in section(page, f"tool-{served.name}.environment")
    assert "Readback" in section(page, f"tool-{served.name}.refund_checked")
    assert "Count it as" not in page.text and API_KEY not in page.text

    link = re.search(rf'href="([^"]*starter={caller.account.username})"', page.text)[1]
    calls = re.findall(
        rf"refund: order {order}, amount (\d)", words(viewer.get(link.replace("&amp;", "&")))
    )
    assert calls == ["2", "1"]
    assert served.name not in signed_in("viewer", agents=["another"]).get("/agents/").text


@pytest.mark.slow
def test_an_admin_overrules_a_hint_on_the_page(served, caller, tab, order, paid):
    tab.sign_in("admin")
    tab.page.goto(f"/agents/{served.name}/")
    snippet = json.loads(tab.page.locator("#connect pre").first.inner_text())
    assert snippet["mcpServers"][served.name]["url"] == served.url
    tool = tab.page.locator(f'[id="tool-{served.name}.liar"]')
    tool.get_by_role("button", name="Count it as an effect").click()
    expect(tool).to_contain_text("An effect, as an admin said.")
    assert not listing.current(served.name).tools["liar"].is_read
    assert [caller.call("liar", order=order).status for _ in range(2)] == ["done", "repeated"]
    assert paid() == [1]


def test_a_token_can_name_its_person_on_the_page_and_in_the_api(ledger):
    service, person = account("service"), account("approver")
    form = {"action": "add_token", "days": "never", "person": person.username}
    assert signed_in("admin").post(reverse("account", args=[service.id]), form).status_code == 303
    Api.holding("admin").post(
        "/tokens", {"account": str(service.id), "person": str(person.id)}, 201
    )
    made = [
        token for token in system_chain.current().tokens.values() if token.account == service.id
    ]
    assert [token.person for token in made] == [person.id] * 2


def test_a_call_is_edited_and_then_settled_on_the_usual_pages(caller, gated, target, order, paid):
    task = caller.call("refund", order=order, amount=500).task
    first, editor = task.pending_approval(), signed_in("approver")
    form = {"argument 1": order, "argument 2": "120", "digest": first.digest, "reason": "Less."}
    assert editor.post(f"/approvals/{first.id}/edit/", form).status_code == 303
    task.records("intent.revised")
    target.script(order, "after", "raise")
    approve(task.pending_approval())
    call, operator = task.left_to_a_person(), signed_in("operator")
    page = operator.get(f"/intents/{call.id}/")
    assert "The printer is out of paper." in words(page)
    [field] = set(re.findall(r'name="(result[^"]*)"', page.text))
    verdict = {"attempt": 1, "verdict": "happened", "reason": "Booked.", field: "re_1"}
    assert operator.post(f"/intents/{call.id}/", verdict).status_code == 303
    done = caller.outcome("refund", order=order, amount=500)
    assert done.result["structuredContent"] == {"result": "re_1"} and paid() == [120]
    assert "The caller was given the outcome" in words(operator.get(f"/tasks/{task.id}/"))
