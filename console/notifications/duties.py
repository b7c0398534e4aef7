"""The watchdog's duties. A watchdog without mail settings leaves mail for one that has them."""

import time

from django.conf import settings

from console.notifications import deliveries, dispatcher, outbox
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

    duties: dict[str, DutyFunction] = {
        "outbox": drain_and_prune,
        "webhooks": dispatcher.for_webhooks(),
    }
    if server := settings.MAIL_SERVER:
        duties["mail"] = dispatcher.for_mail(server)
    return duties
