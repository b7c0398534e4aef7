"""A form acts only on what its page showed."""

import re
from ipaddress import ip_network

import pytest
from playwright.sync_api import expect

from console.notifications import webhooks
from ledger.access import accounts, grants, groups
from ledger.access.actors import COMMAND_LINE
from ledger.erasure import retention
from tests.console.access.routes import CASES
from tests.console.http.support import acts, version
from tests.support.signed_in import signed_in, words
from tests.support.tasks import account
from tests.support.waiting import unique
from workers.models import Schedule
from workers.schedules import managing


def _report(region: str = ""):
    pass


@pytest.fixture
def schedule(publish):
    choices = managing.ScheduleChoices("0 9 29 2 *", "UTC", input={})
    yield (made := managing.add(COMMAND_LINE, publish(_report), "leap", choices))
    Schedule.objects.filter(id=made.id).delete()


def refused_once(client, url, form, colleague, near=None):
    """The form is refused after the colleague's change, and accepted from the page that says so."""
    near = near or f'value="{form["action"]}"'
    seen = version(client.get(url), near)
    colleague()
    before = acts(client)
    page = client.post(url, form | {"seen": seen})
    assert (page.status_code, "changed after you opened" in words(page)) == (409, True)
    assert acts(client) == before
    assert client.post(url, form | {"seen": version(page, near)}).status_code < 400
    return page


@pytest.mark.parametrize("action", ["timing", "input", "remove", "resume"])
def test_a_schedule(schedule, action):
    managing.pause(COMMAND_LINE, schedule.id)
    form = {"action": action, "cron": "0 8 29 2 *", "time_zone": "UTC", "input.region": "north"}
    south = managing.ScheduleChoices(input={"region": "south"})
    url = f"/schedules/{schedule.id}/"
    refused_once(
        signed_in("operator"), url, form, lambda: managing.change(COMMAND_LINE, schedule.id, south)
    )


@pytest.mark.parametrize("action", ["save", "rekey", "remove"])
def test_a_webhook(ledger, settings, action):
    settings.WEBHOOK_NETWORKS = [ip_network("127.0.0.1")]
    choices = webhooks.Choices(unique("hook"), enabled=False)
    hook, _ = webhooks.add(COMMAND_LINE, "http://127.0.0.1:9/never-sent", choices)
    form = {"action": action, "name": hook.name, "format": "standard"}
    url = f"/notifications/webhooks/{hook.id}/"
    page = refused_once(
        signed_in("admin"),
        url,
        form,
        lambda: webhooks.change(COMMAND_LINE, hook.id, format="slack"),
    )
    assert re.search('value="slack"[^>]* checked', page.text)
    if action != "remove":
        webhooks.remove(COMMAND_LINE, hook.id)


@pytest.mark.parametrize(
    "form",
    [
        {"action": "email", "email": ""},
        {"action": "grant", "role": "operator"},
        {"action": "revoke", "role": "viewer"},
        {"action": "add_token", "days": "7"},
        {"action": "link"},
        {"action": "deactivate"},
    ],
    ids=lambda form: form["action"],
)
def test_an_account(ledger, form):
    other = account("viewer")
    url = f"/accounts/{other.id}/"
    refused_once(
        signed_in("admin"), url, form, lambda: grants.grant(COMMAND_LINE, other, "auditor")
    )


def test_ones_own_address(ledger):
    client, form = signed_in("viewer"), {"action": "email", "email": ""}
    page = refused_once(
        client,
        "/security/",
        form,
        lambda: accounts.set_email(COMMAND_LINE, client.account, "new@example.com"),
    )
    assert 'value="new@example.com"' in page.text


@pytest.mark.parametrize("action", ["join", "grant", "delete"])
def test_a_group(ledger, action):
    group = groups.add(COMMAND_LINE, unique("team"))
    form = {"action": action, "name": account().username, "role": "viewer"}
    url = f"/groups/{group.name}/"
    refused_once(
        signed_in("admin"), url, form, lambda: groups.add_member(COMMAND_LINE, group, account())
    )


def test_retention(idle):
    form = {"action": "retain", "agent": idle.agent, "days": "30"}
    page = refused_once(
        signed_in("admin"),
        "/audit/retention/",
        form,
        lambda: retention.set_period(COMMAND_LINE, idle.agent, 3650),
        near=idle.agent,
    )
    assert "It is now 3650." in words(page)


# How the forms of each route avoid acting on what their page did not show.
ROUTES = {
    "`seen`, as tested above and in test_preconditions.py": """/ /tasks/{task}/
        /attention/doubt/{intent}/ /tasks/bulk/
        /schedules/{schedule}/ /notifications/webhooks/{webhook}/ /accounts/{account}/
        /groups/{group}/ /security/ /audit/retention/ /tasks/{task}/retry/""",
    "a digest, attempt or number that the action checks": """/approvals/{approval}/
        /approvals/{approval}/edit/ /intents/{intent}/ /intents/bulk/ /policy/edit/ /audit/erase/
        /agents/{agent}/tools/ /audit/statements/{match}/""",
    "they name something that cannot change, but only end": """/questions/{question}/ /stops/
        /tokens/ /audit/integrity/ /agents/{agent}/ /tasks/{task}/events/2/fork/
        /audit/differences/{difference}/ /security/passkeys/""",
    "they add something, or name the state that they set": """/tasks/new/ /accounts/ /groups/
        /agents/{agent}/schedule/ /notifications/ /notifications/webhooks/new/ /tool-names/
        /audit/statements/""",
    "they change nothing that is shared": """/fields/reading/ /security/totp/ /accounts/login/
        /accounts/login/code/ /accounts/logout/ /accounts/password/ /welcome/{account}/wrong/
        /setup/wrong/""",
}


def test_every_route_with_a_form_says_how_it_is_kept_from_acting_unseen():
    posted = {case.path.partition("?")[0] for case in CASES if case.method == "POST"}
    pages = {path for path in posted if not path.startswith(("/api/", "/mcp/"))}
    assert pages == {path for paths in ROUTES.values() for path in paths.split()}


@pytest.mark.slow
def test_a_schedules_form_does_not_revert_a_colleagues_change(tab, schedule):
    def change(**settings):
        managing.change(COMMAND_LINE, schedule.id, managing.ScheduleChoices(**settings))

    page = tab.page
    tab.sign_in("operator")
    tab.expect_errors("409")
    page.goto(f"/schedules/{schedule.id}/")
    page.get_by_text("Change when it runs").click()
    change(overlap="wait")  # Nothing is typed yet, so the form follows.
    expect(page.locator("#overlap")).to_have_value("wait")
    page.get_by_label("Cron expression").fill("0 8 29 2 *")
    change(zone="Asia/Tokyo")
    expect(page.locator("#change-timing [data-stale]")).to_be_visible()
    page.get_by_role("button", name="Save the timing").click()
    expect(page.locator("#refusal")).to_contain_text("Schedule leap changed after you opened")
    expect(page.get_by_label("Cron expression")).to_have_value("0 8 29 2 *")
    expect(page.locator("#time_zone")).to_have_value("Asia/Tokyo")
    page.get_by_role("button", name="Save the timing").click()
    expect(page.locator(".flash")).to_contain_text("to 0 8 29 2 * in Asia/Tokyo")
    assert Schedule.objects.get(id=schedule.id).overlap == "wait"
