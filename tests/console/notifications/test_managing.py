"""Admins manage webhooks and deliveries, on the page and by REST. Nobody else does."""

import re

import pytest
from standardwebhooks import Webhook as Verifier

from console.notifications import deliveries, webhooks
from console.notifications.models import Delivery, Webhook
from ledger.access.actors import COMMAND_LINE
from ledger.format import facts as f
from ledger.format.events import SYSTEM
from ledger.models.catalog import ROLES
from ledger.store import reading
from ledger.store.database import query
from tests.support.api import Api
from tests.support.signed_in import signed_in, words
from tests.support.waiting import unique, until

pytestmark = pytest.mark.usefixtures("hook", "watchdog")


def test_a_webhooks_life_by_rest(receiver):
    api = Api.holding("admin")
    made = api.post("/webhooks", {"name": "pager", "url": receiver.url, "kinds": ["stop"]}, 201)
    path, first_secret = f"/webhooks/{made['id']}", made.pop("secret")
    assert api.get(path) == made
    assert api.all("/webhooks") == [made]
    changed = api.send("PATCH", path, {"format": "slack"}).json()
    assert changed == made | {"format": "slack"}
    secret = api.post(f"{path}/rekey")["secret"]
    assert secret != first_secret

    receiver.script = [404]
    id = api.post(f"{path}/test")["id"]
    [failed] = until(lambda: api.all("/deliveries", status="failed", webhook=made["id"]))
    assert (failed["id"], failed["error"]) == (id, "The receiver answered 404.")
    api.post(f"/deliveries/{id}/retry")
    until(lambda: api.get(f"/deliveries/{id}")["status"] == "delivered")
    got = receiver.wait(2)
    assert "Test from Counterfoil" in Verifier(secret).verify(got.body, got.headers)["text"]
    api.refused(409, "not_retryable", "POST", f"/deliveries/{id}/retry")
    api.refused(409, "no_email", "POST", "/mail/test")

    stored = str(query("SELECT * FROM notifications_webhook"))
    assert api.send("DELETE", path).status_code == 200
    api.refused(404, "not_found", "GET", path)
    every = reading.system_events([type for type in f.TYPES if type.startswith("webhook.")])
    events = [event for event in every if str(event.facts.webhook) == made["id"]]
    assert [event.header.type[8:] for event in events] == ["added", "changed", "rekeyed", "removed"]
    parts = [reading.part(SYSTEM, part) for e in events for part in e.facts.parts.values()]
    for private in ("private-token", secret, first_secret):
        assert private not in f"{stored} {events} {parts} {made}"


@pytest.mark.parametrize(
    ("fields", "code", "says"),
    [
        ({"url": "example.invalid"}, "invalid_url", "must look like"),
        ({"url": "http://[::ffff:10.0.0.1]/"}, "invalid_url", "COUNTERFOIL_WEBHOOK_NETWORKS"),
        ({"name": "a\x00"}, "invalid_name", "visible characters"),
        ({"kinds": ["aproval"]}, "unknown_kind", "Did you mean approval?"),
        ({"agents": ["no such"]}, "unknown_agent", "no such"),
        ({"agents": []}, "nothing_chosen", "at least one"),
    ],
)
def test_a_bad_webhook_is_refused(receiver, fields, code, says):
    body = {"name": "pager", "url": receiver.url, "enabled": False, **fields}
    assert says in Api.holding("admin").refused(400, code, "POST", "/webhooks", body)
    assert not Webhook.objects.exists()


def test_only_an_admin_of_everything_gets_in(hook):
    receiver = hook(enabled=False)
    id = receiver.webhook.id
    delivery = deliveries.test_webhook(COMMAND_LINE, id).id
    new = {"name": "new", "url": receiver.url}
    routes = [
        *[("GET", path) for path in ("/webhooks", f"/webhooks/{id}", "/deliveries")],
        *[("POST", f"/webhooks/{id}/{action}") for action in ("rekey", "test")],
        ("POST", "/webhooks", new),
        ("PATCH", f"/webhooks/{id}", new),
        ("DELETE", f"/webhooks/{id}"),
        ("GET", f"/deliveries/{delivery}"),
        ("POST", f"/deliveries/{delivery}/retry"),
        ("POST", "/mail/test"),
    ]
    for roles, agents in [(set(ROLES) - {"admin"}, ()), (["admin"], [unique("other")])]:
        api, client = Api.holding(*roles, agents=agents), signed_in(*roles, agents=agents)
        for route in routes:
            api.refused(403, "forbidden", *route)
        for page in ("", "webhooks/new/", f"webhooks/{id}/"):
            for send in (client.get, client.post):
                assert send(f"/notifications/{page}", {"action": "rekey"}).status_code == 403


def test_a_webhooks_life_on_the_page(receiver):
    client = signed_in("admin")
    form = {"name": "<b>ops</b>", "format": "standard", "kinds": ["stop"], "enabled": "on"}
    refused = client.post("/notifications/webhooks/new/", form | {"url": "not-a-url"})
    assert refused.status_code == 400
    for kept in ('value="not-a-url"', 'value="&lt;b&gt;ops&lt;/b&gt;"'):
        assert kept in refused.text
    assert re.search('value="stop"[^>]* checked', refused.text)
    added = client.post("/notifications/webhooks/new/", form | {"url": receiver.url})
    secret = re.search(r"whsec_[\w+/=]+", added.text)[0]
    again = client.post("/notifications/webhooks/new/", form | {"url": receiver.url})
    assert (again.status_code, "exists already" in again.text) == (409, True)

    webhook = Webhook.objects.get()
    page = f"/notifications/webhooks/{webhook.id}/"
    client.post(page, form | {"action": "save", "kinds": ["alarm", "stop"]})
    assert webhooks.get(COMMAND_LINE, webhook.id).kinds == ["alarm", "stop"]
    receiver.script = [500]
    client.post(page, {"action": "test"})
    failed = until(Delivery.objects.filter(webhook=webhook, status="failed").first)
    overview = client.get("/notifications/?status=failed")
    assert "is failing. The receiver answered 500." in words(overview)
    for private in (secret, "private-token", "<b>"):
        assert private not in overview.text + client.get(page).text
    client.post("/notifications/", {"retry": failed.id})
    got = receiver.wait(2)
    assert Verifier(secret).verify(got.body, got.headers)["type"] == "counterfoil.test"
    assert client.get("/notifications/?status=lost").status_code == 400
    assert client.post(page, {"action": "remove"}).status_code == 303
    assert not Webhook.objects.exists()


def test_summaries_are_off_until_they_are_chosen_on_the_page(receiver):
    client = signed_in("admin")
    form = {"name": "ops", "format": "slack", "url": receiver.url, "enabled": "on"}
    client.post("/notifications/webhooks/new/", form)
    webhook = Webhook.objects.get()
    assert not webhook.summaries
    chosen = {"action": "save", "url": "", "summaries": "on", "kinds": ["completed"]}
    client.post(f"/notifications/webhooks/{webhook.id}/", form | chosen)
    saved = Api.holding("admin").get(f"/webhooks/{webhook.id}")
    assert (saved["summaries"], saved["kinds"]) == (True, ["completed"])
    assert "Slack Included" in words(client.get("/notifications/"))

    assert "Mail leaves out each call" in words(client.get("/notifications/"))
    for action, says in [("include_summaries", "includes"), ("omit_summaries", "leaves out")]:
        client.post("/notifications/", {"action": action})
        assert f"Mail {says} each call" in words(client.get("/notifications/"))


def test_the_page_counts_addresses_in_whole_sentences(person):
    client = signed_in("admin")
    for says in ["No active account has", "1 active account has", "2 active accounts have"]:
        assert f"{says} an email address." in words(client.get("/notifications/"))
        person("viewer")
