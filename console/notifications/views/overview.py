"""Where notifications go, and what became of each."""

from typing import get_args
from uuid import UUID

from django.conf import settings
from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.urls import reverse

from console.http.pages import listing
from console.http.pages.page import Done, PageRequest, page_view
from console.notifications import deliveries, webhooks
from console.notifications.models import Delivery, DeliveryStatus
from ledger.errors import Invalid
from ledger.models import Account

_STATUSES = (listing.ALL, *get_args(DeliveryStatus))


@page_view(form=True)
def index(page: PageRequest) -> HttpResponse:
    hooks = list(webhooks.visible(page.actor))
    if done := page.submit(lambda: _act(page)):
        return done
    asked = listing.parameters(page.request, "status", "after")
    status = asked.get("status", listing.ALL)
    found = list(_matching(page, status, asked.get("after"))[: listing.PAGE + 1])
    failing = list(deliveries.failing().select_related("webhook", "account").order_by("receiver"))
    people = Account.objects.filter(is_active=True).exclude(email="").count()
    context = {
        "mail": settings.MAIL_SERVER,
        "people": people,
        "webhooks": hooks,
        "failing": failing,
        "failing_ids": {delivery.receiver for delivery in failing},
        "rows": found[: listing.PAGE],
        "next": found[listing.PAGE - 1].id if len(found) > listing.PAGE else None,
        "asked": asked,
        "status": status,
        "statuses": _STATUSES,
    }
    state = (people, [listing.columns(row) for row in (*hooks, *failing, *found)])
    return page.live("notifications/overview.html", state, lambda: context)


def _act(page: PageRequest) -> Done:
    if page.field("action") == "test_mail":
        deliveries.test_mail(page.actor)
        return Done("A test mail to you is queued.", reverse("notifications"))
    delivery = deliveries.retry(page.actor, _id(page.field("retry")))
    return Done(f"Trying {delivery.receiver_name} again.", page.request.get_full_path())


def _matching(page: PageRequest, status: str, after: str | None) -> QuerySet[Delivery]:
    if status not in _STATUSES:
        message = f"There is no status {status[:100]!r}. Use: {', '.join(_STATUSES)}."
        raise Invalid("invalid_parameter", message)
    rows = deliveries.visible(page.actor).order_by("-created_at", "-id")
    if after:
        last = deliveries.get(page.actor, _id(after))
        at = last.created_at
        rows = rows.filter(Q(created_at__lt=at) | Q(id__lt=last.id), created_at__lte=at)
    return rows if status == listing.ALL else rows.filter(status=status)


def _id(text: str) -> UUID:
    try:
        return UUID(text)
    except ValueError:
        raise Invalid("invalid_field", "That names no delivery. Load the page again.") from None
