"""The watchdog's duties. A watchdog without mail settings leaves mail for one that has them."""

import time
from functools import partial

from django.conf import settings

from console.notifications import deliveries, outbox
from console.notifications.dispatcher import DeliveryDispatcher, prepare_mail, prepare_webhook
from console.notifications.models import Delivery
from workers.watchdog.runner import DutyFunction

PRUNE_EVERY = 3600


def for_watchdog() -> dict[str, DutyFunction]:
    prune_at = time.monotonic()

    def drain_and_prune() -> None:
        nonlocal prune_at
        outbox.drain()
        if time.monotonic() >= prune_at:
            prune_at = time.monotonic() + PRUNE_EVERY
            deliveries.prune()

    posts = Delivery.objects.exclude(webhook=None)
    webhooks = DeliveryDispatcher(posts, prepare_webhook, max_in_flight=256, max_per_receiver=4)
    duties: dict[str, DutyFunction] = {"outbox": drain_and_prune, "webhooks": webhooks}
    if server := settings.MAIL_SERVER:
        mails, prepare = Delivery.objects.filter(webhook=None), partial(prepare_mail, server)
        duties["mail"] = DeliveryDispatcher(mails, prepare, max_in_flight=8, max_per_receiver=1)
    return duties
