"""The receivers that are failing, as items on the Attention page."""

from collections.abc import Iterator
from datetime import datetime

from django.db.models import Max, Min
from django.urls import reverse

from console.notifications import deliveries
from console.notifications.models import Delivery
from workers.attention.faults import FailingReceiver


def failing_receivers() -> Iterator[FailingReceiver]:
    """One item for each webhook, and one for all mail, since a mail server fails for everyone."""
    mails = []
    for latest in deliveries.failing().select_related("webhook", "account").order_by("tried_at"):
        if latest.webhook is None:
            mails.append(latest)
            continue
        name, path = f"Webhook {latest.receiver_name}", reverse("webhook", args=[latest.receiver])
        yield FailingReceiver(str(latest.receiver), _since([latest]), name, latest.error, path)
    if mails:
        whom = mails[0].receiver_name if len(mails) == 1 else f"{len(mails):,} people"
        path = reverse("notifications")
        yield FailingReceiver("mail", _since(mails), f"Mail to {whom}", mails[-1].error, path)


def _since(failed: list[Delivery]) -> datetime:
    """When these receivers began to fail. A retry must not move it, or notes would be lost."""
    tries = Delivery.objects.filter(receiver__in=[delivery.receiver for delivery in failed])
    worked = tries.filter(error="").aggregate(at=Max("tried_at"))["at"]
    failures = tries.exclude(error="")
    if worked and failures.filter(tried_at__gt=worked).exists():
        failures = failures.filter(tried_at__gt=worked)
    first: datetime = failures.aggregate(at=Min("created_at", default=failed[0].created_at))["at"]
    return first
