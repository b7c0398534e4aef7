"""Every form is safe to reload, to go back to, and to send twice."""

import copy
import json
import re
from ipaddress import ip_network

import pytest
from playwright.sync_api import expect

from console.notifications import webhooks
from console.notifications.models import Webhook
from ledger.access import grants
from ledger.access.actors import COMMAND_LINE
from ledger.erasure import requests
from ledger.store.database import query
from tests.console.access.routes import CASES
from tests.support.ledgers import rolled_back
from tests.support.signed_in import POLL, signed_in, words
from tests.support.waiting import unique

TOKEN = {"csrfmiddlewaretoken": "one rendering of a page"}
DRAFT = {"action": "check", "policy": "# A private draft", **TOKEN}
FORMS = [
    case for case in CASES if case.method == "POST" and not case.path.startswith(("/api/", "/mcp/"))
]


def events():
    """How many events this transaction has written, besides the record of what was read."""
    sql = """SELECT count(*) FROM ledger_event
             WHERE pg_xact_status(xmin::text::xid8) = 'in progress' AND type <> 'payloads.opened'"""
    return query(sql)[0][0]


@pytest.fixture(scope="module")
def everything(ledger):
    return signed_in("admin", "approver", "auditor")


@pytest.mark.slow
@pytest.mark.parametrize("case", FORMS, ids=lambda case: case.path)
def test_no_form_is_answered_with_a_page_and_no_reload_writes(scene, everything, case):
    """`routes.py` has a case for every route that takes a POST, which `test_routes.py` checks."""
    data = json.loads(re.sub(r"{(\w+)}", lambda m: str(scene[m[1]]), json.dumps(case.data)))
    cookies = copy.deepcopy(everything.cookies)
    with rolled_back():
        sent = everything.post(case.path.format_map(scene), data | TOKEN)
        assert sent.status_code in (302, 303)
        written = events()
        for _ in range(2):
            assert everything.get(sent["Location"], follow=True).status_code < 500
        assert events() == written
        if case.status == 303:
            again = everything.post(case.path.format_map(scene), data | TOKEN)
            assert (again["Location"], events()) == (sent["Location"], written)
    everything.cookies = cookies


def test_a_form_that_arrives_twice_acts_once(ledger):
    client, form = signed_in("viewer"), {"action": "add_token", "days": "7"}
    client.post("/security/", form | TOKEN)
    assert "already sent" in words(client.post("/security/", form | TOKEN, follow=True))
    assert client.account.tokens.count() == 1
    client.post("/security/", form | {"csrfmiddlewaretoken": "the page, loaded again"})
    assert client.account.tokens.count() == 2


def test_a_refused_form_keeps_its_status_and_can_be_sent_again(idle):
    client, task = signed_in("operator"), idle.start()
    path, resume = f"/tasks/{task.id}/", {"action": "resume", **TOKEN}
    refused = client.post(path, resume)["Location"]
    assert [client.get(refused).status_code for _ in range(2)] == [409, 409]
    assert client.get(refused, headers=POLL).status_code == 200
    client.post(path, {"action": "pause", **TOKEN})
    assert client.post(path, resume)["Location"] == path


def test_a_saved_page_opens_only_for_its_session(ledger):
    author, other = signed_in("admin"), signed_in("admin")
    saved = author.post("/policy/edit/", DRAFT)["Location"]
    assert DRAFT["policy"] in author.get(saved).text
    assert DRAFT["policy"] not in other.get(saved, follow=True).text
    author.logout()
    author.force_login(author.account)
    assert DRAFT["policy"] not in author.get(saved, follow=True).text


@pytest.mark.parametrize("change", ["erasure", "role"])
def test_a_saved_page_is_withdrawn_when_it_might_show_too_much(idle, change):
    client, task = signed_in("admin", "auditor"), idle.start()
    client.post(f"/tasks/{task.id}/", {"action": "kill", "reason": "Done."})
    saved = client.post("/policy/edit/", DRAFT)["Location"]
    if change == "role":
        grants.revoke(COMMAND_LINE, client.account, "auditor", None)
    else:
        plan = requests.preview(COMMAND_LINE, task=task.id)
        requests.erase(COMMAND_LINE, "Asked for.", plan.digest, task=task.id)
    page = client.get(saved, follow=True)
    assert DRAFT["policy"] not in page.text
    assert "It was not sent again" in words(page)


def posts_of(page):
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    return sent


@pytest.mark.slow
def test_back_and_reload_in_the_policy_editor_show_each_draft(tab):
    page, sent = tab.page, posts_of(tab.page)
    tab.sign_in("admin")
    tab.expect_errors("400")
    page.goto("/policy/edit/")
    editor = page.get_by_label("Policy, in TOML")
    for draft in ("# One", "not TOML", "# Three"):
        editor.fill(draft)
        with page.expect_navigation():
            page.get_by_role("button", name="Try against past calls").click()
    page.go_back()
    expect(editor).to_have_value(
        re.compile("not TOML|# Three")
    )  # Chromium restores what was typed.
    expect(page.locator("#refusal")).to_be_visible()
    page.go_back()
    page.reload()
    expect(page.locator("#checked")).to_be_visible()
    assert len(sent) == 3


@pytest.mark.slow
def test_a_reload_does_not_replace_a_secret_again(tab, settings):
    settings.WEBHOOK_NETWORKS = [ip_network("127.0.0.1")]
    choices = webhooks.Choices(unique("hook"), enabled=False)
    hook, _ = webhooks.add(COMMAND_LINE, f"{tab.url}/unused", choices)
    page = tab.page
    tab.sign_in("admin")
    page.goto(f"/notifications/webhooks/{hook.id}/")
    page.locator("details:has([value=rekey]) summary").click()
    page.locator("button[value=rekey]").click()
    secret = page.locator("#secret [data-copy]").get_attribute("data-copy")
    stored = Webhook.objects.filter(id=hook.id).values().get()
    page.reload()
    expect(page.locator(".flash")).to_contain_text("shown only once")
    assert secret not in page.content()
    assert Webhook.objects.filter(id=hook.id).values().get() == stored
    webhooks.remove(COMMAND_LINE, hook.id)


@pytest.mark.slow
def test_a_refused_sign_in_is_not_sent_again(tab):
    page, sent = tab.page, posts_of(tab.page)
    page.goto("/accounts/login/")
    page.locator("[name=login]").fill(unique("nobody"))
    page.locator("[name=password]").fill("not the password")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    page.reload()
    page.goto("/accounts/login/?next=/tasks/")
    page.go_back()
    expect(page.locator("[name=login]")).to_be_visible()
    assert len(sent) == 1
