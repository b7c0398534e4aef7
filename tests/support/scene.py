"""One of each thing that a path in `tests.console.access.routes` can name."""

from ipaddress import ip_network
from uuid import uuid4

import pytest
from django.db import transaction
from django.test import override_settings

from approvals.stops import emergency
from console.notifications import deliveries, webhooks
from console.notifications.models import Delivery
from counterfoil.protocol.messages import LeaseRelease, RemoteClaim
from ledger import jobs
from ledger.access import groups, tokens
from ledger.access.actors import COMMAND_LINE
from ledger.models import Difference
from ledger.sealing import sealer
from ledger.statements import differences
from tests.console.notifications.servers import Receiver
from tests.support.books import Books
from tests.support.tasks import account, actor
from tests.support.unattended import put_question
from tests.support.waiting import unique
from workers.remote import claims
from workers.schedules import managing

PAYLOAD = "card-4242-private"


@pytest.fixture(scope="module")
def scene(shop, target):
    gated = shop.start(unique("order"), "gated", note=PAYLOAD)
    target.script(order := unique("order"), "after_effect", "raise")
    intent = shop.start(order, note=PAYLOAD).left_to_a_person()
    approval, receiver = gated.pending_approval(), Receiver()
    other = account("viewer", agents=[shop.agent])
    tokens.add_token(COMMAND_LINE, other)
    stop = emergency.engage(COMMAND_LINE, PAYLOAD, shop.agent, f"message{shop.suffix}")
    with transaction.atomic():
        export = jobs.start_export(actor("auditor"), task=gated.id)
        jobs.fail(export.id, "Not to be run.")
    service, holder = actor("service"), uuid4()
    remote = claims.claim(service, RemoteClaim(holder=holder, agent=shop.agent, key="key"))
    claims.release(service, remote.task, LeaseRelease(holder=holder))
    leap_days = managing.ScheduleChoices("0 0 29 2 *", "UTC", input={"order": PAYLOAD})
    schedule = managing.add(COMMAND_LINE, shop.agent, unique("leap"), leap_days)
    (books := Books()).call("re_1", 1)
    match, _ = books.match("re_1,1", f"{PAYLOAD},2")
    sealer.seal(COMMAND_LINE.id)
    with override_settings(WEBHOOK_NETWORKS=[ip_network("127.0.0.1")]):
        with transaction.atomic():
            choices = webhooks.Choices(unique("hook"), enabled=False)
            webhook, _ = webhooks.add(COMMAND_LINE, receiver.url, choices)
            delivery = deliveries.test_webhook(COMMAND_LINE, webhook.id)
            Delivery.objects.filter(id=delivery.id).update(status="failed", due_at=None)
        yield {
            "agent": shop.agent,
            "task": gated.id,
            "part": gated.row.input,
            "approval": approval.id,
            "digest": approval.digest,
            "intent": intent.id,
            "question": put_question(gated.id, PAYLOAD),
            "remote": remote.task,
            "holder": uuid4(),
            "match": match.id,
            "difference": Difference.objects.get(task=match.id).id,
            "stop": stop,
            "schedule": schedule.id,
            "export": export.id,
            "webhook": webhook.id,
            "delivery": delivery.id,
            "receiver": receiver.url,
            "account": other.id,
            "token": other.tokens.get().id,
            "group": groups.add(COMMAND_LINE, unique("team"), ["viewer"], [shop.agent]).name,
        }
    differences.explain_all(COMMAND_LINE, Difference.objects.filter(task=match.id), "A scene.")
    emergency.lift(COMMAND_LINE, stop)
    webhooks.remove(COMMAND_LINE, webhook.id)
    receiver.close()
