"""Sends the deliveries that are due, each at least once.

A watchdog claims a delivery by moving its due time past the longest that a try can take. No other
watchdog sends it meanwhile, and it comes due again by itself if this one dies. Each try runs in a
thread with no database connection. One receiver may use only a few threads, so a slow receiver
delays only its own messages.
"""

import functools
import logging
import random
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import timedelta

from django.db import transaction
from django.db.models import Min, QuerySet

from console.notifications import connections, kinds, mail, sender, summaries, wording
from console.notifications.errors import Undelivered
from console.notifications.kinds import Notice
from console.notifications.mail_server import MailServer
from console.notifications.models import Delivery
from ledger.access import integrity
from ledger.access.actors import actor_for
from ledger.models import Event
from ledger.store import authorised, clock, system_chain
from ledger.store.database import Unreachable

log = logging.getLogger(__name__)

WAITS = (5, 30, 120, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)
"""Seconds before each further try, give or take a fifth."""
CLAIM = timedelta(seconds=4 * connections.SECONDS)

Send = Callable[[], None]
PrepareSend = Callable[[Delivery, Notice], Send | None]
"""Returns None if the receiver should no longer get the notice."""


@dataclass
class DeliveryDispatcher:
    rows: QuerySet[Delivery]
    prepare: PrepareSend
    max_in_flight: int
    max_per_receiver: int
    in_flight: dict[Future[None], Delivery] = field(default_factory=dict)

    def __call__(self) -> bool:
        """Record the tries that have ended, and start more. Returns whether any is in flight."""
        for future in [future for future in self.in_flight if future.done()]:
            _record(self.in_flight[future], future.exception())
            del self.in_flight[future]
        due = self.rows.filter(status="pending", due_at__lte=clock.now())
        busy = Counter(delivery.receiver for delivery in self.in_flight.values())
        waiting = due.values("receiver").annotate(since=Min("due_at")).order_by("since")
        for receiver in [row["receiver"] for row in waiting]:
            free = self.max_in_flight - len(self.in_flight)
            room = min(free, self.max_per_receiver - busy[receiver])
            if room > 0:
                for delivery in _claim(due.filter(receiver=receiver), room):
                    self._start(delivery)
        return bool(self.in_flight)

    def _start(self, delivery: Delivery) -> None:
        try:
            notice = _notice(delivery)
            send = self.prepare(delivery, notice) if notice else None
        except Unreachable:
            raise
        except Exception as error:
            _record(delivery, error)
            return
        if send:
            self.in_flight[connections.in_background(send)] = delivery
        else:
            row, untried = _still_claimed(delivery), delivery.attempts - 1
            row.update(status="skipped", sending=False, due_at=None, attempts=untried)


def prepare_webhook(delivery: Delivery, notice: Notice) -> Send | None:
    webhook = delivery.webhook
    if webhook is None:
        return None
    if delivery.kind != kinds.TEST and not webhook.wants(delivery.kind, notice.agent):
        return None
    if not authorised.webhook(webhook, system_chain.current()):
        reason = "The webhook has been altered in the database. Remove it and add it again."
        raise Undelivered(reason, final=True)
    summary = summaries.of(notice) if webhook.summaries else None
    body = wording.webhook_body(delivery, notice, webhook.format, summary)
    return functools.partial(sender.post, *webhook.endpoint(), str(delivery.id), body)


def prepare_mail(server: MailServer, delivery: Delivery, notice: Notice) -> Send | None:
    account = delivery.account
    if not (account and account.email and notice.is_for(reader := actor_for(account))):
        return None
    if not integrity.email_is_recorded(account):
        raise Undelivered("The address has been altered in the database. Set it again.", final=True)
    summary = summaries.for_mail(notice, reader)
    message = wording.email(delivery, notice, server.sender, account.email, summary)
    return functools.partial(mail.send, server, message)


def _notice(delivery: Delivery) -> Notice | None:
    if delivery.chain is None or delivery.seq is None:
        return kinds.test_notice()
    event = Event.objects.filter(chain=delivery.chain, seq=delivery.seq).first()
    return kinds.KINDS[delivery.kind].notice(event) if event else None


@transaction.atomic
def _claim(due: QuerySet[Delivery], limit: int) -> list[Delivery]:
    rows = due.select_related("webhook", "account").order_by("due_at")
    claimed = []
    for delivery in rows.select_for_update(skip_locked=True, of=["self"])[:limit]:
        if delivery.sending and delivery.attempts > len(WAITS):
            _record(delivery, Undelivered("The watchdog stopped during the last try."))
            continue
        delivery.attempts += 1
        delivery.sending, delivery.due_at = True, clock.now() + CLAIM
        delivery.save(update_fields=["attempts", "sending", "due_at"])
        claimed.append(delivery)
    return claimed


def _still_claimed(delivery: Delivery) -> QuerySet[Delivery]:
    """The delivery's row, unless the claim has run out and another watchdog has taken it."""
    return Delivery.objects.filter(id=delivery.id, attempts=delivery.attempts, sending=True)


def _record(delivery: Delivery, error: BaseException | None) -> None:
    now = clock.now()
    finish = functools.partial(_still_claimed(delivery).update, sending=False, tried_at=now)
    if error is None:
        finish(status="delivered", due_at=None, error="")
        return
    if not isinstance(error, Undelivered):
        log.warning("Delivery %s met an unexpected error.", delivery.id, exc_info=error)
        error = Undelivered(f"It met {type(error).__name__}. The watchdog's log has the details.")
    if error.final or delivery.kind == kinds.TEST or delivery.attempts > len(WAITS):
        log.warning("Delivery %s has failed. %s", delivery.id, error)
        finish(status="failed", due_at=None, error=str(error))
    else:
        wait = WAITS[delivery.attempts - 1] * random.uniform(0.8, 1.2)
        finish(due_at=now + timedelta(seconds=wait), error=str(error))
