"""The watchdog's share. One with no mail settings leaves mail untouched, for one that has them."""

import time
from collections.abc import Callable

from django.conf import settings

from console.notifications import courier, deliveries, outbox

PRUNE_EVERY = 3600


def for_watchdog() -> dict[str, Callable[[], None]]:
    prune_at = time.monotonic()

    def keep_house() -> None:
        nonlocal prune_at
        outbox.drain()
        if time.monotonic() >= prune_at:
            prune_at = time.monotonic() + PRUNE_EVERY
            deliveries.prune()

    duties: dict[str, Callable[[], None]] = {
        "outbox": keep_house,
        "webhooks": courier.for_webhooks(),
    }
    if server := settings.NOTIFICATIONS.mail:
        duties["mail"] = courier.for_mail(server)
    return duties
