"""What admins can see of deliveries, and do about them."""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import OuterRef, QuerySet, Subquery

from console.notifications import kinds, outbox, webhooks
from console.notifications.models import Delivery, Webhook
from ledger.access.actors import Actor, May
from ledger.errors import Conflict, not_found
from ledger.models import Account
from ledger.store import clock

KEPT = timedelta(days=30)


def visible(actor: Actor) -> QuerySet[Delivery]:
    actor.require(May.ADMINISTER)
    return Delivery.objects.select_related("webhook", "account")


def failing() -> QuerySet[Delivery]:
    """The latest try of each active receiver, if it failed. Show these only to admins."""
    # Every page of an admin asks this, so it looks at one delivery for each receiver.
    tried = Delivery.objects.filter(receiver=OuterRef("id"), tried_at__isnull=False)
    latest = Subquery(tried.order_by("-tried_at").values("id")[:1])
    hooks = Webhook.objects.filter(enabled=True).values(latest=latest)
    people = Account.objects.filter(is_active=True, email__gt="").values(latest=latest)
    return Delivery.objects.filter(id__in=hooks.union(people, all=True)).exclude(error="")


def get(actor: Actor, id: UUID) -> Delivery:
    if found := visible(actor).filter(id=id).first():
        return found
    raise not_found("delivery", id)


def retry(actor: Actor, id: UUID) -> Delivery:
    """Make a waiting delivery due now, or give a failed one another try."""
    now = clock.now()
    idle = visible(actor).filter(id=id, status__in=["pending", "failed"])
    changed = idle.exclude(sending=True, due_at__gt=now).update(status="pending", due_at=now)
    delivery = get(actor, id)
    if not changed:
        state = "being sent" if delivery.sending else delivery.status
        raise Conflict("not_retryable", f"This delivery is already {state}. Nothing was changed.")
    return delivery


@transaction.atomic
def test_webhook(actor: Actor, id: UUID) -> Delivery:
    return _test(webhooks.locked(actor, id))


def test_mail(actor: Actor) -> Delivery:
    """Queue a test mail. It goes to the admin who asks, so it cannot reach anyone else."""
    actor.require(May.ADMINISTER)
    account = Account.objects.get(id=actor.account) if actor.account else None
    if account is None or not account.email:
        raise Conflict("no_email", "Your account has no email address. Give it one first.")
    return _test(account)


def _test(receiver: Webhook | Account) -> Delivery:
    delivery = outbox.delivery(receiver, kinds.TEST, kinds.test_notice())
    delivery.save()
    return delivery


def prune() -> None:
    """Delete old deliveries that have ended, and old mail that no watchdog could send."""
    long_ago = clock.now() - KEPT
    old = Delivery.objects.filter(created_at__lt=long_ago)
    old.exclude(due_at__gte=long_ago).exclude(tried_at__gte=long_ago).delete()
