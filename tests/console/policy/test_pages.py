"""The policy's pages and the emergency stop, through plain forms."""

import codecs

from django.core.files.uploadedfile import SimpleUploadedFile

from approvals.policy import controls
from approvals.stops import emergency
from ledger.access.actors import COMMAND_LINE
from tests.support.signed_in import hidden, section, signed_in, words
from tests.support.waiting import unique

EDITOR = "/policy/edit/"
RULE = '# Café <b>\n[[rule]]\nname = "large"\nwhen = "amount > {}"\nthen = "deny"\n'


def test_each_version_can_be_read_compared_and_downloaded(policy):
    first, client = policy(RULE.format(100)), signed_in("admin")
    typed = RULE.format(200).replace("\n", "\r\n")
    form = {"action": "apply", "policy": typed, "based_on": hidden(client.get(EDITOR), "based_on")}
    page = client.post(EDITOR, form, follow=True)
    assert f"Version {first + 1} is in force. {client.account.username} applied it" in words(page)
    assert "<del>when = &quot;amount &gt; 100&quot;</del>" in page.text
    assert "<b>" not in page.text
    assert "no longer in force" in words(client.get(f"/policy/{first}/"))
    assert "amount &gt; 100" in client.get(EDITOR, {"from": first}).text
    assert client.get(f"/policy/{first + 1}.toml").content == RULE.format(200).encode()
    for absent in (f"/policy/{first + 2}/", f"/policy/{first + 2}.toml"):
        assert client.get(absent).status_code == 404


def test_a_misspelt_key_is_refused_with_its_line_and_the_draft_is_kept(policy):
    version, draft = policy(""), RULE.format(1).replace("when", "wehn")
    form = {"action": "apply", "policy": draft, "based_on": version}
    page = signed_in("admin").post(EDITOR, form)
    assert page.status_code == 400
    assert "Line 4: there is no key 'wehn'. Did you mean when?" in words(page)
    assert "then = &quot;deny&quot;\n</textarea>" in page.text
    assert controls.current().version == version


def test_a_draft_does_not_overwrite_a_version_that_its_author_has_not_seen(policy):
    client = signed_in("admin")
    form = {"action": "apply", "policy": RULE.format(1), "based_on": policy("")}
    theirs = policy(RULE.format(2))
    page = client.post(EDITOR, form)
    assert (page.status_code, controls.current().version) == (409, theirs)
    assert "<del>when = &quot;amount &gt; 2&quot;</del>" in page.text
    assert client.post(EDITOR, form | {"based_on": hidden(page, "based_on")}).status_code == 303


def test_an_uploaded_file_is_shown_before_it_can_be_applied(policy):
    version = policy("")
    saved = codecs.BOM_UTF8 + RULE.format(7).replace("\n", "\r\n").encode()
    form = {"action": "apply", "based_on": version, "file": SimpleUploadedFile("p.toml", saved)}
    page = signed_in("admin").post(EDITOR, form)
    assert ">\n# Café &lt;b&gt;\n[[rule]]\n" in page.text
    assert controls.current().version == version


def test_a_draft_is_tried_and_once_applied_its_calls_name_it(shop, policy, order):
    version, client = policy(""), signed_in("admin")
    (earlier := shop.start(order, amount=987_654)).result()
    form = {"action": "try", "policy": RULE.format(987_653), "based_on": version}
    page = client.post(EDITOR, form)
    assert f'href="/intents/{earlier.intent.id}/"' in page.text
    assert "Allow Deny Rule large matches this call, and denies it." in section(page, "trial")
    assert controls.current().version == version
    client.post(EDITOR, form | {"action": "apply"})
    (denied := shop.start(order, amount=987_654)).result()
    ruling = section(client.get(f"/intents/{denied.intent.id}/"), "ruling")
    assert f"Rule large matches this call, and denies it. Policy version {version + 1}" in ruling


def test_only_admins_change_the_policy_and_auditors_read_it(policy):
    version = policy(RULE.format(1))
    form = {"action": "apply", "policy": RULE.format(2), "based_on": version}
    for client, status in [
        (signed_in("auditor"), 200),
        (signed_in("operator", "approver"), 403),
        (signed_in("admin", agents=[unique("one")]), 403),
    ]:
        for url in ("/policy/", f"/policy/{version}/", f"/policy/{version}.toml"):
            assert client.get(url).status_code == status
        assert (client.get(EDITOR).status_code, client.post(EDITOR, form).status_code) == (403, 403)
    signed_in("admin").get(EDITOR, form)
    assert controls.current().version == version


def test_a_stop_shows_on_every_page_and_holds_work_until_lifted(shop, policy, target, order):
    client, viewer = signed_in("operator"), signed_in("viewer")
    form = {"action": "engage", "agent": shop.agent, "reason": "Paying <b>twice</b>."}
    assert client.get("/stops/", form).status_code == 200
    assert client.post("/stops/", form | {"reason": " "}).status_code == 400
    assert viewer.post("/stops/", form).status_code == 403
    assert not controls.current().stops
    page = client.post("/stops/", form, follow=True)
    assert "Paying &lt;b&gt;twice" in page.text
    task = shop.start(order).reaches("waiting", "stop")
    for url in ("/", "/approvals/", f"/tasks/{task.id}/", "/stops/"):
        shown = viewer.get(url)
        assert f"Emergency stop on every call by agent {shop.agent}" in words(shown)
        assert "Paying" not in shown.text
    assert shop.agent not in signed_in("operator", agents=[unique("other")]).get("/stops/").text
    lift = {"action": "lift", "stop": hidden(page, "stop")}
    assert (viewer.post("/stops/", lift).status_code, target.requests[order]) == (403, [])
    assert [client.post("/stops/", lift).status_code for _ in range(2)] == [303, 409]
    assert [task.result()] == target.refunds[order]
    assert 'id="stopped"' not in viewer.get("/").text


def test_an_operator_of_one_agent_can_neither_engage_nor_lift_a_stop_on_all(shop, policy):
    client = signed_in("operator", agents=[shop.agent])
    assert client.post("/stops/", {"action": "engage", "reason": "Why."}).status_code == 403
    stop = emergency.engage(COMMAND_LINE, "Why.")
    assert client.post("/stops/", {"action": "lift", "stop": stop}).status_code == 403
    assert list(controls.current().stops) == [stop]
