import os
from ipaddress import ip_network

import pytest

from console.notifications import webhooks
from console.notifications.models import Webhook
from ledger.access import accounts
from ledger.access.actors import COMMAND_LINE
from ledger.models import Account
from tests.console.notifications import servers
from tests.support.tasks import account
from tests.support.waiting import unique

# Any watchdog may take a webhook's delivery, so the shared one must be allowed to send it too.
os.environ["COUNTERFOIL_WEBHOOK_NETWORKS"] = "127.0.0.1"


@pytest.fixture(autouse=True)
def _loopback_is_allowed(settings):
    settings.WEBHOOK_NETWORKS = [ip_network("127.0.0.1")]


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return servers.certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def receivers():
    made = []
    yield lambda **options: made.append(servers.Receiver(**options)) or made[-1]
    for receiver in made:
        receiver.close()


@pytest.fixture
def receiver(receivers):
    return receivers()


@pytest.fixture
def hook(ledger, receivers):
    """Adds a webhook with a receiver of its own. No webhook outlasts the test."""

    def add(**choices):
        receiver, choices = receivers(), webhooks.Choices(unique("hook"), **choices)
        receiver.webhook, receiver.secret = webhooks.add(COMMAND_LINE, receiver.url, choices)
        return receiver

    yield add
    for webhook in Webhook.objects.all():
        webhooks.remove(COMMAND_LINE, webhook.id)


@pytest.fixture
def person(ledger):
    """Makes accounts that have an address until the test ends."""
    made = []
    Account.objects.update(email="")  # Other tests leave some behind.

    def make(*roles, mailbox="box", **options):
        made.append(new := account(*roles, **options))
        accounts.set_email(COMMAND_LINE, new, f"{unique(mailbox)}@example.com")
        return new

    yield make
    Account.objects.filter(id__in=[new.id for new in made]).update(email="")
