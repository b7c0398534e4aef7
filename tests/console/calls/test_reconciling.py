"""Checking again, and settling many calls at once."""

import re

import pytest
from playwright.sync_api import expect

from ledger.access.actors import COMMAND_LINE
from tests.support.api import Api
from tests.support.signed_in import section, signed_in, words
from tests.support.tasks import Run
from workers import actions


def test_a_preview_changes_nothing_and_then_each_call_gets_one_verdict(idle):
    client = signed_in("operator", agents=[idle.agent])
    calls = [idle.doubt(order=number) for number in (1, 1, 2)]
    page = client.get(f"/intents/{calls[0].id}/")
    assert section(page, "similar").count("same arguments") == 1
    assert "3 calls of this tool are in doubt" in section(page, "similar")
    assert "Check again now" not in page.text
    actions.kill(COMMAND_LINE, calls[2].task)
    page = client.post("/intents/bulk/", {"action": "retry", "all": "yes", "tool": "refund"})
    for said in ["Run 2 calls again?", "2 of them could still land", "The task is killed"]:
        assert said in words(page)
    chosen = re.findall('name="call" value="(.*?)"', page.text)
    form = {"action": "retry", "call": chosen, "confirm": "yes"}
    assert client.post("/intents/bulk/", form).status_code == 400
    assert not any(Run(call.task).events("intent.resolved") for call in calls)
    actions.resolve(COMMAND_LINE, calls[1].id, 1, "fail", "Someone was quicker.")
    page = client.post("/intents/bulk/", form | {"reason": "The target was down."})
    assert "Set to run again: 1 of 2 calls" in words(page)
    assert "not in doubt: it is failed" in words(page)
    assert "0 of 2" in words(client.post("/intents/bulk/", form | {"reason": "Twice."}))
    assert [len(Run(call.task).events("intent.resolved")) for call in calls] == [1, 1, 0]


def test_one_bad_result_settles_nothing_and_loses_no_text(idle):
    client, calls = signed_in("operator", agents=[idle.agent]), [idle.doubt(), idle.doubt()]
    form = {"action": "happened", "call": [f"{c.id} 1" for c in calls], "confirm": "yes"}
    form |= {"reason": "In the books.", f"result {calls[0].id}": '"re_1"'}
    page = client.post("/intents/bulk/", form | {f"result {calls[1].id}": "{oops"})
    assert page.status_code == 400
    assert all(typed in page.text for typed in ["re_1", "{oops", "In the books."])
    assert not Run(calls[0].task).events("intent.resolved")
    client.post("/intents/bulk/", form | {f"result {calls[1].id}": "re_2"})
    assert [Run(c.task).part(Run(c.task).intent.result) for c in calls] == ["re_1", "re_2"]


def test_the_api_previews_and_settles_many(idle):
    api, calls = Api.holding("operator", agents=[idle.agent]), [idle.doubt(), idle.doubt()]
    body = {"action": "fail", "intents": [{"id": str(call.id)} for call in calls], "reason": "No."}
    planned = api.post("/intents/bulk", body | {"preview": True})["results"]
    assert [(p["attempt"], p["could_still_land"], p["code"]) for p in planned] == [
        (1, True, None)
    ] * 2
    api.refused(400, "attempt_required", "POST", "/intents/bulk", body)
    api.refused(409, "no_readback", "POST", f"/intents/{calls[0].id}/check")
    [other] = api.get(f"/intents/{calls[0].id}/similar")["results"]
    assert (other["intent"]["id"], other["same_arguments"]) == (str(calls[1].id), True)
    body["intents"] = [{"id": str(c.id), "attempt": n} for n, c in enumerate(calls, 1)]
    assert [r["code"] for r in api.post("/intents/bulk", body)["results"]] == [
        None,
        "stale_attempt",
    ]
    assert [i["id"] for i in api.all("/intents", status="in_doubt", tool="refund")] == [
        str(calls[1].id)
    ]


@pytest.mark.slow
def test_a_task_being_cancelled_offers_only_the_verdicts_that_it_accepts(tab, idle):
    page, call = tab.page, idle.doubt()
    tab.sign_in("operator", agents=[idle.agent])
    page.goto(f"/intents/{call.id}/")
    expect(page.get_by_label("run it again")).to_be_enabled()
    actions.cancel(COMMAND_LINE, call.task)
    assert not Run(call.task).row.ended
    expect(page.get_by_label("run it again")).to_be_disabled()
    expect(page.locator("#decide")).to_contain_text("since the task is being cancelled")
    assert "The agent goes on" not in page.inner_text("#decide")
    page.get_by_role("radio", name="It happened").check()
    page.locator("[name=result]").fill("re_7")
    expect(page.locator(".reading")).to_have_text('Read as the text "re_7".')
    page.locator("#reason").fill("In the books.")
    page.get_by_role("button", name="Record that").click()
    expect(page.locator(".flash")).to_contain_text("the call of refund happened")
    assert Run(call.task).part(Run(call.task).intent.result) == "re_7"


@pytest.mark.slow
def test_a_bulk_verdict_can_be_reloaded_and_gone_back_from(tab, idle):
    page, calls = tab.page, [idle.doubt(), idle.doubt()]
    tab.sign_in("operator", agents=[idle.agent])
    page.goto("/intents/")
    for box in page.locator("[name=call]").all():
        box.check()
    page.get_by_role("button", name="Fail…").click()
    page.locator("#reason").fill("Not there.")
    page.get_by_role("button", name="Fail 2 calls").click()
    heading = page.get_by_role("heading", level=1)
    expect(heading).to_have_text("Failed 2 of 2 calls")
    page.reload()
    expect(heading).to_have_text("Failed 2 of 2 calls")
    page.go_back()
    page.locator("#reason").fill("Not there.")
    page.get_by_role("button", name="Fail 2 calls").click()
    expect(heading).to_have_text("Failed 2 of 2 calls")
    assert [len(Run(call.task).events("intent.resolved")) for call in calls] == [1, 1]
