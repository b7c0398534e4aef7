"""Turns committed events into deliveries, one for each receiver.

Events wait in the outbox table between the follower and their deliveries, so that an event that
cannot be read is tried again later and does not hold up the others.
"""

import functools
import logging
from collections.abc import Iterator
from datetime import timedelta

from django.db import transaction

from console.notifications.kinds import KINDS, Notice
from console.notifications.models import ON_REQUEST, Delivery, Outbox, Webhook
from ledger.access.actors import Actor, actor_for
from ledger.models import Account, Event
from ledger.store import clock
from ledger.store.database import Unreachable, brief_transaction
from ledger.store.following import Follower

log = logging.getLogger(__name__)

BATCH = 200
SET_ASIDE = timedelta(minutes=5)
FOLLOWER = Follower("notifications", (), eager=True)


class _Receivers:
    """Webhooks and people, read at most once for a batch and only if an event needs them."""

    @functools.cached_property
    def webhooks(self) -> list[Webhook]:
        # The lock keeps a webhook from being removed before its deliveries are committed.
        return list(Webhook.objects.raw("SELECT * FROM notifications_webhook FOR KEY SHARE"))

    @functools.cached_property
    def people(self) -> list[tuple[Account, Actor]]:
        accounts = Account.objects.filter(is_active=True).exclude(email="")
        return [(account, actor_for(account)) for account in accounts]

    def of(self, kind: str, notice: Notice) -> list[Webhook | Account]:
        webhooks = [webhook for webhook in self.webhooks if webhook.wants(kind, notice.agent)]
        return [*webhooks, *(account for account, actor in self.people if notice.is_for(actor))]


def drain() -> None:
    more = True
    while more:
        with brief_transaction():
            FOLLOWER.types = _wanted_types()
            events, more, _ = FOLLOWER.take()
            Outbox.objects.bulk_create(Outbox(chain=chain, seq=row.seq) for chain, row in events)
        while _make_deliveries() == BATCH:
            pass


def _wanted_types() -> list[str]:
    """Nearly every task completes, so those events are passed over unless a webhook wants them."""
    chosen = Webhook.objects.filter(enabled=True).values_list("kinds", flat=True)
    unwanted = set(ON_REQUEST).difference(*(kinds or () for kinds in chosen))
    return sorted({t for kind in KINDS.values() if kind.name not in unwanted for t in kind.types})


def _make_deliveries() -> int:
    """Handle one batch of the outbox, and return how many events it had."""
    ready = Outbox.objects.exclude(set_aside_until__gt=clock.now())
    if not ready.exists():
        return 0
    with transaction.atomic():
        receivers = _Receivers()
        rows = list(ready.order_by("id").select_for_update(skip_locked=True)[:BATCH])
        for row in rows:
            try:
                with transaction.atomic():
                    Delivery.objects.bulk_create(_deliveries(row, receivers))
                    Outbox.objects.filter(id=row.id).delete()
            except Unreachable:
                raise
            except Exception as error:
                message = "Nobody can be told of event %s/%s yet."
                log.warning(message, row.chain, row.seq, exc_info=error, extra={"task": row.chain})
                row.set_aside_until = clock.now() + SET_ASIDE
                row.save()
    return len(rows)


def _deliveries(row: Outbox, receivers: _Receivers) -> Iterator[Delivery]:
    for event in Event.objects.filter(chain=row.chain, seq=row.seq):
        for kind in KINDS.values():
            if event.type in kind.types and (notice := kind.notice(event)):
                for receiver in receivers.of(kind.name, notice):
                    yield delivery(receiver, kind.name, notice, event)


def delivery(
    receiver: Webhook | Account, kind: str, notice: Notice, event: Event | None = None
) -> Delivery:
    return Delivery(
        webhook=receiver if isinstance(receiver, Webhook) else None,
        account=receiver if isinstance(receiver, Account) else None,
        receiver=receiver.id,
        kind=kind,
        chain=event.chain if event else None,
        seq=event.seq if event else None,
        title=notice.title,
        path=notice.path,
        created_at=event.at if event else clock.now(),
        due_at=clock.now(),
    )
