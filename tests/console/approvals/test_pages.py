"""What an approver is shown, who may not decide, edits, and checks that fail afterwards."""

import re
from decimal import Decimal
from html import unescape

import pytest

from ledger.access import grants
from ledger.access.actors import COMMAND_LINE, actor_for
from ledger.store import reading
from tests.support.signed_in import hidden, section, signed_in, words
from tests.support.tasks import Run, account, approve, join

STAGES = """
[[rule]]
name = "purchases"
then = "ask"
expires = "3d"
stages = [
    { groups = "managers" },
    { groups = "finance", quorum = 2, escalate_after = "4h", escalate_to = "directors" },
]
"""


def edit_form(client, approval):
    """The form as a browser sends it back untouched."""
    page = client.get(f"/approvals/{approval.id}/edit/")
    areas = re.findall(r'<textarea [^>]*name="(.*?)".*?>\n(.*?)</textarea>', page.text, re.DOTALL)
    typed = {name: unescape(text).replace("\n", "\r\n") for name, text in areas}
    return typed | {"digest": hidden(page, "digest"), "reason": "Only part came back."}


def test_a_request_shows_its_stages_votes_expiry_rule_and_who_is_barred(shop, policy, order):
    version = policy(STAGES)
    starter, owner, manager = (
        account("operator"),
        account(),
        account("approver", groups=["managers"]),
    )
    task = Run.start(shop.agent, {"order": order}, actor_for(starter), on_behalf_of=owner.username)
    approval, client = task.pending_approval(), signed_in("approver", agents=[shop.agent])
    url = f"/approvals/{approval.id}/"
    assert "waiting for someone in managers" in section(client.get(url), "decide")
    approve(approval, actor_for(manager))
    assert f'id="approval-{approval.id}"' not in client.get("/").text.partition('id="others"')[0]
    join(client.account, "finance")
    assert f'id="approval-{approval.id}"' in client.get("/").text.partition('id="others"')[0]
    page = client.get(url)
    assert "2 people in finance to approve it, at stage 2 of 2; it expires in" in words(page)
    assert "Rule purchases matches this call" in section(page, "why")
    assert f"Policy version {version}" in section(page, "why")
    for said in [
        f"Approved by {manager.username}",
        "Stage 2: 2 of finance their turn, 0 of 2 so far",
        "Escalates to directors in",
        f"{starter.username} cannot approve it: they started the task.",
        f"{owner.username} cannot approve it: the task runs for them.",
    ]:
        assert said in section(page, "votes")
    client.post(url, {"action": "approve", "digest": approval.digest})
    assert "Each person counts once" in section(client.get(url), "decide")


def test_the_agents_words_stand_apart_from_the_call_and_a_viewer_sees_neither(shop, order):
    letter = "Dear customer,\n\nyour <i>refund</i> is on its way."
    task = shop.start(order, "hooked", note=letter, because="<b>Finance</b> has agreed.")
    url = f"/approvals/{task.pending_approval().id}/"
    client = signed_in("approver")
    page = client.get(url)
    assert "unverified &lt;b&gt;Finance&lt;/b&gt; has agreed." in section(page, "explanation")
    assert "Finance" not in section(page, "arguments")
    assert "Dear customer, your &lt;i&gt;refund" in section(page, "arguments")
    assert "balance 1000" in section(page, "before")
    for shown in (page, client.get("/approvals/", {"agent": shop.agent}), client.get("/")):
        assert f"Refund 250.00 for {order}" in words(shown)
    for path in (url, "/approvals/", "/", f"/intents/{task.intent.id}/"):
        assert not re.search(
            f"{order}|Finance|customer|balance", signed_in("viewer").get(path).text
        )


def test_a_role_revoked_between_page_load_and_click_decides_nothing(shop, order):
    client, task = signed_in("approver", "viewer"), shop.start(order, "gated")
    approval = task.pending_approval()
    url = f"/approvals/{approval.id}/"
    vote = {"action": "approve", "digest": hidden(client.get(url), "digest"), "reason": "Fine."}
    edit = edit_form(client, approval) | {"argument 2": "5"}
    grants.revoke(COMMAND_LINE, client.account, "approver")
    for page, typed in [(client.post(url, vote), vote), (client.post(f"{url}edit/", edit), edit)]:
        assert (page.status_code, typed["reason"] in words(page)) == (403, True)
    assert (task.pending_approval().id, task.pending_approval().votes) == (approval.id, [])
    refused = [e.facts for e in reading.system_events(["decision.refused"])]
    assert [r.decision for r in refused if r.approval == approval.id] == ["approve", "edit"]


def test_get_never_decides(shop, order):
    client, task = signed_in("approver"), shop.start(order, "gated")
    approval = task.pending_approval()
    url, seq = f"/approvals/{approval.id}/", task.row.seq
    form = edit_form(client, approval) | {"argument 2": "5"}
    for action in ("approve", "reject"):
        for send in (client.get, client.head):
            assert send(url, form | {"action": action}).status_code == 200
    assert client.get(f"{url}edit/", form).status_code == 200
    assert task.row.seq == seq


@pytest.mark.parametrize("note", ["\none\ntwo ", "one\r\ntwo", "a\rb\u202e\x00 &amp; </textarea>"])
def test_an_edit_changes_only_what_was_typed_and_shows_the_difference(shop, target, order, note):
    client, task = signed_in("approver"), shop.start(order, "gated", note=note)
    first = task.pending_approval()
    form = edit_form(client, first) | {"argument 2": " 50,10 "}
    assert client.post(f"/approvals/{first.id}/edit/", form).status_code == 303
    second = task.pending_approval()
    assert task.part(second.arguments) == {"order": order, "amount": Decimal("50.10"), "note": note}
    assert f'href="/approvals/{second.id}/"' in client.get(f"/approvals/{first.id}/").text
    page = client.get(f"/approvals/{second.id}/")
    assert "You edited this call" in section(page, "decide")
    assert "cannot approve it: they edited the call" in section(page, "votes")
    for shown in (page, client.get(f"/tasks/{task.id}/")):
        changed = re.findall(r"<(del|ins)>(.*?)</\1>", shown.text)
        assert changed == [("del", "250.00"), ("ins", "50.10")]
    assert "<del>" not in signed_in("viewer").get(f"/tasks/{task.id}/").text


def test_a_refused_edit_keeps_what_was_typed_and_the_request(shop, order):
    client, task = signed_in("approver"), shop.start(order, "gated")
    approval = task.pending_approval()
    form = edit_form(client, approval)
    for change, status, why in [
        ({}, 400, "changes nothing"),
        ({"argument 2": "1,250"}, 400, "Write 1250 or 1.25."),
        ({"argument 2": "5", "reason": " "}, 400, "Say why you changed it"),
        ({"argument 2": "5", "digest": "0" * 64}, 409, "not this request's"),
    ]:
        page = client.post(f"/approvals/{approval.id}/edit/", sent := form | change)
        assert (page.status_code, why in words(page)) == (status, True), change
        assert f"\n{sent['reason']}</textarea>" in page.text
        assert f'value="{sent.get("argument 2", "250.00")}"' in page.text
    assert task.pending_approval().id == approval.id


def test_a_failed_check_needs_attention_until_someone_deals_with_it(shop, target, order):
    target.script(order, "verify", "wrong")
    task = shop.start(order, "hooked")
    approve(task.pending_approval())
    task.result()
    client, url = signed_in("operator", agents=[shop.agent]), f"/intents/{task.intent.id}/"
    item, form = (
        f'id="verification-{task.intent.id}"',
        {"action": "acknowledge", "reason": "Rebooked."},
    )
    page = client.get(url)
    story = ["arguments", "result", "verification", "before"]
    assert [id for id in re.findall(r'<section [^>]*id="(\w+)"', page.text) if id in story] == story
    assert "The check returned False." in section(page, "verification")
    assert signed_in("approver").post(url, form).status_code == 403
    assert client.post(url, form | {"reason": ""}).status_code == 400
    assert item in client.get("/?kind=verification").text
    assert [client.post(url, form).status_code for _ in range(2)] == [303, 409]
    assert item not in client.get("/?kind=verification").text
    assert "Rebooked." in section(client.get(url), "history")
