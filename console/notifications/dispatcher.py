"""Sends the deliveries that are due, each at least once.

Claiming one moves its due time past the longest that a try can take, so no other watchdog sends
it meanwhile, and it comes due again by itself if this one dies. Each try runs in a thread that
has no database connection, and a receiver can occupy only a few of them.
"""

import functools
import logging
import random
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Min, QuerySet

from console.notifications import connections, kinds, mail, sender, wording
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
Prepare = Callable[[Delivery, Notice], Send | None]
"""Gives None if the receiver should no longer get it."""


@dataclass
class Courier:
    rows: QuerySet[Delivery]
    prepare: Prepare
    most: int
    most_each: int
    under_way: dict[Future[None], Delivery] = field(default_factory=dict)

    def __call__(self) -> bool:
        """Whether any delivery is under way."""
        for outcome in [outcome for outcome in self.under_way if outcome.done()]:
            _record(self.under_way[outcome], outcome.exception())
            del self.under_way[outcome]
        due = self.rows.filter(status="pending", due_at__lte=clock.now())
        busy = Counter(delivery.receiver for delivery in self.under_way.values())
        for receiver in _longest_waiting(due):
            room = min(self.most_each - busy[receiver], self.most - len(self.under_way))
            if room > 0:
                for delivery in _claim(due.filter(receiver=receiver), room):
                    self._start(delivery)
        return bool(self.under_way)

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
            self.under_way[_in_a_thread(send)] = delivery
        else:
            untried = delivery.attempts - 1
            _held(delivery).update(status="skipped", sending=False, due_at=None, attempts=untried)


def for_webhooks() -> Courier:
    return Courier(Delivery.objects.exclude(webhook=None), _webhook, most=256, most_each=4)


def for_mail(server: MailServer) -> Courier:
    prepare = functools.partial(_mail, server)
    return Courier(Delivery.objects.filter(webhook=None), prepare, most=8, most_each=1)


def _webhook(delivery: Delivery, notice: Notice) -> Send | None:
    webhook = delivery.webhook
    if not (
        webhook and (delivery.kind == kinds.TEST or webhook.wants(delivery.kind, notice.agent))
    ):
        return None
    if not authorised.webhook(webhook, system_chain.current()):
        reason = "The webhook has been altered in the database. Remove it and add it again."
        raise Undelivered(reason, final=True)
    body = wording.webhook_body(delivery, notice, webhook.format)
    return functools.partial(sender.post, *webhook.endpoint(), str(delivery.id), body)


def _mail(server: MailServer, delivery: Delivery, notice: Notice) -> Send | None:
    account = delivery.account
    if not (account and account.email and notice.is_for(actor_for(account))):
        return None
    if not integrity.email_is_recorded(account):
        raise Undelivered("The address has been altered in the database. Set it again.", final=True)
    message = wording.email(delivery, notice, server.sender, account.email)
    return functools.partial(mail.send, server, message)


def _notice(delivery: Delivery) -> Notice | None:
    if delivery.chain is None or delivery.seq is None:
        return kinds.test_notice()
    event = Event.objects.filter(chain=delivery.chain, seq=delivery.seq).first()
    return kinds.KINDS[delivery.kind].notice(event) if event else None


def _longest_waiting(due: QuerySet[Delivery]) -> list[UUID]:
    receivers = due.values("receiver").annotate(since=Min("due_at")).order_by("since")
    return [row["receiver"] for row in receivers]


@transaction.atomic
def _claim(due: QuerySet[Delivery], most: int) -> list[Delivery]:
    rows = due.select_related("webhook", "account").order_by("due_at")
    claimed = []
    for delivery in rows.select_for_update(skip_locked=True, of=["self"])[:most]:
        if delivery.sending and delivery.attempts > len(WAITS):
            _record(delivery, Undelivered("The watchdog stopped during the last try."))
            continue
        delivery.attempts += 1
        delivery.sending, delivery.due_at = True, clock.now() + CLAIM
        delivery.save(update_fields=["attempts", "sending", "due_at"])
        claimed.append(delivery)
    return claimed


def _in_a_thread(send: Send) -> Future[None]:
    """Not an executor's, which would keep the watchdog from stopping."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            send()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="delivery", daemon=True).start()
    return outcome


def _held(delivery: Delivery) -> QuerySet[Delivery]:
    """Its row, unless the claim ran out and another watchdog took it."""
    return Delivery.objects.filter(id=delivery.id, attempts=delivery.attempts, sending=True)


def _record(delivery: Delivery, error: BaseException | None) -> None:
    now = clock.now()
    finish = functools.partial(_held(delivery).update, sending=False, tried_at=now)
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
